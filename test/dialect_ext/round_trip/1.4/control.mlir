// What a sequence does besides moving data: locks, resets, parameters, and running another device.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aiex.scratchpad_parameter @gain : i32
  aie.device(npu2) @stage {
    %tile = aie.tile(0, 2)
    %go = aie.lock(%tile, 4)
    aie.objectfifo_rearm_binding @rearm channels() locks(%go : index) {channel_dirs = array<i32>, channel_indices = array<i32>, lock_inits = array<i32: 1>}
    %core = aie.core(%tile) {
      %gain = aiex.read_scratchpad_parameter @gain : i32
      aie.end
    }
    aie.runtime_sequence @restart(%host: memref<4xi32>) attributes {emit_parameter_sync_preamble = false} {
      aiex.sync_scratchpad_parameters_from_host
      aiex.core_reset(%tile)
      aiex.dma_channel_reset(%tile, S2MM, 1)
      aiex.dma_channel_reset_for(@rearm)
      aiex.set_lock(%go, 3)
    }
  }
  aie.device(npu2) {
    aie.runtime_sequence(%host: memref<4xi32>) {
      aiex.configure @stage {
        aiex.run @restart(%host) : (memref<4xi32>)
      }
    }
  }
}
