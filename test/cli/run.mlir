// Data must pass through the fifo's dimensions and the core. What the design does not write must stay as it was given.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: %python -c "import numpy as np; np.save('a', np.int32([1, 2, 3, 4, 5, 6])); np.save('b', np.int32([-1] * 8))"
// RUN: aiefold run %s --input a=a.npy --input b=b.npy --output b=result.npy
// RUN: tail -c 32 result.npy | od -An -td4 | xargs | FileCheck %s
// CHECK: {{^}}1 16 4 25 9 36 -1 -1{{$}}

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<6xi32>>
  aie.objectfifo @out(%tile dimensionsToStream [<size = 3, stride = 1>, <size = 2, stride = 3>], {%shim}, 2 : i32) : !aie.objectfifo<memref<6xi32>>
  %square = aie.core(%tile) {
    %from = aie.objectfifo.acquire @in(Consume, 1) : memref<6xi32>
    %to = aie.objectfifo.acquire @out(Produce, 1) : memref<6xi32>
    linalg.mul ins(%from, %from : memref<6xi32>, memref<6xi32>) outs(%to : memref<6xi32>)
    aie.objectfifo.release @in(Consume, 1)
    aie.objectfifo.release @out(Produce, 1)
    aie.end
  }
  aie.runtime_sequence(%a: memref<6xi32>, %b: memref<8xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 6][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<6xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 6][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<8xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
