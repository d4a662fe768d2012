// Two objects of 32 KB leave no room for the stack. One does.
// RUN: not aiefold check %s 2>&1 | FileCheck %s
// RUN: sed 's/}, 2 : i32/}, 1 : i32/' %s | not aiefold check - 2>&1 | FileCheck %s --check-prefix=FITS
// RUN: aiefold explain %s | FileCheck %s --check-prefix=EXPLAIN

// FITS-NOT: error
// FITS: no runtime sequence
// EXPLAIN: core (0, 2) !67,584/65,536 1/2 0/2 2/16 2/16 @weights 65,536
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  %bias = aie.buffer(%tile) {sym_name = "bias"} : memref<256xi32>
  // CHECK: :[[# @LINE + 1]]:{{.*}}needs 67,584 bytes, and has 65,536 [out-of-memory]
  aie.objectfifo @weights(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<128x128xi16>>
  // CHECK: @weights 65,536 2 x 32,768
  // CHECK: it fits with depth 1 for @weights, or if an object of @weights has 31,744 bytes or fewer
  aie.core(%tile) { aie.end }
}
