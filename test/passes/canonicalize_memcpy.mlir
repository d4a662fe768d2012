// A contiguous memcpy needs no dimensions, and as a linear one is free of their wrap fields. Any other must keep them.
// RUN: aiefold-opt --canonicalize %s | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)

  // Rows longer than a wrap field. The offsets of the folded dimensions are kept: 2 * 4096 + 8.
  // CHECK-LABEL: @rows
  // CHECK-NEXT: %a[3, 0, 0, 8200][2, 1, 1, 16384][65536, 0, 0, 1]
  // CHECK-NEXT: %a[0, 0, 0, 0][1, 1, 4, 4096][0, 0, 4100, 1]
  aie.runtime_sequence @rows(%a: memref<999999xi32>) {
    aiex.npu.dma_memcpy_nd(%a[3, 0, 2, 8][2, 1, 4, 4096][65536, 0, 4096, 1]) {id = 0 : i64, metadata = @in} : memref<999999xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 4, 4096][0, 0, 4100, 1]) {id = 0 : i64, metadata = @in} : memref<999999xi32>
  }

  // A dimension of size 1 folds whatever its stride, the innermost too; its offset still counts.
  // CHECK-LABEL: @unit
  // CHECK-NEXT: %a[0, 0, 0, 14][1, 1, 1, 4096][0, 0, 0, 1]
  aie.runtime_sequence @unit(%a: memref<8192xbf16>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 2][1, 8, 512, 1][0, 512, 1, 7]) {id = 0 : i64, metadata = @in} : memref<8192xbf16>
  }

  // The length field holds 2^32 - 1 words: 65535 * 65537 of them, and not one more.
  // CHECK-LABEL: @length
  // CHECK-NEXT: [1, 1, 1, 8589934590]
  // CHECK-NEXT: [1, 1, 65536, 131072]
  aie.runtime_sequence @length(%a: memref<8589934592xbf16>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 65535, 131074][0, 0, 131074, 1]) {id = 0 : i64, metadata = @in} : memref<8589934592xbf16>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 65536, 131072][0, 0, 131072, 1]) {id = 0 : i64, metadata = @in} : memref<8589934592xbf16>
  }

  // MLIR folds the product first, and afterwards removes the constants.
  // CHECK-LABEL: @constants
  // CHECK-NEXT: [1, 1, 1, 128][0, 0, 0, 1]
  // CHECK-NEXT: [1, 1, %rows, 8][0, 0, 8, 1]
  aie.runtime_sequence @constants(%a: memref<128xi32>, %rows: i64) {
    %four = arith.constant 4 : i64
    %sixteen = arith.muli %four, %four : i64
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, %sixteen, 8][0, 0, 8, 1]) {id = 0 : i64, metadata = @in} : memref<128xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, %rows, 8][0, 0, 8, 1]) {id = 0 : i64, metadata = @in} : memref<128xi32>
  }

  // Padding and run-time lengths are tied to the dimensions, and so may be what we do not know.
  // CHECK-LABEL: @hands_off
  // CHECK-NEXT: [1, 1, 2, 8]{{.*}}d0_zero_after = 1
  // CHECK-NEXT: [1, 1, 2, 8]{{.*}}length_parameter = @n
  // CHECK-NEXT: [1, 1, 2, 8]{{.*}}swizzle = 3
  // CHECK-NEXT: [1, 1, 1, 16]{{.*}}axcache = 2
  aie.runtime_sequence @hands_off(%a: memref<16xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 2, 8][0, 0, 8, 1]) {id = 0 : i64, metadata = @in, d0_zero_after = 1 : i64} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 2, 8][0, 0, 8, 1]) {id = 0 : i64, metadata = @in, length_parameter = @n} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 2, 8][0, 0, 8, 1]) {id = 0 : i64, metadata = @in, swizzle = 3} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 2, 8][0, 0, 8, 1]) {id = 0 : i64, metadata = @in, axcache = 2, d0_zero_after = 0} : memref<16xi32>
  }
}
