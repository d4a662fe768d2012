// --syntax turns attributes into operands and subviews into results. Converting back must undo it, and without it nothing changes.
// RUN: aiefold-opt %s --syntax=1.4.3 | tee %t | FileCheck %s --check-prefix=NEW
// RUN: aiefold-opt %t --syntax=1.3 | FileCheck %s --check-prefix=OLD
// RUN: aiefold-opt %s | FileCheck %s --check-prefix=OLD

aie.device(npu1) {
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  %lock = aie.lock(%core, 0)
  aie.objectfifo @f(%shim, {%core}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.core(%core) {
    // NEW: %first, %second = aie.objectfifo.acquire @f(Consume, 2) : memref<16xi32>, memref<16xi32>
    // NEW-NEXT: memref.copy %second, %first
    // OLD: %[[VIEW:.*]] = aie.objectfifo.acquire @f(Consume, 2) : !aie.objectfifosubview<memref<16xi32>>
    // OLD-NEXT: %first = aie.objectfifo.subview.access %[[VIEW]][0]
    // OLD-NEXT: %second = aie.objectfifo.subview.access %[[VIEW]][1]
    // OLD-NEXT: memref.copy %second, %first
    %view = aie.objectfifo.acquire @f(Consume, 2) : !aie.objectfifosubview<memref<16xi32>>
    %first = aie.objectfifo.subview.access %view[0] : !aie.objectfifosubview<memref<16xi32>> -> memref<16xi32>
    %second = aie.objectfifo.subview.access %view[1] : !aie.objectfifosubview<memref<16xi32>> -> memref<16xi32>
    memref.copy %second, %first : memref<16xi32> to memref<16xi32>
    // NEW-NEXT: %[[TWO:.*]] = arith.constant 2 : i32
    // NEW-NEXT: aie.use_lock(%lock, Release, %[[TWO]])
    // OLD-NEXT: aie.use_lock(%lock, Release, 2)
    aie.use_lock(%lock, Release, 2)
    aie.end
  }
  aie.runtime_sequence(%a: memref<64xi32>) {
    // NEW: {buffer_size = 64 : i32, reuse_output_buffer = true}
    // OLD: buffer_size = 64 arg_idx = -1
    aie.trace.host_config buffer_size = 64 arg_idx = -1
    // NEW-NEXT: %[[ADDRESS:.*]] = arith.constant 4 : i32
    // NEW-NEXT: %[[VALUE:.*]] = arith.constant -1 : i32
    // NEW-NEXT: aiex.npu.write32(%[[ADDRESS]], %[[VALUE]]) : i32, i32
    // OLD-NEXT: aiex.npu.write32 {address = 4 : ui32, value = 4294967295 : ui32}
    aiex.npu.write32 {address = 4 : ui32, value = 0xFFFFFFFF : ui32}
    // NEW-NEXT: %[[REPEAT:.*]] = arith.constant 3 : i32
    // NEW-NEXT: %[[ID:.*]] = arith.constant 7 : i32
    // NEW-NEXT: bd_id %[[ID]] repeat %[[REPEAT]]
    // OLD-NEXT: {bd_id = 7 : i32, issue_token = true, repeat_count = 3 : i32}
    aiex.npu.push_queue(0, 0, MM2S : 0) {bd_id = 7 : i32, issue_token = true, repeat_count = 3 : i32}
    %t = aiex.dma_configure_task_for @f {
      // NEW: aie.dma_bd(%a : memref<64xi32> offset = 4 len = 16 sizes = [2, 8] strides = [16, 1])
      // OLD: aie.dma_bd(%a : memref<64xi32>, 4, 16, [<size = 2, stride = 16>, <size = 8, stride = 1>])
      aie.dma_bd(%a : memref<64xi32>, 4, 16, [<stride = 0x10, size = 2>, <size = 8, stride = 1>])
      aie.end
    }
  }
}
