"""`--syntax`: moving a design from the spelling of one mlir-aie release to that of another."""
