// A pass and a pattern from a file with no packaging work as those of an installed plugin do.
// DEFINE: %{opt} = aiefold-opt %s --load-pass-plugin=%examples/plugin/aiefold_bursts.py
// RUN: %{opt} --set-bursts=length-bytes=128 --canonicalize | FileCheck %s --check-prefix=PASS
// RUN: %{opt} --pass-pipeline='builtin.module(aie.device(canonicalize))' | FileCheck %s --check-prefix=PATTERN
// RUN: %{opt} --help | FileCheck %s --check-prefix=HELP
// The twin: without the file, the pattern does not run.
// RUN: aiefold-opt %s --canonicalize | FileCheck %s

// PASS: {burst_length = 128 : i64, id = 0
// PATTERN: {id = 0
// HELP: --set-bursts
// CHECK: {burst_length = 64 : i64, id = 0
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence(%a: memref<64xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {burst_length = 64 : i64, id = 0 : i64, metadata = @in} : memref<64xi32>
  }
}
