// Trace ops are spelled with keywords, and their enums print as words, one of them in quotes.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %tile = aie.tile(1, 2)
    aie.trace @stalls(%tile) {
      aie.trace.mode "Event-Time"
      aie.trace.packet id = 7 type = core
      aie.trace.event <"LOCK_STALL">
      aie.trace.event <"STREAM_STALL"> label = "starved"
      aie.trace.port<2> port = DMA channel = 1 direction = MM2S
      aie.trace.combo_event<1> <"LOCK_STALL"> OR_NOT <"STREAM_STALL">
      aie.trace.edge_event<0> event = <"MEMORY_STALL"> trigger = FALLING
      aie.trace.start broadcast = 12
      aie.trace.stop event = <"INSTR_EVENT_1">
    }
    aie.trace.config @registers(%tile) packet_type = mem {
      aie.trace.reg register = "Trace_Control1" value = 9
      aie.trace.reg register = "Trace_Event0" field = "Trace_Event2" value = "LOCK_STALL" comment = "third slot"
      aie.trace.reg register = "Trace_Control0" value = 2 mask = 3
    }
    aie.runtime_sequence() {
      aie.trace.host_config {buffer_size = 12288 : i32, egress_shim_col = 1 : i32}
      aie.trace.start_config @stalls
    }
  }
}
