"""An explanation as one HTML page that needs no network and no script. No MLIR."""
