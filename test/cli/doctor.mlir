// A pyxrt that cannot be loaded is the usual reason why nothing runs. The rest of the report depends on the machine.
// RUN: mkdir -p %t && echo 'raise ImportError("libxrt_coreutil.so.2: cannot open shared object file")' > %t/pyxrt.py
// RUN: env PYTHONPATH=%t %status aiefold doctor | FileCheck %s
// CHECK: failed pyxrt
// CHECK: exit status 1

// RUN: env PYTHONPATH=%S/../npu/stand_in %status aiefold doctor | FileCheck %s --check-prefix=TWIN
// TWIN: ok pyxrt
