// A channel's queue holds four tasks, or at best five, and drops the rest. None can end here before the output is started.
// RUN: not aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<2048xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<2048xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @six_tasks(%a: memref<32768xi32>, %b: memref<32768xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 6144][0, 0, 0, 1]) {id = 1 : i64, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 6144][1, 1, 1, 6144][0, 0, 0, 1]) {id = 2 : i64, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 12288][1, 1, 1, 6144][0, 0, 0, 1]) {id = 3 : i64, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 18432][1, 1, 1, 6144][0, 0, 0, 1]) {id = 4 : i64, metadata = @in} : memref<32768xi32>
    // CHECK: :[[# @LINE + 1]]:{{.*}} error: {{.*}}4{{.*}}[queue-overflow]
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 24576][1, 1, 1, 6144][0, 0, 0, 1]) {id = 5 : i64, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 30720][1, 1, 1, 2048][0, 0, 0, 1]) {id = 6 : i64, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 32768][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<32768xi32>
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @twin(%a: memref<32768xi32>, %b: memref<32768xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 6144][0, 0, 0, 1]) {id = 1 : i64, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 6144][1, 1, 1, 6144][0, 0, 0, 1]) {id = 2 : i64, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 12288][1, 1, 1, 6144][0, 0, 0, 1]) {id = 3 : i64, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 18432][1, 1, 1, 6144][0, 0, 0, 1]) {id = 4 : i64, metadata = @in} : memref<32768xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 24576][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<32768xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}

// The twin adds no finding.
// CHECK: {{^}}faulty, 1 error{{$}}
