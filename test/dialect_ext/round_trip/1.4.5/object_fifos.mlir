// From 1.4.5 on a fifo names its transport. Ports, time links and pushes by a core may be later still.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aiex.scratchpad_parameter @runs : i32
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    %core = aie.tile(0, 2)
    aie.objectfifo @in(%shim, {%mem}, 2 : i32) {prod_port = #aie.end_port<DMA : 1>} : !aie.objectfifo<memref<16xi32>>
    aie.objectfifo @even(%mem, {%core}, 2 : i32) {transport = #aie.transport<dma, packet = #aie.packet_info<pkt_id = 3>, out_of_order = true>} : !aie.objectfifo<memref<16xi32>>
    aie.objectfifo @odd(%mem, {%core}, 2 : i32) {cons_ports = [#aie.end_port<Core : 0>]} : !aie.objectfifo<memref<16xi32>>
    aie.objectfifo.link [@in] -> [@even, @odd]([] []) {mode = #aie.link_mode<time>}
    %body = aie.core(%core) {
      %plain = memref.alloca() : memref<8xi32>
      aie.dma_poll_for_queue_space(S2MM : 0)
      aie.dma_push_queue(S2MM : 0) bd_id 3 {out_of_order, repeat_count = 255 : i32}
      aie.end
    }
    aie.runtime_sequence(%host: memref<16xi32>) {
      %task = aiex.dma_configure_task_for @in {
        aie.dma_bd(%host : memref<16xi32> offset = 0 len = 16)
        aie.end
      } {repeat_count = 7 : i32}
      aiex.dma_start_task(%task) {repeat_parameter = @runs}
    }
  }
}
