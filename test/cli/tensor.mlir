// A square weight that was exported transposed has the right shape and the right statistics. Only comparing shows it.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: %python -c "import numpy as np; w = np.float32([[1, 2], [5, 4]]); np.savez('model', weight=w, exported=w.T)"
// RUN: %status aiefold tensor model.npz weight --compare model.npz:exported > report
// RUN: %status aiefold tensor model.npz weight --compare model.npz:exported --transpose >> report
// RUN: FileCheck %s < report

// CHECK: differing 2 of 4
// CHECK: difference 3 at [0, 1]
// CHECK: exit status 1
// CHECK: differing 0 of 4
// CHECK: exit status 0
