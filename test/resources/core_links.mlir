// Up to 1.4 each end of a link on a core makes its ring from its own depth, so the two must agree.
// RUN: not aiefold check %s 2>&1 | FileCheck %s
// RUN: sed 's/3 : i32/2 : i32/' %s | not aiefold check - 2>&1 | FileCheck %s --check-prefix=TWIN

// TWIN-NOT: link
// TWIN: no runtime sequence
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @out(%tile, {%shim}, 3 : i32) : !aie.objectfifo<memref<4xi32>>
  // CHECK: :[[# @LINE + 1]]:3: {{.*}}a link on a core needs one depth
  aie.objectfifo.link [@in] -> [@out]([] [])
}
