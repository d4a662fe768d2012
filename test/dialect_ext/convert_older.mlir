// Forms that a newer release lacks are rewritten where that is certain, and refused where it is not.
// RUN: aiefold-opt %s --syntax=1.4 --split-input-file --verify-diagnostics | FileCheck %s

// A link of 2025 may have no offsets. One of a single input and output needs none.
// CHECK: aie.objectfifo.link [@in] -> [@out]([] [])
aie.device(npu1_4col) {
  aie.objectfifo.link [@in] -> [@out]()
}

// -----

aie.device(npu1_4col) {
  // expected-error@+1 {{a join or a distribute needs the offsets of its segments}}
  aie.objectfifo.link [@a, @b] -> [@out]()
}

// -----

// The control port has been renamed, and the DMA port has not.
// CHECK: aie.flow(%{{.*}}, TileControl : 0, %{{.*}}, DMA : 0)
aie.device(npu1_4col) {
  %shim = aie.tile(0, 0)
  aie.flow(%shim, Ctrl : 0, %shim, DMA : 0)
}
