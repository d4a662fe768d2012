// A plugin's pass or pattern that asks for the proof is held to `aiefold verify`, and is named when it fails.
// DEFINE: %{opt} = aiefold-opt %s --load-pass-plugin=%S/Inputs/proved_rewrites.py

// Right rewrites: the wait for the input protects nothing, and 8 rows are 2 blocks of 4.
// RUN: %{opt} --drop-wait=op=aiex.npu.dma_wait | FileCheck %s --check-prefix=NO-WAIT
// RUN: env PATTERNS=split_rows %{opt} --pass-pipeline='builtin.module(aie.device(canonicalize))' | FileCheck %s --check-prefix=SPLIT
// NO-WAIT-NOT: dma_wait
// SPLIT: [1, 2, 4, 16][0, 128, 32, 1]

// Their wrong twins. Of two patterns, the wrong one is named.
// RUN: not %{opt} --drop-wait=op=aiex.dma_await_task 2>&1 | FileCheck %s --check-prefix=WAIT
// RUN: not env PATTERNS='swap_loops split_rows' %{opt} --canonicalize 2>&1 | FileCheck %s --check-prefix=ORDER
// RUN: not env PATTERNS=drop_bd_dimensions %{opt} --aiefold-optimize 2>&1 | FileCheck %s --check-prefix=BD
// RUN: not env PATTERNS=transpose_fifo %{opt} --canonicalize 2>&1 | FileCheck %s --check-prefix=FIFO
// WAIT: error: the pass 'drop-wait' cannot be proved: the end of the sequence no longer waits for @out
// ORDER: error: the pattern 'swap_loops' changed what the design does: channel @in differs at byte 64: before, it had argument 0, byte 128
// BD: error: the pattern 'drop_bd_dimensions' changed what the design does: channel @out differs at byte 64
// FIFO: error: the pattern 'transpose_fifo' changed what the design does: argument 1, byte 4 differs: before, it had argument 0, byte 8

// Undecided is no proof, and invalid IR is reported as such.
// RUN: not %{opt} --deepen 2>&1 | FileCheck %s --check-prefix=UNDECIDED
// RUN: not env PATTERNS=drop_id %{opt} --canonicalize 2>&1 | FileCheck %s --check-prefix=INVALID
// UNDECIDED: error: the pass 'deepen' cannot be proved:
// INVALID: the pattern 'drop_id' left invalid IR: 'aiex.npu.dma_memcpy_nd' op requires attribute 'id'

// A pattern that does not ask is free to change the design, also beside one that does.
// RUN: env PATTERNS='swap_loops:unproved split_rows' %{opt} --canonicalize | FileCheck %s --check-prefix=FREE
// FREE: [1, 4, 2, 16][0, 32, 128, 1]

// A pattern that always matches, sweep after sweep or within one sweep, is stopped.
// RUN: not env PATTERNS=always:unproved %{opt} --canonicalize 2>&1 | FileCheck %s --check-prefix=ENDLESS
// RUN: not env PATTERNS=renew %{opt} --canonicalize 2>&1 | FileCheck %s --check-prefix=ENDLESS
// ENDLESS-NOT: Traceback
// ENDLESS: error: the pattern '{{always|renew}}' does not converge
func.func @fourth_power(%x: i32) -> i32 {
  %square = arith.muli %x, %x : i32
  %fourth = arith.muli %square, %square : i32
  return %fourth : i32
}
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem dimensionsFromStream [<size = 8, stride = 1>, <size = 2, stride = 8>]}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])
  aie.runtime_sequence(%a: memref<256xi32>, %b: memref<256xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 8, 16][0, 0, 32, 1]) {id = 0 : i64, issue_token = true, metadata = @in} : memref<256xi32>
    %drain = aiex.dma_configure_task_for @out {
      aie.dma_bd(%b : memref<256xi32> offset = 0 len = 128 sizes = [1, 1, 8, 16] strides = [0, 0, 32, 1]) {bd_id = 1 : i32}
      aie.end
    } {issue_token = true}
    aiex.dma_start_task(%drain)
    aiex.npu.dma_wait {symbol = @in}
    aiex.dma_await_task(%drain)
  }
}
