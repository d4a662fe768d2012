// A device's sequences share its array, so one may need another to come first.
// RUN: aiefold check %s 2>&1 | FileCheck %s
// RUN: aiefold check %s --sequence twin 2>&1 | FileCheck %s --check-prefix TWIN

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @twin(%a: memref<16xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<16xi32>
  }

  // CHECK: :[[# @LINE + 1]]:{{.*}} remark: {{.*}} launch @twin before it, each time [launch-order]
  aie.runtime_sequence @fetch(%b: memref<16xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<16xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}

// CHECK: {{^}}sound, 1 remark{{$}}
// TWIN: {{^}}sound{{$}}
