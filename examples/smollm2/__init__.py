"""SmolLM2 answers in JSON, with its output projection sharded over an NPU's columns. See docs/model.md."""
