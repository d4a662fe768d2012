// The dump before a pass is what a developer needs to run that pass alone, so it must come even if the pass fails.
// RUN: not aiefold-opt %s --mlir-print-ir-before-all --canonicalize --aiefold-bind=missing=1 2>&1 | FileCheck %s

// CHECK: // -----// IR Dump Before canonicalize //----- //
// CHECK: [1, 1, 4, 16]
// CHECK: // -----// IR Dump Before aiefold-bind //----- //
// CHECK: [1, 1, 1, 64]
// CHECK: error:
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence(%a: memref<64xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 4, 16][0, 0, 16, 1]) {id = 0 : i64, metadata = @in} : memref<64xi32>
  }
}
