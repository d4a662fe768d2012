// A design can replace another only if its cores compute the same, too. Swapped operands move the same data.
// RUN: aiefold-opt --aiefold-optimize --syntax=1.4 %s -o %t.optimized.mlir
// RUN: aiefold verify %s %t.optimized.mlir | FileCheck %s --check-prefix=SAME
// SAME: {{^}}same

// RUN: sed 's/@subtract(%%x, %%y,/@subtract(%%y, %%x,/' %s > %t.swapped.mlir
// RUN: not aiefold verify %s %t.swapped.mlir 2>&1 | FileCheck %s --check-prefix=SWAPPED
// SWAPPED: error: operand 0 of this func.call differs
// RUN: aiefold verify --transfers-only %s %t.swapped.mlir | FileCheck %s --check-prefix=SAME

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.objectfifo @x(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @y(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @z(%tile, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  func.func private @subtract(memref<16xi32>, memref<16xi32>, memref<16xi32>)
  aie.core(%tile) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    scf.for %turn = %c0 to %c2 step %c1 {
      %x = aie.objectfifo.acquire @x(Consume, 1) : memref<16xi32>
      %y = aie.objectfifo.acquire @y(Consume, 1) : memref<16xi32>
      %z = aie.objectfifo.acquire @z(Produce, 1) : memref<16xi32>
      func.call @subtract(%x, %y, %z) : (memref<16xi32>, memref<16xi32>, memref<16xi32>) -> ()
      aie.objectfifo.release @x(Consume, 1)
      aie.objectfifo.release @y(Consume, 1)
      aie.objectfifo.release @z(Produce, 1)
    }
    aie.end
  }
  aie.runtime_sequence(%a: memref<32xi32>, %b: memref<32xi32>, %c: memref<32xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 0 : i64, metadata = @x} : memref<32xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 1 : i64, metadata = @y} : memref<32xi32>
    aiex.npu.dma_memcpy_nd(%c[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 2 : i64, metadata = @z} : memref<32xi32>
    aiex.npu.dma_wait {symbol = @z}
    aiex.npu.dma_memcpy_nd(%c[0, 0, 0, 16][1, 1, 1, 16][0, 0, 0, 1]) {id = 2 : i64, metadata = @z} : memref<32xi32>
    aiex.npu.dma_wait {symbol = @z}
  }
}
