// Empty input hides a generator that crashed, but a split test may begin with a part of comments alone, as this does.
// RUN: aiefold-opt --split-input-file %s | FileCheck %s
// RUN: head -1 %s | not aiefold-opt --split-input-file 2>&1 | FileCheck %s --check-prefix=EMPTY
// EMPTY: error: the input is empty

// -----

// CHECK: aie.tile(0, 2)
%tile = aie.tile(0, 2)
