"""Reads a whole design into the plain data that the dataflow engine runs."""
