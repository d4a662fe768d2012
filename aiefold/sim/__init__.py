"""Runs a whole design, with or without data. It needs no MLIR."""
