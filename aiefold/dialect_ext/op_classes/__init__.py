"""Where MLIR's bindings look for the Python classes of aie and aiex ops. There are none.

The bindings remember a dialect's module only once they have found one. Without these two, they
would search the disk again for every op that they hand to Python.
"""
