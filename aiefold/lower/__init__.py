"""From the model to bytes, and back."""
