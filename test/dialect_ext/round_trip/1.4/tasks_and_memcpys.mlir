// The four ways to make a task, with constants and with run-time values.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    aie.shim_dma_allocation @in(%shim, MM2S, 0)
    aie.bd_chain @front(%from: memref<80xi32>) {
      aie.dma_bd(%from : memref<80xi32> offset = 0 len = 20)
      aie.end
    }
    aie.runtime_sequence(%host: memref<80xi32>, %arg1: i32) {
      %fixed = aiex.dma_configure_task(%shim, MM2S, 1, <pkt_type = 0, pkt_id = 5>) {
        aie.dma_bd(%host : memref<80xi32> offset = 8 len = 24 sizes = [3, 8] strides = [20, 1])
        aie.end
      } {issue_token = true, repeat_count = 4 : i32}
      aiex.dma_start_task(%fixed)
      aiex.dma_await_task(%fixed)
      %id = aiex.dma_bd_pool_pop(0, 0) : i32
      %pooled = aiex.dma_configure_task(%shim, S2MM, 0) repeat %arg1 : i32 bd_id %id : i32 {
        aie.dma_bd(%host : memref<80xi32> offset = %arg1 len = %arg1)
        aie.end
      }
      aiex.dma_bd_pool_push(0, 0) bd_id %id : i32
      %named = aiex.dma_configure_task_for @in repeat %arg1 : i32 {
        aie.dma_bd(%host : memref<80xi32> len = 80)
        aie.end
      }
      aiex.dma_free_task(%named)
      %on_tile = aiex.dma_start_bd_chain @front(%host) : (memref<80xi32>) on (%shim, MM2S, 1) {issue_token = true}
      %by_name = aiex.dma_start_bd_chain_for @front(%host) : (memref<80xi32>) for @in
    }
  }
}

// -----

// Memcpys and the allocations that they name. Any entry of a list may be a run-time value.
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
