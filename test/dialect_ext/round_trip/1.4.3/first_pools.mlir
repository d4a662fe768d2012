// The branch that became 1.4.3 spelled segments as attributes, and had other names for routes and their open ends.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    aie.objectfifo.pool @pool(%mem) {depth = 2 : i32, segments = [#aie.objectfifo_segment<offset = 0, size = 16, produceLock = @free, consumeLock = @full>]} : memref<16xi32>
    aie.objectfifo.dma_endpoint @dma(%mem) drains @pool {segments = array<i32: 0>}
    aie.objectfifo.dangling_endpoint @sink(%shim) DMA {fifoName = "out"}
    aie.objectfifo.flow from @dma to [@sink] {packet, packet_id = 3 : i8}
  }
}
