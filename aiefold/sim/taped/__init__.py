"""A run whose data decides nothing: the engine runs without data, and the data follows in the order that it notes."""
