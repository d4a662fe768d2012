// Connections as a user asks for them. The regions here end in an aie.end that is never printed.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %shim = aie.tile(1, 0)
    %west = aie.tile(1, 2)
    %east = aie.tile(2, 2)
    aie.flow(%shim, DMA : 1, %west, Core : 0)
    aie.packet_flow(9) {
      aie.packet_source<%west, Trace : 0>
      aie.packet_dest<%shim, DMA : 1>
    } {keep_pkt_header = true}
    aie.cascade_flow(%west, %east)
    aie.configure_cascade(%east, West, South)
    aiex.multicast(%shim, DMA : 0) {
      aiex.multi_dest<%west, DMA : 0>
      aiex.multi_dest<%east, DMA : 0>
    }
    aiex.broadcast_packet(%east, DMA : 1) {
      aiex.bp_id(6) {
        aiex.bp_dest<%west, DMA : 1>
      }
    }
  }
}

// -----

// Connections as the router leaves them: switch settings, packet rules and wires.
module {
  aie.device(npu1) {
    %shim = aie.tile(2, 0)
    %switch = aie.switchbox(%shim) {
      aie.connect<South : 7, North : 2>
      %arbiter = aie.amsel<3> (1)
      %second = aie.amsel<3> (2)
      %master = aie.masterset(South : 2, %arbiter, %second) {keep_pkt_header = true}
      aie.packet_rules(North : 0) {
        aie.rule(28, 4, %arbiter)
      }
    }
    %mux = aie.shim_mux(%shim) {
      aie.connect<DMA : 1, North : 7>
    }
    %pl = aie.plio(2)
    aie.wire(%mux : North, %switch : South)
  }
}
