"""The functions that `aiefold` exports for designs, safe to call beside other MLIR bindings."""
