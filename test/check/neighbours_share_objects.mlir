// Logical cores that become neighbours share their fifo's objects, and so have fewer than with a DMA between them.
// RUN: aiefold check %s 2>&1 | FileCheck %s
// RUN: sed 's/{%%t03}, 2 : i32)/& {via_DMA = true}/' %s | aiefold check - | FileCheck %s --check-prefix=TWIN

module {
  aie.device(npu2) {
    %t00 = aie.logical_tile<ShimNOCTile>(?, ?)
    %t02 = aie.logical_tile<CoreTile>(?, ?)
    %t03 = aie.logical_tile<CoreTile>(?, ?)
    aie.objectfifo @in(%t00, {%t02}, 2 : i32) : !aie.objectfifo<memref<256xi32>>
    // CHECK: :[[# @LINE + 2]]:5: warning: {{.*}}the placer makes %t02 and %t03 neighbours
    // CHECK-SAME: [stream-buffering]
    aie.objectfifo @mid(%t02, {%t03}, 2 : i32) : !aie.objectfifo<memref<256xi32>>
    aie.objectfifo @out(%t03, {%t00}, 2 : i32) : !aie.objectfifo<memref<256xi32>>
    %coret02 = aie.core(%t02) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %inf = arith.constant 9223372036854775807 : index
      scf.for %i = %c0 to %inf step %c1 {
        %x = aie.objectfifo.acquire @in(Consume, 1) : memref<256xi32>
        %y = aie.objectfifo.acquire @mid(Produce, 1) : memref<256xi32>
        memref.copy %x, %y : memref<256xi32> to memref<256xi32>
        aie.objectfifo.release @in(Consume, 1)
        aie.objectfifo.release @mid(Produce, 1)
      }
      aie.end
    }
    %coret03 = aie.core(%t03) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %inf = arith.constant 9223372036854775807 : index
      scf.for %i = %c0 to %inf step %c1 {
        %x = aie.objectfifo.acquire @mid(Consume, 1) : memref<256xi32>
        %y = aie.objectfifo.acquire @out(Produce, 1) : memref<256xi32>
        memref.copy %x, %y : memref<256xi32> to memref<256xi32>
        aie.objectfifo.release @mid(Consume, 1)
        aie.objectfifo.release @out(Produce, 1)
      }
      aie.end
    }
    aie.runtime_sequence(%a: memref<2048xi32>, %c: memref<2048xi32>) {
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 2048][0, 0, 0, 1]) {id = 0 : i64, issue_token = true, metadata = @in} : memref<2048xi32>
      aiex.npu.dma_wait {symbol = @in}
      aiex.npu.dma_memcpy_nd(%c[0, 0, 0, 0][1, 1, 1, 2048][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<2048xi32>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
}
// CHECK: note: fix: give @mid via_DMA = true; the design is then sound
// TWIN: {{^}}sound{{$}}
