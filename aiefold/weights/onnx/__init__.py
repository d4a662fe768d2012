"""The tensors of an ONNX model."""
