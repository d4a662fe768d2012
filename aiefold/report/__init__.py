"""What moves where, and in how long runs. No MLIR."""
