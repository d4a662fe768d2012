// A merge never hangs on the order of its inputs, but the order of its data is not fixed.
// RUN: aiefold check %s 2>&1 | FileCheck %s

// A join of the same inputs has one order.
// RUN: sed 's/(.. ..) {mode.*/([0, 16] [])/; /objectfifo @out/s/16x/32x/' %s | aiefold check - 2>&1 | FileCheck %s --check-prefix=TWIN
// TWIN: {{^}}sound{{$}}

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @left(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @right(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  // CHECK: :[[# @LINE + 1]]:3: remark: this link merges {{.*}} [arrival-order]
  aie.objectfifo.link [@left, @right] -> [@out]([] []) {mode = #aie.link_mode<time>}

  aie.runtime_sequence(%a: memref<16xi32>, %b: memref<32xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0 : i64, metadata = @left} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @right} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 2 : i64, metadata = @out} : memref<32xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
