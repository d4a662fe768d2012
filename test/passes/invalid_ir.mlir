// MLIR's verifier knows no aie op, so a pass that broke one used to exit 0. Each mistake must fail, and name the pass.
// DEFINE: %{opt} = aiefold-opt %s --load-pass-plugin=%S/Inputs/faulty_passes.py
// RUN: not %{opt} --erase=op=aie.end 2>&1 | FileCheck %s --check-prefix=TERMINATOR
// RUN: not %{opt} --erase=op=aie.objectfifo 2>&1 | FileCheck %s --check-prefix=SYMBOL
// RUN: not %{opt} --erase=op=scf.yield 2>&1 | FileCheck %s --check-prefix=MLIR
// RUN: not %{opt} --drop-attribute='op=aie.tile attribute=col' 2>&1 | FileCheck %s --check-prefix=ATTRIBUTE
// RUN: not %{opt} --move='op=aie.tile after=aie.core' 2>&1 | FileCheck %s --check-prefix=ORDER
// The twin: the same passes where they do no harm.
// RUN: %{opt} --erase=op=aie.objectfifo.release --move='op=aie.objectfifo after=aie.core' | FileCheck %s

// TERMINATOR: invalid_ir.mlir:24:3: error: the pass 'erase' left invalid IR: a block of 'aie.core' has no terminator
// SYMBOL: error: the pass 'erase' left invalid IR: 'aie.objectfifo.release' op refers to @in, which is not defined
// MLIR: error: the pass 'erase' left invalid IR: 'scf.for' op expects a non-empty block
// ATTRIBUTE: error: the pass 'drop-attribute' left invalid IR: 'aie.tile' op requires attribute 'col'
// ORDER: error: the pass 'move' left invalid IR: operand #0 of 'aie.objectfifo' is used before it is defined

// CHECK: aie.core
// CHECK-NOT: release
// CHECK: aie.objectfifo @in
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.core(%tile) {
    %one = arith.constant 1 : index
    scf.for %i = %one to %one step %one {
    }
    aie.objectfifo.release @in(Consume, 1)
    aie.end
  }
}
