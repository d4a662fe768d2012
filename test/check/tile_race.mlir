// Once an object is released, its DMA may fill it again.
// RUN: aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%tile, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  %core = aie.core(%tile) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %forever = arith.constant 4294967295 : index
    scf.for %turn = %c0 to %forever step %c1 {
      %x = aie.objectfifo.acquire @in(Consume, 1) : memref<16xi32>
      %y = aie.objectfifo.acquire @out(Produce, 1) : memref<16xi32>
      memref.copy %x, %y : memref<16xi32> to memref<16xi32>
      aie.objectfifo.release @in(Consume, 1)
      // CHECK: :[[# @LINE + 3]]:{{.*}} warning: this reads an object of @in {{.*}}[tile-race]
      // CHECK: :[[# @LINE - 2]]:{{.*}} note: the core has released
      // The copy above is its twin, and adds no finding.
      memref.copy %x, %y : memref<16xi32> to memref<16xi32>
      aie.objectfifo.release @out(Produce, 1)
    }
    aie.end
  }
  aie.runtime_sequence(%a: memref<128xi32>, %b: memref<128xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<128xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<128xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}

// CHECK: {{^}}risky, 1 warning{{$}}
