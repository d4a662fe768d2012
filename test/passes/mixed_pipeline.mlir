// MLIR's own passes reach into cores, and only those nested in aie.device stay inside devices.
// RUN: aiefold-opt --affine-loop-normalize=promote-single-iter=true --cse --canonicalize --symbol-dce %s | FileCheck %s
// RUN: aiefold-opt --pass-pipeline='builtin.module(aie.device(canonicalize))' %s | FileCheck %s --check-prefix=NESTED
// RUN: aiefold-opt --convert-scf-to-cf %s | aiefold-opt | FileCheck %s --check-prefix=CF

// CHECK-LABEL: @outside
// CHECK-NOT: arith.addi
// NESTED-LABEL: @outside
// NESTED: arith.addi
func.func @outside(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %same = arith.addi %x, %zero : i32
  return %same : i32
}

aie.device(npu1) {
  // CHECK-NOT: @unused
  // CHECK: func.func private @kernel
  func.func private @unused()
  func.func private @kernel(index)
  // CHECK-LABEL: @once
  // CHECK-NOT: affine.for
  // CHECK: call @kernel
  func.func @once() {
    affine.for %i = 0 to 1 {
      func.call @kernel(%i) : (index) -> ()
    }
    return
  }
  %tile = aie.tile(0, 2)
  // CHECK-LABEL: aie.core
  // CHECK-NOT: arith.addi
  // CHECK: func.call @kernel(%i)
  // NESTED-LABEL: aie.core
  // NESTED-NOT: arith.addi
  // CF: cf.cond_br
  aie.core(%tile) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    scf.for %i = %c0 to %c8 step %c1 {
      %j = arith.addi %i, %c0 : index
      func.call @kernel(%j) : (index) -> ()
    }
    aie.end
  }
}
