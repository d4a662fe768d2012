// A build script reads `check` by its exit status and its JSON, and a fault in one sequence must not be held against another.
// RUN: %status aiefold check %s --json | FileCheck %s
// RUN: aiefold check %s --sequence twin | grep -x sound

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @never_filled(%b: memref<32xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<32xi32>
    // CHECK: "outcome": "faulty"
    // CHECK: "code": "starved"
    // CHECK: "severity": "error"
    // CHECK: "line": [[# @LINE + 2]],
    // CHECK: exit status 1
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @twin(%a: memref<32xi32>, %b: memref<32xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<32xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 1 : i64, metadata = @in} : memref<32xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
