// A design from 2025 stays in its spelling through a pass, and only --syntax brings it up to date.
// RUN: aiefold-opt --canonicalize %s | FileCheck %s
// RUN: aiefold-opt --syntax=1.4 %s | FileCheck %s --check-prefix=NEW
// RUN: not aiefold-opt --mlir-print-op-generic %s 2>&1 | FileCheck %s --check-prefix=GENERIC

// CHECK: aie.device(npu1_4col)
// NEW: aie.device(npu1) {
// GENERIC: error: {{.*}} has no number in today's generic form
aie.device(npu1_4col) {
  // CHECK: memref.global "public" @in
  // CHECK: aie.shim_dma_allocation @in(MM2S, 0, 2)
  // NEW-NEXT: %[[SHIM:.*]] = aie.tile(2, 0)
  // NEW-NEXT: aie.shim_dma_allocation @in(%[[SHIM]], MM2S, 0)
  memref.global "public" @in : memref<16xi32>
  aie.shim_dma_allocation @in(MM2S, 0, 2)
  // CHECK: aiex.runtime_sequence(%a: memref<16xi32>)
  // CHECK-NEXT: dma_memcpy_nd(0, 0, %a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0 : i64, metadata = @in}
  // NEW-NEXT: aie.runtime_sequence(%a: memref<16xi32>)
  // NEW-NEXT: dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 2, 8][0, 0, 8, 1]) {id = 0 : i64, metadata = @in}
  aiex.runtime_sequence(%a: memref<16xi32>) {
    aiex.npu.dma_memcpy_nd(0, 0, %a[0, 0, 0, 0][1, 1, 2, 8][0, 0, 8, 1]) {id = 0 : i64, metadata = @in} : memref<16xi32>
  }
}
