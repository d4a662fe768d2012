// A BD's iteration size is not a repeat count: without one the task runs once, and the output gets one object of four.
// RUN: not aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @runs_once(%a: memref<256xi32>, %b: memref<256xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<256xi32>
    %task = aiex.dma_configure_task_for @in {
      // CHECK: :[[# @LINE + 1]]:{{.*}} error: {{.*}}@in{{.*}}[starved]
      aie.dma_bd(%a : memref<256xi32> len = 16 sizes = [4, 1, 1, 16] strides = [32, 0, 0, 1])
      aie.end
    }
    aiex.dma_start_task(%task)
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @twin(%a: memref<256xi32>, %b: memref<256xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<256xi32>
    %task = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<256xi32> len = 16 sizes = [4, 1, 1, 16] strides = [32, 0, 0, 1])
      aie.end
    } {repeat_count = 3 : i32}
    aiex.dma_start_task(%task)
    aiex.npu.dma_wait {symbol = @out}
  }
}

// The twin adds no finding.
// CHECK: {{^}}faulty, 1 error{{$}}
