"""What `check` asks of a design."""
