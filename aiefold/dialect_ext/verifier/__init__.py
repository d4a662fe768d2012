"""What mlir-aie refuses for the way it is written. The model does not keep that, and the simulator does not mind."""
