// The iteration field holds 64. mlir-aie masks 65 without a word, and the first block is sent 65 times.
// RUN: not aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @iterates_65_times(%a: memref<2048xi32>, %b: memref<2048xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 1040][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<2048xi32>
    // CHECK: :[[# @LINE + 1]]:{{.*}} error: {{.*}}65{{.*}}[field-range]
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][65, 1, 1, 16][24, 0, 0, 1]) {id = 1 : i64, metadata = @in} : memref<2048xi32>
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @twin(%a: memref<2048xi32>, %b: memref<2048xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 1024][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<2048xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][64, 1, 1, 16][24, 0, 0, 1]) {id = 1 : i64, metadata = @in} : memref<2048xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}

// The twin adds no finding.
// CHECK: {{^}}faulty, 1 error{{$}}
