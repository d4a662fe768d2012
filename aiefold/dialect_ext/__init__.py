"""The aie and aiex dialects on stock MLIR: their syntax, reader and printer, and typed views of ops."""

#: Here, so that the API can ask a caller's MLIR for it without loading the syntax.
DEVICE_OP = "aie.device"
