// A channel's queue holds four tasks, or at best five, and drops the rest. None can end here before the output is started.
// RUN: not aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @six_tasks(%a: memref<256xi32>, %b: memref<256xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 48][0, 0, 0, 1]) {id = 1 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 48][1, 1, 1, 48][0, 0, 0, 1]) {id = 2 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 96][1, 1, 1, 48][0, 0, 0, 1]) {id = 3 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 144][1, 1, 1, 48][0, 0, 0, 1]) {id = 4 : i64, metadata = @in} : memref<256xi32>
    // CHECK: :[[# @LINE + 1]]:{{.*}} error: {{.*}}4{{.*}}[queue-overflow]
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 192][1, 1, 1, 48][0, 0, 0, 1]) {id = 5 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 240][1, 1, 1, 16][0, 0, 0, 1]) {id = 6 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 256][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<256xi32>
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @twin(%a: memref<256xi32>, %b: memref<256xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 48][0, 0, 0, 1]) {id = 1 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 48][1, 1, 1, 48][0, 0, 0, 1]) {id = 2 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 96][1, 1, 1, 48][0, 0, 0, 1]) {id = 3 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 144][1, 1, 1, 48][0, 0, 0, 1]) {id = 4 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 192][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<256xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}

// The twin adds no finding.
// CHECK: {{^}}faulty, 1 error{{$}}
