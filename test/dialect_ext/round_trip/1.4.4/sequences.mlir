// In 1.4.4 a run-time BD id moves from the task to the BD, and more of a sequence's values may be operands.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %lock = aie.lock(%shim, 0)
    aie.runtime_sequence(%host: memref<64xi32>, %arg1: i32, %arg2: i64, %arg3: i1) {
      aiex.npu.write_config @other
      aiex.wait_scratchpad_parameters
      aiex.npu.require(%arg3) {message = "too many rows"} : i1
      %id = aiex.dma_bd_pool_pop(0, 0) partition [0, 16) : i32
      %task = aiex.dma_configure_task(%shim, MM2S, 0) {
        aie.dma_bd(%host : memref<64xi32> len = 64 sizes = [%arg1 : i32, 8] strides = [8, 1]) bd_id_val %id : i32 {axcache = 2 : i32}
        aie.end
      }
      aiex.npu.maskpoll(%arg1, %id, %arg1) : i32, i32, i32
      aiex.dma_start_task(%task) {no_token, repeat_count = 3 : i32}
      aiex.dma_start_task(%task) repeat %arg1 : i32
      aiex.npu.address_patch(%arg2 : i64) buffer %host : memref<64xi32> {addr = 118788 : ui32}
      aiex.set_lock(%lock, %arg1)
      aiex.dma_bd_pool_push(0, 0) partition [0, 16) bd_id %id : i32
      aiex.npu.write_teardown @other
    }
  }
}
