// From 1.4.3 on an acquire gives its objects with no subview, and a fifo may be split into pools, endpoints and routes.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %core = aie.tile(0, 2)
    aie.objectfifo @f(%shim, {%core}, 3 : i32) {packet, packet_id = 3 : i8} : !aie.objectfifo<memref<16xi32>>
    aie.objectfifo.pool @pool(%core) {depth = 2 : i32} : memref<16xi32> {
      aie.objectfifo.segment @all {offset = 0 : i32, size = 16 : i32}
    }
    aie.objectfifo.core_endpoint @worker(%core) fills @pool
    aie.objectfifo.dma_endpoint @dma(%core) drains @pool
    aie.route_endpoint @sink(%shim) DMA
    aie.route from @dma to [@sink]
    %body = aie.core(%core) {
      %x:2 = aie.objectfifo.acquire @f(Consume, 2) : memref<16xi32>, memref<16xi32>
      %old, %new = aie.objectfifo.acquire @worker(2) : memref<16xi32>, memref<16xi32>
      memref.copy %x#1, %new : memref<16xi32> to memref<16xi32>
      aie.objectfifo.release @worker(2)
      aie.end
    }
  }
}
