"""The C++ packing kernel. Only packing loads it."""
