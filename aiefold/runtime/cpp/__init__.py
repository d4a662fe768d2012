"""The user's C++ kernels, compiled for this machine and kept from harming it."""
