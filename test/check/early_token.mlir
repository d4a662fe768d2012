// A shim gives an input's token once it has read the data, which may be 1,600 words before the consumer has it.
// So waits for small inputs do not show that an output's BD is free. Those for large ones do.
// RUN: aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @small_inputs(%a: memref<384xi32>, %b: memref<384xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<384xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 0 : i64, issue_token = true, metadata = @in} : memref<384xi32>
    aiex.npu.dma_wait {symbol = @in}
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 128][1, 1, 1, 128][0, 0, 0, 1]) {id = 2 : i64, metadata = @out} : memref<384xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 128][1, 1, 1, 128][0, 0, 0, 1]) {id = 0 : i64, issue_token = true, metadata = @in} : memref<384xi32>
    aiex.npu.dma_wait {symbol = @in}
    // CHECK: :[[# @LINE + 1]]:{{.*}} warning: {{.*}}BD 1{{.*}}[descriptor-rewritten]
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 256][1, 1, 1, 128][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<384xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 256][1, 1, 1, 128][0, 0, 0, 1]) {id = 0 : i64, issue_token = true, metadata = @in} : memref<384xi32>
    aiex.npu.dma_wait {symbol = @in}
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @twin(%a: memref<6144xi32>, %b: memref<6144xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 2048][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<6144xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 2048][0, 0, 0, 1]) {id = 0 : i64, issue_token = true, metadata = @in} : memref<6144xi32>
    aiex.npu.dma_wait {symbol = @in}
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 2048][1, 1, 1, 2048][0, 0, 0, 1]) {id = 2 : i64, metadata = @out} : memref<6144xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 2048][1, 1, 1, 2048][0, 0, 0, 1]) {id = 0 : i64, issue_token = true, metadata = @in} : memref<6144xi32>
    aiex.npu.dma_wait {symbol = @in}
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 4096][1, 1, 1, 2048][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<6144xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 4096][1, 1, 1, 2048][0, 0, 0, 1]) {id = 0 : i64, issue_token = true, metadata = @in} : memref<6144xi32>
    aiex.npu.dma_wait {symbol = @in}
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_wait {symbol = @out}
  }
}

// The twin adds no finding.
// CHECK: {{^}}risky, 1 warning{{$}}
