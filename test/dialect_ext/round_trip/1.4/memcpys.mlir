// Memcpys and the allocations that they name. Any entry of a list may be a run-time value.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    aie.shim_dma_allocation @in(%shim, MM2S, 1, <pkt_type = 0, pkt_id = 12>)
    aie.shim_dma_allocation @out(%shim, S2MM, 0)
    aie.runtime_sequence @copy(%host: memref<6x40xi32>, %arg1: i64) {
      aiex.npu.dma_memcpy_nd(%host[0, 0, 1, 8][1, 1, %arg1, 16][0, 0, 40, 1], packet = <pkt_type = 0, pkt_id = 12>) {id = 3 : i64, issue_token = true, metadata = @in} : memref<6x40xi32>
      aiex.npu.dma_memcpy_nd(%host[0, 0, 0, 0][1, 1, 1, 240][0, 0, 0, 1]) {burst_length = 128 : i64, id = 4 : i64, metadata = @out} : memref<6x40xi32>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
}
