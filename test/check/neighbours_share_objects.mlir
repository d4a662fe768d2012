// Logical cores that become neighbours share their fifo's objects, and so have fewer than with a DMA between them.
// RUN: aiefold check %S/cases/deadlock_once_placed.mlir 2>&1 | FileCheck %s
// RUN: sed 's/{%%t03}, 2 : i32)/& {via_DMA = true}/' %S/cases/deadlock_once_placed.mlir | aiefold check - \
// RUN:   | FileCheck %s --check-prefix=TWIN

// CHECK: :8:5: warning: {{.*}}the placer makes %t02 and %t03 neighbours
// CHECK-SAME: [stream-buffering]
// CHECK: note: fix: give @mid via_DMA = true; the design is then sound
// TWIN: {{^}}sound{{$}}
