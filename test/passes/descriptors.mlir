// A BD's dimensions are tied to its length and its task's repeat count. Only --aiefold-fold may change those with them.
// RUN: aiefold-opt --canonicalize %s | FileCheck %s --check-prefixes=CHECK,CANON
// RUN: aiefold-opt --canonicalize --aiefold-fold %s | FileCheck %s --check-prefixes=CHECK,FOLD

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  %lock = aie.lock(%shim, 0)
  %big = aie.buffer(%mem) : memref<131072xi32>
  %small = aie.buffer(%core) : memref<16384xi32>
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.shim_dma_allocation @packets(%shim, MM2S, 1, <pkt_type = 0, pkt_id = 1>)

  // The first of four entries is the iteration. It folds only together with len and repeat_count.
  // CHECK-LABEL: @iteration
  // CANON: len = 4096 sizes = [32, 1, 64, 64] strides = [4096, 64, 64, 1])
  // CANON: } {repeat_count = 31 : i32}
  // FOLD: len = 131072)
  // FOLD-NEXT: aie.end
  // FOLD-NEXT: }{{$}}
  aie.runtime_sequence @iteration(%a: memref<131072xbf16>) {
    %t = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<131072xbf16> offset = 0 len = 4096 sizes = [32, 1, 64, 64] strides = [4096, 64, 64, 1])
      aie.end
    } {repeat_count = 31 : i32}
    aiex.dma_start_task(%t)
  }

  // Dropping the unit entry would move the iteration into the descriptor.
  // CHECK-LABEL: @position
  // CHECK: len = 8192 sizes = [4, 1, 128, 64] strides = [131072, 0, 512, 1])
  // The first of three entries is no iteration, and needs no repeat.
  // CHECK: len = 262144 sizes = [64, 4, 1024] strides = [1024, 524288, 1])
  aie.runtime_sequence @position(%a: memref<2097152xbf16>) {
    %t = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<2097152xbf16> offset = 0 len = 8192 sizes = [4, 1, 128, 64] strides = [131072, 0, 512, 1])
      aie.end
    } {repeat_count = 3 : i32}
    %u = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<2097152xbf16> offset = 0 len = 262144 sizes = [64, 4, 1024] strides = [1024, 524288, 1])
      aie.end
    }
  }

  // Each run is a packet, takes a lock, alternates with another BD, or is counted by the start.
  // CHECK-LABEL: @runs_that_show
  // CHECK-COUNT-5: len = 8 sizes = [2, 1, 1, 8]
  // CHECK: [2, 1, 1, 8][8, 0, 0, 1]
  // CANON: [2, 1, 1, 8][8, 0, 0, 1]
  // FOLD: [1, 1, 1, 16][0, 0, 0, 1]
  aie.runtime_sequence @runs_that_show(%a: memref<16xi32>) {
    %one = arith.constant 1 : i32
    %packet = aiex.dma_configure_task_for @packets {
      aie.dma_bd(%a : memref<16xi32> len = 8 sizes = [2, 1, 1, 8] strides = [8, 0, 0, 1])
      aie.end
    } {repeat_count = 1 : i32}
    %locked = aiex.dma_configure_task(%shim, MM2S, 0) {
      aie.use_lock(%lock, AcquireGreaterEqual, %one)
      aie.dma_bd(%a : memref<16xi32> len = 8 sizes = [2, 1, 1, 8] strides = [8, 0, 0, 1])
      aie.end
    } {repeat_count = 1 : i32}
    %chain = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<16xi32> len = 8 sizes = [2, 1, 1, 8] strides = [8, 0, 0, 1])
      aie.next_bd ^second
    ^second:
      aie.dma_bd(%a : memref<16xi32> len = 8 sizes = [2, 1, 1, 8] strides = [8, 0, 0, 1])
      aie.end
    } {repeat_count = 1 : i32}
    %counted = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<16xi32> len = 8 sizes = [2, 1, 1, 8] strides = [8, 0, 0, 1])
      aie.end
    } {repeat_count = 1 : i32}
    aiex.dma_start_task(%counted) {repeat_count = 0 : i32}
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][2, 1, 1, 8][8, 0, 0, 1]) {id = 0 : i64, metadata = @packets} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][2, 1, 1, 8][8, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<16xi32>
  }

  // len is a signed 32-bit count of elements, so 3 * 2^30 of them stay three runs.
  // CHECK-LABEL: @long
  // CHECK: len = 1073741824 sizes = [3, 1, 1, 1073741824]
  // A run-time offset does not stand in the way, and constants move into the op.
  // CHECK: offset = %start len = 64)
  aie.runtime_sequence @long(%a: memref<3221225472xbf16>, %start: i32) {
    %t = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<3221225472xbf16> len = 1073741824 sizes = [3, 1, 1, 1073741824] strides = [1073741824, 0, 0, 1])
      aie.end
    } {repeat_count = 2 : i32}
    %eight = arith.constant 8 : i64
    %length = arith.constant 64 : i32
    %u = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<3221225472xbf16> offset = %start len = %length sizes = [%eight, 8] strides = [%eight, 1])
      aie.end
    }
  }

  // CHECK-LABEL: aie.memtile_dma
  aie.memtile_dma(%mem) {
    aie.dma_start(MM2S, 0, ^four, ^end)
  ^four:  // In a static BD of a mem tile all four entries are dimensions.
    // CHECK: len = 512)
    aie.dma_bd(%big : memref<131072xi32> len = 512 sizes = [2, 4, 8, 8] strides = [256, 64, 8, 1])
    aie.next_bd ^padded
  ^padded:
    // CHECK: sizes = [8, 8] strides = [8, 1] pad
    aie.dma_bd(%big : memref<131072xi32> len = 80 sizes = [8, 8] strides = [8, 1]
               pad [<const_pad_before = 1, const_pad_after = 1>, <const_pad_before = 0, const_pad_after = 0>])
    aie.next_bd ^unsaid
  ^unsaid:  // Without a len the BD moves the whole buffer, which is not what the entries cover.
    // CHECK: memref<131072xi32> sizes = [8, 8] strides = [8, 1])
    aie.dma_bd(%big : memref<131072xi32> sizes = [8, 8] strides = [8, 1])
    aie.next_bd ^end
  ^end:
    aie.end
  }

  // CHECK-LABEL: aie.mem(
  aie.mem(%core) {
    aie.dma_start(MM2S, 0, ^long, ^end)
  ^long:  // One word more than a core tile's length field holds.
    // CHECK: len = 16384 sizes = [128, 128]
    aie.dma_bd(%small : memref<16384xi32> len = 16384 sizes = [128, 128] strides = [128, 1])
    aie.next_bd ^factors
  ^factors:  // No two neighbours merge within 255, but 2 * 200 * 2 is also 4 * 200.
    // CANON: sizes = [2, 200, 2] strides = [800, 4, 2]
    // FOLD: sizes = [4, 200] strides = [400, 2]
    aie.dma_bd(%small : memref<16384xi32> len = 800 sizes = [2, 200, 2] strides = [800, 4, 2])
    aie.next_bd ^end
  ^end:
    aie.end
  }
}
