// A lock has six bits, so a release may take it to 63 and no further.
// RUN: aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) @to_64 {
  %tile = aie.tile(0, 2)
  %count = aie.lock(%tile) {init = 60 : i32}
  %core = aie.core(%tile) {
    %four = arith.constant 4 : i32
    // CHECK: :[[# @LINE + 1]]:{{.*}} warning: {{.*}}64{{.*}}[lock-range]
    aie.use_lock(%count, Release, %four)
    aie.end
  }
  aie.runtime_sequence() {
  }
}

aie.device(npu2) @twin {
  %tile = aie.tile(0, 2)
  %count = aie.lock(%tile) {init = 59 : i32}
  %core = aie.core(%tile) {
    %four = arith.constant 4 : i32
    aie.use_lock(%count, Release, %four)
    aie.end
  }
  aie.runtime_sequence() {
  }
}

// The twin adds no finding.
// CHECK: {{^}}risky, 1 warning{{$}}
