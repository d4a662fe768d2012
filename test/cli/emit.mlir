// Firmware runs these words as they are, so each counts. They are those of mlir-aie 1.4's aiecc for @allocated.
// RUN: aiefold emit %s --sequence allocated --hex | xargs | FileCheck %s

// The header
// CHECK: {{^}}06040100 00000108 00000005 000000B4
// BD 5
// CHECK-SAME: 00000001 00000000 0201D0A0 00000030 00000030 00000000 00000000 01000000 C0300027 02000000 00000000 02000000
// Its address: argument 1, at byte 32
// CHECK-SAME: 00000081 00000030 00000000 00000000 00000000 00000000 0201D0A4 00000000 00000001 00000000 00000020 00000000
// The controller id, for the token's way back
// CHECK-SAME: 00000003 00000000 0201D208 00000000 00000F00 00001F00 0000001C
// The push, with a token
// CHECK-SAME: 00000000 00000000 0201D20C 00000000 80000005 00000018
// The wait
// CHECK-SAME: 00000080 00000010 00010000 01010100{{$}}

// A channel that aiecc has yet to choose cannot be guessed: the stream would not match the xclbin.
// RUN: not aiefold emit %s --sequence not_allocated -o %t.refused 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: not test -e %t.refused
// REFUSED: error: {{.*}}@fifo

aie.device(npu2) @lowered {
  %shim = aie.tile(1, 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 1)
  aie.runtime_sequence @allocated(%unused: memref<4xi32>, %b: memref<256xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 8][1, 1, 3, 16][0, 0, 40, 1]) {id = 5 : i64, metadata = @out} : memref<256xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}

aie.device(npu2) @as_written {
  %shim = aie.tile(1, 0)
  %core = aie.tile(1, 2)
  aie.objectfifo @fifo(%core, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.runtime_sequence @not_allocated(%b: memref<256xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 8][1, 1, 3, 16][0, 0, 40, 1]) {id = 5 : i64, metadata = @fifo} : memref<256xi32>
  }
}
