// One case for each field that a pattern can pass, with the BDs that it must become.
// RUN: aiefold-opt --split-input-file --verify-diagnostics --aiefold-legalize --syntax=1.4 %s | FileCheck %s

// A size above a wrap field's 1023 is factored.
// CHECK-LABEL: @too_wide
// CHECK-NEXT: (%a[0, 0, 0, 0][1, 8, 4, 512][0, 4096, 512, 1])
// CHECK-NEXT: {{^ *[}]$}}
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence @too_wide(%a: memref<32768xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 8, 2048][0, 0, 4096, 1]) {id = 0 : i64, metadata = @in} : memref<32768xi32>
  }
}

// -----

// A step above 2^20 words becomes the offsets of a chain.
// CHECK-LABEL: @far_stride
// CHECK: offset = 0 len = 64 sizes = [1, 1, 4, 16] strides = [0, 0, 64, 1]) {bd_id = 0
// CHECK: offset = 2097152 len = 64 sizes = [1, 1, 4, 16] strides = [0, 0, 64, 1]) {bd_id = 1
// CHECK: dma_start_task
// CHECK-NOT: dma_start_task
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence @far_stride(%a: memref<4194304xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 2, 4, 16][0, 2097152, 64, 1]) {id = 0 : i64, metadata = @in} : memref<4194304xi32>
  }
}

// -----

// Only the third dimension has no wrap, so a long outer loop moves there, prime or not.
// CHECK-LABEL: @long_outer_loop
// CHECK-NEXT: [1, 1031, 1, 16][0, 64, 0, 1]
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence @long_outer_loop(%a: memref<65984xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1031, 16][0, 0, 64, 1]) {id = 0 : i64, metadata = @in} : memref<65984xi32>
  }
}

// -----

// 67 iterations do not factor, so there is a tail, and the user's wait is for that.
// CHECK-LABEL: @remainder
// CHECK-NEXT: [0, 0, 0, 0][64, 2, 3, 8][32, 36864, 2304, 1]) {id = 0 : i64, metadata
// CHECK-NEXT: [0, 0, 0, 2048][3, 2, 3, 8][32, 36864, 2304, 1]) {id = 1 : i64, issue_token = true
// CHECK-NEXT: dma_wait
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence @remainder(%a: memref<2304x2304xbf16>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][67, 2, 3, 8][32, 36864, 2304, 1]) {id = 0 : i64, issue_token = true, metadata = @in} : memref<2304x2304xbf16>
    aiex.npu.dma_wait {symbol = @in}
  }
}

// -----

// An inner zero stride is the same descriptor twice, and both move on with each run.
// CHECK-LABEL: @inner_zero_stride
// CHECK-COUNT-2: offset = 0 len = 1024 sizes = [2, 1, 32, 32] strides = [32, 0, 64, 1]
// CHECK: repeat_count = 1
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence @inner_zero_stride(%a: memref<64x64xi16>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][2, 2, 32, 32][32, 0, 64, 1]) {id = 0 : i64, metadata = @in} : memref<64x64xi16>
  }
}

// -----

// One push runs at most 256 times.
// CHECK-LABEL: @many_repeats
// CHECK: repeat_count = 255
// CHECK: repeat_count = 246
// CHECK-NOT: repeat_count
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence @many_repeats(%a: memref<32x32xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][503, 1, 32, 32][0, 0, 32, 1]) {id = 0 : i64, metadata = @in} : memref<32x32xi32>
  }
}

// -----

// Steps count words, so 2^21 elements of bf16 fit, and the op stays.
// CHECK-LABEL: @steps_are_words
// CHECK-NEXT: [1, 1, 2, 64][0, 0, 2097152, 1]) {id = 7
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence @steps_are_words(%a: memref<4194304xbf16>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 2, 64][0, 0, 2097152, 1]) {id = 7 : i64, metadata = @in} : memref<4194304xbf16>
  }
}

// -----

// A trailing unit dimension hides whole words.
// CHECK-LABEL: @trailing_unit
// CHECK-NEXT: [4, 1, 1, 4096][0, 0, 0, 1]
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence @trailing_unit(%a: memref<8x512xbf16>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][4, 8, 512, 1][0, 512, 1, 1]) {id = 0 : i64, metadata = @in} : memref<8x512xbf16>
  }
}

// -----

// An odd channel of a mem tile has the ids 24 to 47, and a static descriptor has one of them.
// CHECK-LABEL: @mem_tile
// CHECK: offset = 0 len = 8 sizes = [4, 1, 1, 8] strides = [16, 0, 0, 1]) {bd_id = 24
// CHECK: offset = 0 len = 8 sizes = [4, 1, 1, 8] strides = [16, 0, 0, 1]) {bd_id = 46
aie.device(npu2) {
  %mem = aie.tile(0, 1)
  %buffer = aie.buffer(%mem) : memref<64xi32>
  aie.memtile_dma(%mem) {
    aie.dma_start(S2MM, 1, ^fill, ^end)
  ^fill:
    aie.dma_bd(%buffer : memref<64xi32> offset = 0 len = 64) {bd_id = 47 : i32}
    aie.next_bd ^end
  ^end:
    aie.end
  }
  aie.runtime_sequence @mem_tile() {
    %task = aiex.dma_configure_task(%mem, MM2S, 1) {
      aie.dma_bd(%buffer : memref<64xi32> offset = 0 len = 64 sizes = [4, 2, 8] strides = [16, 0, 1]) {bd_id = 24 : i32}
      aie.end
    }
    aiex.dma_start_task(%task)
  }
}

// -----

// A core tile's wrap is 255.
// CHECK: dimensionsToStream [<size = 2, stride = 1>, <size = 2, stride = 300>, <size = 150, stride = 2>]
aie.device(npu2) {
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  aie.objectfifo @f(%core dimensionsToStream [<size = 2, stride = 1>, <size = 300, stride = 2>], {%mem}, 2 : i32) : !aie.objectfifo<memref<600xi32>>
}

// -----

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.runtime_sequence(%a: memref<64xbf16>) {
    // expected-error@+1 {{an unbroken run of 1 element of 16 bits, which is 2 bytes, and a DMA moves whole words of 4 bytes}}
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 8, 8][0, 0, 1, 8]) {id = 0 : i64, metadata = @in} : memref<64xbf16>
  }
}
