// In 1.3 a BD's numbers go by position, and a lock's value is an attribute. They are held as 1.4's, which must not show.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu1) {
    %mem = aie.tile(0, 1)
    %l2 = aie.buffer(%mem) : memref<48xi32>
    %lock = aie.lock(%mem, 9)
    %dmas = aie.memtile_dma(%mem) {
      %started = aie.dma_start(MM2S, 2, ^bb1, ^bb2)
    ^bb1:  // pred: ^bb0
      aie.use_lock(%lock, AcquireGreaterEqual, 2)
      aie.dma_bd(%l2 : memref<48xi32>, 0, 48, [<size = 4, stride = 12>, <size = 9, stride = 1>], [<const_pad_before = 0, const_pad_after = 0>, <const_pad_before = 1, const_pad_after = 2>], pad_value = 7)
      aie.use_lock(%lock, Release)
      aie.next_bd ^bb2
    ^bb2:  // 2 preds: ^bb0, ^bb1
      aie.end
    }
    aie.bd_chain @plain(%host: memref<48xi32>) {
      aie.dma_bd(%host : memref<48xi32>, 8, 40) {burst_length = 0 : i32}
      aie.next_bd ^bb1
    ^bb1:  // pred: ^bb0
      aie.dma_bd(%host : memref<48xi32>)
      aie.end
    }
    %tile = aie.tile(0, 2)
    %core = aie.core(%tile) {
      aie.end
    } {link_with = "idle.o"}
  }
}
