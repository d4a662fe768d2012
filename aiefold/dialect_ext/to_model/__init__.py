"""Builds the model from a design in MLIR."""
