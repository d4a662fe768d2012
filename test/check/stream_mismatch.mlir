// A stream and an xclbin from two builds: XRT runs them, and the push onto a channel without a route hangs.
// RUN: aiefold emit %s -o %t.bin
// RUN: %python %S/Inputs/write_echo.py %t.xclbin 1
// RUN: not aiefold check %t.xclbin --insts %t.bin 2>&1 | FileCheck %s
// CHECK: .bin: byte {{[0-9]+}}: error: this pushes onto (0, 0) MM2S 0, which has no route {{.*}}[stream-mismatch]

// RUN: %python %S/Inputs/write_echo.py %t.xclbin 0
// RUN: aiefold check %t.xclbin --insts %t.bin | FileCheck %s --check-prefix=TWIN
// TWIN: {{^}}sound{{$}}

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 0)
  aie.runtime_sequence(%a: memref<64xi32>, %b: memref<64xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<64xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<64xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
