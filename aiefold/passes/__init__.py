"""One pass a file, the registry of passes, and the driver that runs a pipeline of them."""
