// The default pipeline must turn a loop of transfers into one, say what it gained, and find nothing to do a second time.
// RUN: aiefold-opt --aiefold-optimize %s -o %t 2> %t.remarks
// RUN: cat %t.remarks %t | FileCheck %s
// RUN: aiefold-opt --aiefold-optimize %t | diff %t -

// CHECK: remark: @loop: BDs 24 -> 2, {{.*}}waits 12 -> 1
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  // CHECK: aie.objectfifo @out(%mem, {%shim}
  aie.objectfifo @out(%mem dimensionsToStream [<size = 2, stride = 8>, <size = 8, stride = 1>], {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  // CHECK-LABEL: runtime_sequence @loop
  // CHECK-NOT: scf.for
  // CHECK-DAG: (%a[0, 0, 0, 0][1, 1, 12, 16][0, 0, 40, 1])
  // CHECK-DAG: (%b[0, 0, 0, 0][1, 1, 1, 192][0, 0, 0, 1])
  // CHECK-NEXT: dma_wait {symbol = @out}
  aie.runtime_sequence @loop(%a: memref<12x40xi32>, %b: memref<12x16xf32>) {
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %rows = arith.constant 12 : i64
    scf.for %row = %zero to %rows step %one : i64 {
      aiex.npu.dma_memcpy_nd(%a[0, 0, %row, 0][1, 1, 1, 16][0, 0, 40, 1]) {id = 0 : i64, metadata = @in} : memref<12x40xi32>
      aiex.npu.dma_memcpy_nd(%b[0, 0, %row, 0][1, 1, 1, 16][0, 0, 16, 1]) {id = 1 : i64, metadata = @out} : memref<12x16xf32>
      aiex.npu.dma_wait {symbol = @out}
    }
  }

  // With nothing to gain, even the order and the ids stay.
  // CHECK-LABEL: @as_short_as_can_be
  // CHECK-NEXT: (%b[0, 0, 0, 0][1, 1, 1, 192][0, 0, 0, 1]) {id = 9 : i64, metadata = @out}
  // CHECK-NEXT: (%a[0, 0, 0, 0][1, 1, 12, 16][0, 0, 40, 1]) {id = 5 : i64, metadata = @in}
  // CHECK-NEXT: dma_wait {symbol = @out}
  aie.runtime_sequence @as_short_as_can_be(%a: memref<12x40xi32>, %b: memref<12x16xf32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 192][0, 0, 0, 1]) {id = 9 : i64, metadata = @out} : memref<12x16xf32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 12, 16][0, 0, 40, 1]) {id = 5 : i64, metadata = @in} : memref<12x40xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
