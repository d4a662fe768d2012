"""Weights on their way from a checkpoint to a packed file. It needs no MLIR."""
