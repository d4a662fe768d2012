// Dimensions that leave a link's object are windows in the newest mlir-aie, and a fault in any other. Neither is assumed in silence.
// RUN: aiefold check %s 2>&1 | FileCheck %s

// An attribute that 1.4.5 refuses shows that the design is older.
// RUN: sed '/objectfifo @in/s/) :/) {via_DMA = true} :/' %s | not aiefold check - 2>&1 | FileCheck %s --check-prefix=TWIN
// TWIN-NOT: newer-form
// TWIN: {{^}}faulty

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  // CHECK: :[[# @LINE + 1]]:3: remark: {{.*}} cut 2 windows out of each 3 objects; {{.*}} [newer-form]
  aie.objectfifo @out(%mem dimensionsToStream [<size = 2, stride = 8>, <size = 2, stride = 8>, <size = 8, stride = 1>], {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence(%a: memref<24xi32>, %b: memref<32xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 24][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<24xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<32xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
