// The host reads its buffers when the sequence ends. Only a wait for the output shows that they are written by then.
// RUN: aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @waits_for_the_input(%a: memref<256xi32>, %b: memref<256xi32>) {
    // CHECK: :[[# @LINE + 1]]:{{.*}} warning: {{.*}}@out{{.*}}[unawaited]
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 1 : i64, issue_token = true, metadata = @in} : memref<256xi32>
    aiex.npu.dma_wait {symbol = @in}
  }

  aie.runtime_sequence @twin(%a: memref<256xi32>, %b: memref<256xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 1 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_wait {symbol = @out}
  }

  // The second input starts only once the output has given its lock.
  %free = aie.lock(%shim, 1) {init = 1 : i32}
  %written = aie.lock(%shim, 0) {init = 0 : i32}
  aie.objectfifo @back(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @last(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@back] -> [@last]([] [])
  aie.runtime_sequence @twin_with_a_lock(%a: memref<16xi32>, %b: memref<16xi32>) {
    %one = arith.constant 1 : i32
    %write = aiex.dma_configure_task_for @out {
      aie.use_lock(%free, AcquireGreaterEqual, %one)
      aie.dma_bd(%b : memref<16xi32> offset = 0 len = 16) {bd_id = 0 : i32}
      aie.use_lock(%written, Release, %one)
      aie.end
    }
    %read = aiex.dma_configure_task_for @back {
      aie.use_lock(%written, AcquireGreaterEqual, %one)
      aie.dma_bd(%b : memref<16xi32> offset = 0 len = 16) {bd_id = 1 : i32}
      aie.use_lock(%free, Release, %one)
      aie.end
    }
    aiex.dma_start_task(%write)
    aiex.dma_start_task(%read)
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 2 : i64, metadata = @in} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 3 : i64, metadata = @last} : memref<16xi32>
    aiex.npu.dma_wait {symbol = @last}
  }
}

// The twins add no finding.
// CHECK: {{^}}risky, 1 warning{{$}}
