"""What a design does to a weight on its way to the cores, and what it says of weights that are packed."""
