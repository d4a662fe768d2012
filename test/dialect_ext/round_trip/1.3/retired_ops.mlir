// Ops that 1.4 dropped. Designs that have them must still pass through.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(xcvc1902) {
    %column = arith.constant 3 : index
    %row = arith.constant 1 : index
    %pattern = arith.constant dense<[2, 1]> : tensor<2xi32>
    %from = aie.tile(3, 2)
    %to = aiex.getTile(%column, %row)
    aiex.connection(%from, DMA : 1, %to, Core : 0)
    %switch = aie.shim_switchbox(3) {
      aie.connect<South : 3, North : 1>
    }
    aie.objectfifo.register_process @rows(Consume, %pattern : tensor<2xi32>, %pattern : tensor<2xi32>, @kernel, %column)
    %senders = aiex.herd[3] [1]
    %receivers = aiex.herd[3] [2] {sym_name = "receivers"}
    aiex.place(%senders, %receivers, 0, 2)
    %xs = aiex.iter(0, 3, 1)
    %ys = aiex.iter(0, 1, 1)
    %chosen = aiex.select(%senders, %xs, %ys)
    aiex.route(<%chosen, DMA : 0>, <%receivers, DMA : 1>)
  }
}
