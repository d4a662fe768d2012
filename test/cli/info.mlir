// An xclbin keeps only register writes. `info` must trace them to a route, and see none where a switch on the way is not set.
// RUN: %python %S/Inputs/write_xclbin.py %t.xclbin
// RUN: aiefold info %t.xclbin | FileCheck %s

// CHECK: MLIR_AIE
// CHECK: (0, 0) MM2S 1 -> (0, 1) S2MM 5
// CHECK-NOT: (1, 1) S2MM
