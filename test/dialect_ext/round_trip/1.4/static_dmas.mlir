// DMAs that the xclbin sets up, as blocks that branch and as aie.dma, whose regions are a list.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    %core = aie.tile(0, 2)
    %ddr = aie.external_buffer : memref<48xi32>
    %l2 = aie.buffer(%mem) : memref<48xi32>
    %l1 = aie.buffer(%core) : memref<48xi32>
    %on_shim = aie.shim_dma(%shim) {
      %started = aie.dma_start(MM2S, 1, ^bb1, ^bb2, repeat_count = 2)
    ^bb1:  // 2 preds: ^bb0, ^bb1
      aie.dma_bd_packet(0, 11)
      aie.dma_bd(%ddr : memref<48xi32>)
      aie.next_bd ^bb1
    ^bb2:  // pred: ^bb0
      aie.end
    }
    %on_mem = aie.memtile_dma(%mem) {
      %started = aie.dma_start(MM2S, 4, ^bb1, ^bb2)
    ^bb1:  // pred: ^bb0
      aie.dma_bd(%l2 : memref<48xi32> offset = 0 len = 48 sizes = [4, 9] strides = [12, 1] pad [<const_pad_before = 0, const_pad_after = 0>, <const_pad_before = 1, const_pad_after = 2>])
      aie.next_bd ^bb2
    ^bb2:  // 2 preds: ^bb0, ^bb1
      aie.end
    }
    %free = aie.lock(%core) {init = 2 : i32}
    %full = aie.lock(%core)
    %on_core = aie.mem(%core) {
      %one = arith.constant 1 : i32
      %ring = aie.dma(S2MM, 0) {loop = false, repeat_count = 3 : i32} [{
        aie.use_lock(%free, AcquireGreaterEqual, %one)
        aie.dma_bd(%l1 : memref<48xi32> len = 24) {bd_id = 7 : i32}
        aie.use_lock(%full, Release, %one)
      }, {
        aie.use_lock(%free, AcquireGreaterEqual, %one)
        aie.dma_bd(%l1 : memref<48xi32> offset = 24 len = 24) {packet = #aie.packet_info<pkt_type = 0, pkt_id = 11>}
        aie.use_lock(%full, Release, %one)
      }]
      aie.end
    }
  }
}
