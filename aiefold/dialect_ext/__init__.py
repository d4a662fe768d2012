"""The aie and aiex dialects on stock MLIR: their syntax, reader and printer, and typed views of ops."""
