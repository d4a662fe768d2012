"""A design or a stream as plain data, what each of its channels moves, and whether two move the same."""
