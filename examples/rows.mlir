// A sequence whose shim channel is allocated, as aiecc leaves it. It sends 16 words of each of `rows` rows.
module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    aie.shim_dma_allocation @in(%shim, MM2S, 0)
    aie.runtime_sequence(%a: memref<4096xi32>, %rows: i64) {
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, %rows, 16][0, 0, 64, 1]) {id = 0 : i64, issue_token = true, metadata = @in} : memref<4096xi32>
      aiex.npu.dma_wait {symbol = @in}
    }

    // A core takes the words from its stream port, and drops them.
    %tile = aie.tile(0, 2)
    aie.flow(%shim, DMA : 0, %tile, Core : 0)
    %core = aie.core(%tile) {
      %port = arith.constant 0 : i32
      cf.br ^again
    ^again:
      %word = aie.get_stream(%port : i32) : i32
      cf.br ^again
    }
  }
}
