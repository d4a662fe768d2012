// Both channels move the same bytes, but one in runs too short for DRAM. Only that one gets advice.
// RUN: aiefold explain %s --html %t.html > %t.table 2> %t.advice
// RUN: cat %t.table %t.advice | FileCheck %s
// RUN: grep -q '<svg' %t.html

// CHECK: @narrow reads %a 8,192 1 1 16 B 16 B
// CHECK: @wide reads %b 8,192 1 1 128 B 128 B
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @narrow(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<2048xi32>>
  aie.objectfifo @wide(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<2048xi32>>
  aie.runtime_sequence(%a: memref<512x40xi32>, %b: memref<512x40xi32>) {
    // CHECK: :[[# @LINE + 1]]:{{.*}}[short-runs]
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 512, 4][0, 0, 40, 1]) {id = 0 : i64, metadata = @narrow} : memref<512x40xi32>
    // CHECK-NOT: [short-runs]
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 64, 32][0, 0, 40, 1]) {id = 1 : i64, metadata = @wide} : memref<512x40xi32>
  }
}
