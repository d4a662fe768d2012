// In 1.4.4 a flow may name the switches on its way, a packet flow has a mask, and a DMA may name an endpoint.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %core = aie.tile(0, 2)
    aie.route_endpoint @sink(%core) DMA
    aie.flow(%shim, DMA : 0, %core, DMA : 0) via (%shim : South : 3 -> North : 1, %core : South : 1 -> DMA : 0)
    aie.packet_flow(8, mask = 24) {
      aie.packet_source<%shim, DMA : 1>
      aie.packet_dest<%core, DMA : 1>
    } via (%shim : South : 7 -> North : 2)
    %dmas = aie.mem(%core) {
      %started = aie.dma_start(S2MM, @sink, ^bb1, ^bb2)
    ^bb1:  // pred: ^bb0
      aie.next_bd ^bb2
    ^bb2:  // 2 preds: ^bb0, ^bb1
      aie.end
    }
    %body = aie.core(%core) {
      aie.end
    } {stack_bank = 1 : i32}
  }
}
