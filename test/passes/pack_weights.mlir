// A weight can be stored in the order in which it is read, so neither its transfer nor its fifo need tile it.
// The activation goes the same way, but is new in each run, and must keep both.
// RUN: aiefold-opt --aiefold-pack-weights=weights=w %s | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  // CHECK: @weights(%shim, {%core}, 2 : i32)
  // CHECK: @activations(%shim, {%core dimensionsFromStream [<size = 4, stride = 1>, <size = 4, stride = 4>]}, 2 : i32)
  aie.objectfifo @weights(%shim, {%core dimensionsFromStream [<size = 4, stride = 1>, <size = 4, stride = 4>]}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @activations(%shim, {%core dimensionsFromStream [<size = 4, stride = 1>, <size = 4, stride = 4>]}, 2 : i32) : !aie.objectfifo<memref<16xi32>>

  aie.runtime_sequence(%w: memref<4x8xi32>, %x: memref<4x8xi32>) {
    // CHECK: (%w[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1])
    // CHECK: (%x[0, 0, 0, 0][1, 2, 4, 4][0, 4, 8, 1])
    aiex.npu.dma_memcpy_nd(%w[0, 0, 0, 0][1, 2, 4, 4][0, 4, 8, 1]) {id = 0 : i64, metadata = @weights} : memref<4x8xi32>
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 2, 4, 4][0, 4, 8, 1]) {id = 1 : i64, metadata = @activations} : memref<4x8xi32>
  }
}
