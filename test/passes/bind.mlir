// A size that is an argument hides a transfer from every other pass. Binding must fold it in, and leave what is not bound.
// RUN: aiefold-opt --aiefold-bind=rows=3,2=16 %s | FileCheck %s --check-prefix=BOTH
// RUN: aiefold-opt --aiefold-bind=rows=3 %s | FileCheck %s --check-prefix=ROWS
// RUN: not aiefold-opt --aiefold-bind=cols=3 %s 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not aiefold-opt --aiefold-bind=length=4294967296 %s 2>&1 | FileCheck %s --check-prefix=WIDE
// RUN: aiefold-opt --aiefold-legalize %s 2>&1 | FileCheck %s --check-prefix=UNBOUND

// UNBOUND: warning: {{.*}} give it a value with --aiefold-bind=rows=VALUE
// UNKNOWN: no integer argument 'cols' to bind (there are: rows, length)
// WIDE: bind.mlir:{{[0-9]+}}:{{[0-9]+}}: error: length=4294967296 does not fit in i32

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)

  // What is bound leaves the signature.
  // BOTH: aie.runtime_sequence(%a: memref<4096xi32>) {
  // BOTH-NOT: arith.
  // ROWS: aie.runtime_sequence(%a: memref<4096xi32>, %length: i32) {
  aie.runtime_sequence(%a: memref<4096xi32>, %rows: i64, %length: i32) {
    // BOTH: (%a[0, 0, 0, 0][1, 1, 6, 8][0, 0, 64, 1])
    // ROWS: (%a[0, 0, 0, 0][1, 1, 6, 8][0, 0, 64, 1])
    %twice = arith.addi %rows, %rows : i64
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, %twice, 8][0, 0, 64, 1]) {id = 0 : i64, metadata = @in} : memref<4096xi32>

    // BOTH: aie.dma_bd(%a : memref<4096xi32> offset = 4 len = 16)
    // ROWS: aie.dma_bd(%a : memref<4096xi32> offset = 4 len = %length)
    %task = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<4096xi32> offset = 4 len = %length)
      aie.end
    }
    aiex.dma_start_task(%task)
  }
}
