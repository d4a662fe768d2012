// A trace leaves its core only to the south, where four flows into the mem tile take every stream.
// RUN: not aiefold check %s 2>&1 | FileCheck %s
// RUN: grep -v 'DMA : 3' %s | not aiefold check - 2>&1 | FileCheck %s --check-prefix=TWIN
// TWIN-NOT: unroutable
// TWIN: {{^}}undecided{{$}}

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %row2 = aie.tile(0, 2)
  %row3 = aie.tile(0, 3)
  %row4 = aie.tile(0, 4)
  %row5 = aie.tile(0, 5)
  aie.flow(%row2, DMA : 0, %mem, DMA : 0)
  aie.flow(%row3, DMA : 0, %mem, DMA : 1)
  aie.flow(%row4, DMA : 0, %mem, DMA : 2)
  aie.flow(%row5, DMA : 0, %mem, DMA : 3)
  // CHECK: :[[# @LINE + 1]]:3: warning: the trace of tile (0, 2) {{.*}}[unroutable]
  aie.packet_flow(1) {
    aie.packet_source<%row2, Trace : 0>
    aie.packet_dest<%shim, DMA : 1>
  }
}
