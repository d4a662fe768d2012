// What depends on an unbound argument is neither sound nor faulty, and has an exit status of its own.
// RUN: %status aiefold check %s 2>&1 | FileCheck %s
// RUN: aiefold check %s --bind words=64 2>&1 | FileCheck %s --check-prefix=TWIN
// TWIN: {{^}}sound{{$}}

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @sized_at_run_time(%a: memref<256xi32>, %b: memref<256xi32>, %words: i64) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<256xi32>
    // CHECK: :[[# @LINE + 1]]:{{.*}} undecided: {{.*}}words{{.*}}[undecided]
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, %words][0, 0, 0, 1]) {id = 1 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}

// CHECK: {{^}}undecided{{$}}
// CHECK-NEXT: exit status 3
