// This file is as aie-opt prints it, so it must come back unchanged, also through the generic form.
// RUN: grep -v '^//' %s > %t
// RUN: aiefold-opt %s | grep . | diff %t -
// RUN: aiefold-opt --mlir-print-op-generic %s | FileCheck %s
// RUN: aiefold-opt --mlir-print-op-generic %s | aiefold-opt | grep . | diff %t -
// CHECK: "aie.dma_start"()[^bb1, ^bb2] <{channel = @sink, channel_dir = 0 : i32, repeat_count = 0 : i32}>
// CHECK: "aiex.dma_configure_task"(%shim) <{channel = 0 : i32, direction = 1 : i32}>
// CHECK: "aie.dma_bd"(%host, %n, %id) <{axcache = 2 : i32, operandSegmentSizes = array<i32: 1, 0, 0, 1, 0, 1>,
module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %core = aie.tile(0, 2)
    %lock = aie.lock(%core, 0)
    aie.objectfifo @f(%shim, {%core}, 3 : i32) {packet, packet_id = 3 : i8} : !aie.objectfifo<memref<16xi32>>
    aie.objectfifo.pool @pool(%core) {depth = 2 : i32} : memref<16xi32> {
      aie.objectfifo.segment @all {offset = 0 : i32, size = 16 : i32}
    }
    aie.objectfifo.core_endpoint @worker(%core) fills @pool
    aie.objectfifo.dma_endpoint @dma(%core) drains @pool
    aie.route_endpoint @sink(%core) DMA
    aie.route from @dma to [@sink]
    aie.flow(%shim, DMA : 0, %core, DMA : 0) via (%shim : South : 3 -> North : 1, %core : South : 1 -> DMA : 0)
    aie.packet_flow(8, mask = 24) {
      aie.packet_source<%shim, DMA : 1>
      aie.packet_dest<%core, DMA : 1>
    }
    %body = aie.core(%core) {
      %scratch = memref.alloca() : memref<16xi32>
      %x:2 = aie.objectfifo.acquire @f(Consume, 2) : memref<16xi32>, memref<16xi32>
      %old, %new = aie.objectfifo.acquire @worker(2) : memref<16xi32>, memref<16xi32>
      memref.copy %x#1, %new : memref<16xi32> to memref<16xi32>
      memref.copy %old, %scratch : memref<16xi32> to memref<16xi32>
      aie.objectfifo.release @worker(2)
      aie.end
    } {stack_bank = 1 : i32}
    %dmas = aie.mem(%core) {
      %started = aie.dma_start(S2MM, @sink, ^bb1, ^bb2)
    ^bb1:  // pred: ^bb0
      aie.next_bd ^bb2
    ^bb2:  // 2 preds: ^bb0, ^bb1
      aie.end
    }
    aie.runtime_sequence(%host: memref<64xi32>, %n: i32, %far: i64) {
      %id = aiex.dma_bd_pool_pop(0, 0) partition [0, 16) : i32
      %task = aiex.dma_configure_task(%shim, MM2S, 0) {
        aie.dma_bd(%host : memref<64xi32> len = 64 sizes = [%n : i32, 8] strides = [8, 1]) bd_id_val %id : i32 {axcache = 2 : i32}
        aie.end
      }
      aiex.npu.maskpoll(%n, %n, %n) : i32, i32, i32
      aiex.dma_start_task(%task) {no_token, repeat_count = 3 : i32}
      aiex.npu.address_patch(%far : i64) buffer %host : memref<64xi32> {addr = 118788 : ui32}
      aiex.set_lock(%lock, %n)
      aiex.dma_bd_pool_push(0, 0) partition [0, 16) bd_id %id : i32
    }
  }
}
