"""One command a file: each parses its arguments and prints, nothing else."""
