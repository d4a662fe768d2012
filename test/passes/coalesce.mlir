// People write a transfer and a wait for each row. Where one BD can say the same, the waits between protect nothing.
// The buffers differ in element type, so that the host cannot pass one buffer for both.
// RUN: aiefold-opt --aiefold-coalesce %s | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  // CHECK-LABEL: @row_by_row
  // CHECK-DAG: (%a[0, 0, 0, 0][1, 1, 3, 16][0, 0, 40, 1])
  // CHECK-DAG: (%b[0, 0, 0, 0][1, 1, 1, 48][0, 0, 0, 1])
  // CHECK-NEXT: dma_wait {symbol = @out}
  // CHECK-NEXT: {{^ *[}]$}}
  aie.runtime_sequence @row_by_row(%a: memref<120xi32>, %b: memref<48xf32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<120xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<48xf32>
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 40][1, 1, 1, 16][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<120xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 16][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<48xf32>
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 80][1, 1, 1, 16][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<120xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 32][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<48xf32>
    aiex.npu.dma_wait {symbol = @out}
  }

  // The second input is the first output, so the wait between them must stay.
  // CHECK-LABEL: @reads_its_own_output
  // CHECK-NEXT: (%a[0, 0, 0, 0][1, 1, 1, 16]
  // CHECK-NEXT: (%b[0, 0, 0, 0][1, 1, 1, 16]
  // CHECK-NEXT: dma_wait
  // CHECK-NEXT: (%b[0, 0, 0, 0][1, 1, 1, 16]
  // CHECK-NEXT: (%b[0, 0, 0, 16][1, 1, 1, 16]
  // CHECK-NEXT: dma_wait
  aie.runtime_sequence @reads_its_own_output(%a: memref<120xi32>, %b: memref<48xf32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<120xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<48xf32>
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<48xf32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 16][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<48xf32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
