// A stream is only register writes. The listing must show the transfer that they make, in words where the design has bf16.
// RUN: aiefold emit %s -o %t.bin
// RUN: aiefold disasm %t.bin | FileCheck %s

// As a design, the stream must give the very same bytes.
// RUN: aiefold disasm --mlir %t.bin | aiefold emit - | cmp - %t.bin

aie.device(npu2) {
  %shim = aie.tile(2, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 1)
  aie.runtime_sequence(%unused: memref<4xi32>, %a: memref<512xbf16>) {
    // CHECK: push (2, 0) MM2S 1 BD 6 argument 1 offset 16 bytes sizes [1, 3, 16] strides [1, 40, 1] token
    // CHECK-NEXT: wait (2, 0) MM2S 1
    // CHECK: argument 1: {{.*}} 400 bytes
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 8][1, 1, 3, 32][0, 0, 80, 1]) {id = 6 : i64, issue_token = true, metadata = @in} : memref<512xbf16>
    aiex.npu.dma_wait {symbol = @in}
  }
}
