"""Stands in for mlir-aie's Python package: the names that aiefold touches, and the way from a call to a launch."""
