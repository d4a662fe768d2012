"""Questions put to a model and its trace. No MLIR."""
