// Each of these looks as if it folds, and would then move other data or no longer compile.
// RUN: aiefold-opt --split-input-file --canonicalize --aiefold-fold %s | FileCheck %s

// The push runs the descriptor four times more, so its iteration must not be merged into its length.
// CHECK: aie.dma_bd({{.*}}, 0, 64, [<size = 4, stride = 64>, <size = 1, stride = 0>, <size = 8, stride = 8>
// CHECK: repeat_count = 3
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.runtime_sequence(%a: memref<256xi32>) {
    %task = aiex.dma_configure_task(%shim, MM2S, 0) {
      aie.dma_bd(%a : memref<256xi32>, 0, 64, [<size = 4, stride = 64>, <size = 1, stride = 0>, <size = 8, stride = 8>, <size = 8, stride = 1>]) {bd_id = 0 : i32}
      aie.end
    } {repeat_count = 3 : i32}
    aiex.dma_start_task(%task)
    aiex.npu.push_queue(0, 0, MM2S : 0) {bd_id = 0 : i32, issue_token = true, repeat_count = 3 : i32}
  }
}

// -----

// In 2025 a task of one dimension was taken for linear, so these two must not become <size = 16, stride = 2>.
// CHECK: aie.dma_bd({{.*}}, 0, 16, [<size = 2, stride = 16>, <size = 8, stride = 2>])
aie.device(npu1_4col) {
  %shim = aie.tile(0, 0)
  aiex.runtime_sequence(%a: memref<32xi32>) {
    %task = aiex.dma_configure_task(%shim, MM2S, 0) {
      aie.dma_bd(%a : memref<32xi32>, 0, 16, [<size = 2, stride = 16>, <size = 8, stride = 2>])
      aie.end
    }
    aiex.dma_start_task(%task)
  }
}

// -----

// This spelling may be 1.4.3's, whose verifier refuses a size of 384 elements on a core tile.
// CHECK: dimensionsToStream [<size = 2, stride = 512>, <size = 3, stride = 128>, <size = 128, stride = 1>]
aie.device(npu2) {
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  aie.objectfifo @f(%core dimensionsToStream [<size = 2, stride = 512>, <size = 3, stride = 128>, <size = 128, stride = 1>], {%mem}, 2 : i32) : !aie.objectfifo<memref<896xbf16>>
}
