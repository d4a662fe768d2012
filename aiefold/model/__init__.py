"""A design or a stream as plain data, and pure functions on it. No MLIR."""
