// The generic form is the way in for every tool that lacks the dialects, so each round-trip test must come back from it.
// RUN: awk 'FNR == 1 && NR > 1 { print "// -----" } 1' %S/*/*.mlir > %t.all
// RUN: %no_comments %t.all > %t.expected
// RUN: aiefold-opt --split-input-file --mlir-print-op-generic %t.all -o %t.generic
// RUN: aiefold-opt --split-input-file %t.generic | %no_comments | diff -u %t.expected -

// No op is left in custom form.
// RUN: not grep -E '^ *(%%.* = )?aiex?\.' %t.generic

// Each release has its own names and its own count of operand segments.
// RUN: FileCheck %s < %t.generic
// CHECK-DAG: "aie.dma_bd"(%host) <{burst_length = 0 : i32, len = 40 : i32, offset = 8 : i32}>
// CHECK-DAG: "aie.dma_start"()[^bb1, ^bb2] <{channel = @sink, channel_dir = 0 : i32, repeat_count = 0 : i32}>
// CHECK-DAG: "aiex.dma_configure_task"(%shim) <{channel = 0 : i32, direction = 1 : i32}>
// CHECK-DAG: "aie.dma_bd"(%host, %arg1, %id) <{axcache = 2 : i32, operandSegmentSizes = array<i32: 1, 0, 0, 1, 0, 1>,
