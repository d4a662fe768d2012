// Waiting for an input before the output is started works only while the fifo and the shim hold all of the input.
// RUN: not aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<2048xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<2048xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @more_than_the_fifo_holds(%a: memref<32768xi32>, %b: memref<32768xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 8192][0, 0, 0, 1]) {id = 1 : i64, issue_token = true, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_wait {symbol = @in}
    // CHECK: :[[# @LINE + 4]]:{{.*}} error: {{.*}}@out{{.*}}[deadlock]
    // CHECK: :[[# @LINE - 2]]:{{.*}} note: this wait never ends
    // CHECK: :[[# @LINE + 2]]:{{.*}} note: fix: start this transfer before the wait on line [[# @LINE - 3]];
    // CHECK: note: fix: give @in depth 4; the design is then sound
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 8192][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<32768xi32>
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @twin(%a: memref<32768xi32>, %b: memref<32768xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 4096][0, 0, 0, 1]) {id = 1 : i64, issue_token = true, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_wait {symbol = @in}
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 4096][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<32768xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}

// The twin adds no finding.
// CHECK: {{^}}faulty, 1 error{{$}}
