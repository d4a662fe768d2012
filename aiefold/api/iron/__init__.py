"""IRON, mlir-aie's Python front end: its designs as sources, and hooks in its builds and launches."""
