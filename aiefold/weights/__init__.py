"""Tensor sources: safetensors, ONNX, GGUF, AutoAWQ and numpy files behind one interface."""
