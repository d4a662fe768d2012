"""The half of the API that needs our MLIR. It takes and returns plain data, so it can run in another process."""
