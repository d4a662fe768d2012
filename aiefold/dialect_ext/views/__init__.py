"""Typed views of the ops that move data. A view is None for an op that is not wholly understood."""
