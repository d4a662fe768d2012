"""Runs the turns of a core's scalar loop side by side, as the lanes of numpy arrays."""
