// A trace takes a shim's second channel, and a task's BD the lowest id, whoever has them or can reach them.
// RUN: not aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %tile = aie.tile(0, 2)
  %stage = aie.buffer(%mem) : memref<4xi32>
  aie.objectfifo @a(%tile, {%shim}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  // CHECK: :[[# @LINE + 1]]:3: error: aiecc puts @b on (0, 0) S2MM 1, which the trace uses too
  aie.objectfifo @b(%tile, {%shim}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  // CHECK: it fits with @b on tile (1, 0)
  aie.runtime_sequence() {
    aie.trace.host_config {buffer_size = 8192 : i32}
    %even = aiex.dma_configure_task(%mem, S2MM, 0) {
      aie.dma_bd(%stage : memref<4xi32> offset = 0 len = 4)
      aie.end
    }
    %odd = aiex.dma_configure_task(%mem, S2MM, 1) {
      // CHECK: :[[# @LINE + 1]]:7: warning: {{.*}}give this BD an id below 24
      aie.dma_bd(%stage : memref<4xi32> offset = 0 len = 4)
      aie.end
    }
    aiex.dma_start_task(%even)
    aiex.dma_start_task(%odd)
  }
}
// CHECK: faulty, 1 error, 1 warning
