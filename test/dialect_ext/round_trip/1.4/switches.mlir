// Connections as the router leaves them: switch settings, packet rules and wires.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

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
