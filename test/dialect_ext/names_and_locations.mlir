// MLIR's parser forgets a value's name. The user's names and locations must outlast a pass all the same.
// RUN: aiefold-opt --canonicalize %s | FileCheck %s
// RUN: aiefold-opt --mlir-print-debuginfo %s | tee %t | FileCheck %s --check-prefix=WHERE
// RUN: aiefold-opt --canonicalize %t | FileCheck %s

aie.device(npu2) {
  // CHECK: %worker = aie.tile(0, 2)
  // WHERE-DAG: loc("design.py":7:1)
  %worker = aie.tile(0, 2) loc("design.py":7:1)
  // CHECK: %blocks = aie.buffer(%worker) : memref<8x!aiex.bfp<"v8bfp16ebs8">>
  // WHERE-DAG: names_and_locations.mlir":[[# @LINE + 1]]:13)
  %blocks = aie.buffer(%worker) : memref<8x!aiex.bfp<"v8bfp16ebs8">>
  // An op that we do not know passes through in generic form, and calls inside it find their callee.
  // CHECK: "aie.future"(%worker) <{mode = 3 : i32}> ({
  // CHECK-NEXT: func.call @kernel()
  // CHECK-NEXT: }) {note} : (index) -> ()
  "aie.future"(%worker) <{mode = 3 : i32}> ({
    func.call @kernel() : () -> ()
  }) {note} : (index) -> ()
  func.func private @kernel()
  // The canonicalizer takes one of the loop's two results away.
  // CHECK: func.func @sum(%limit: index, %step: index)
  // CHECK: %total = scf.for %turn = %step to %limit step %step iter_args(%partial = %step)
  // CHECK: return %total
  func.func @sum(%limit: index, %step: index) -> index {
    %total, %unused = scf.for %turn = %step to %limit step %step iter_args(%partial = %step, %same = %step) -> (index, index) {
      %more = arith.addi %partial, %turn : index
      scf.yield %more, %same : index, index
    }
    return %total : index
  }
}
