"""The quantization schemes of safetensors checkpoints, one reader a file. `readers.py` lists them."""
