// Each BD here fits its fields, but one is set anew while it is queued. Legalizing must mend that, as `check` sees it.
// RUN: aiefold-opt --aiefold-legalize %s -o %t
// RUN: FileCheck %s < %t
// RUN: aiefold check %t | grep -x sound

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @id_used_twice(%a: memref<256xi32>, %b: memref<96xf32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 7 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 96][1, 1, 1, 16][0, 0, 0, 1]) {id = 8 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 72][1, 1, 1, 16][0, 0, 0, 1]) {id = 8 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 96][0, 0, 0, 1]) {id = 3 : i64, metadata = @out} : memref<96xf32>
    aiex.npu.dma_wait {symbol = @out}
  }

  // A wait for the output shows that the input has ended, so here the id is free, and nothing changes.
  // CHECK-LABEL: @id_used_again_after_a_wait
  // CHECK-NEXT: {id = 8 : i64, metadata = @in}
  // CHECK-NEXT: {id = 3 : i64, metadata = @out}
  // CHECK-NEXT: dma_wait {symbol = @out}
  // CHECK-NEXT: {id = 8 : i64, metadata = @in}
  // CHECK-NEXT: {id = 3 : i64, metadata = @out}
  // CHECK-NEXT: dma_wait {symbol = @out}
  aie.runtime_sequence @id_used_again_after_a_wait(%a: memref<256xi32>, %b: memref<96xf32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 96][1, 1, 1, 16][0, 0, 0, 1]) {id = 8 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 3 : i64, metadata = @out} : memref<96xf32>
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 72][1, 1, 1, 16][0, 0, 0, 1]) {id = 8 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 16][1, 1, 1, 16][0, 0, 0, 1]) {id = 3 : i64, metadata = @out} : memref<96xf32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
