// A host of the user's own passes the stored tensor as it is, so its order must be that in which the core wants it.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: %python -c "import numpy as np; np.save('w', np.arange(8, dtype=np.int32).reshape(2, 4))"
// RUN: aiefold pack %s --weight w=w.npy -o packed
// RUN: tail -c 32 packed/weights.safetensors | od -An -td4 | xargs > values
// RUN: cat values packed/design.mlir | FileCheck %s
// CHECK: {{^}}0 1 4 5 2 3 6 7{{$}}

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  aie.objectfifo @weights(%shim, {%core}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @activations(%shim, {%core}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.runtime_sequence(%w: memref<2x4xi32>, %x: memref<2x4xi32>) {
    // CHECK: (%w[0, 0, 0, 0][1, 1, 1, 8][0, 0, 0, 1])
    aiex.npu.dma_memcpy_nd(%w[0, 0, 0, 0][1, 2, 2, 2][0, 2, 4, 1]) {id = 0 : i64, metadata = @weights} : memref<2x4xi32>
    // What is not a weight is still tiled on its way.
    // CHECK: (%x[0, 0, 0, 0][1, 2, 2, 2][0, 2, 4, 1])
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 2, 2, 2][0, 2, 4, 1]) {id = 1 : i64, metadata = @activations} : memref<2x4xi32>
  }
}
