// A trace that reuses the output goes behind the end of its type, and takes BD 15 of its shim.
// RUN: aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @behind_the_output(%a: memref<64xi32>, %b: memref<64xi32>) {
    // CHECK: :[[# @LINE + 1]]:{{.*}} warning: the trace reaches 8,192 bytes past the end of %b{{.*}}8,448 bytes [out-of-bounds]
    aie.trace.host_config {buffer_size = 8192 : i32, reuse_output_buffer = true}
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<64xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<64xi32>
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @on_its_bd(%a: memref<64xi32>, %b: memref<64xi32>) {
    aie.trace.host_config {buffer_size = 8192 : i32}
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<64xi32>
    // CHECK: :[[# @LINE + 1]]:{{.*}} warning: {{.*}}BD 15{{.*}}[descriptor-rewritten]
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 15 : i64, metadata = @out} : memref<64xi32>
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @twin(%a: memref<64xi32>, %b: memref<64xi32>) {
    aie.trace.host_config {buffer_size = 8192 : i32}
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<64xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<64xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}

// The twin adds no finding.
// CHECK: {{^}}risky, 2 warnings{{$}}
