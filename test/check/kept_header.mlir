// A flow that keeps the header delivers one word more than each BD sends, and the receiver must have room for it.
// RUN: aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %other = aie.tile(1, 0)
  aie.packet_flow(2) {
    aie.packet_source<%shim, DMA : 0>
    aie.packet_dest<%other, DMA : 0>
  } {keep_pkt_header = true}
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.shim_dma_allocation @out(%other, S2MM, 0)

  aie.runtime_sequence @room_for_the_data(%a: memref<64xi32>, %b: memref<64xi32>) {
    // CHECK: :[[# @LINE + 1]]:{{.*}} warning: this takes 256 bytes{{.*}}[kept-header]
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<64xi32>
    // CHECK: :[[# @LINE + 1]]:{{.*}} note: this sends 256 bytes, and a header
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1], packet = <pkt_id = 2, pkt_type = 0>) {id = 0 : i64, metadata = @in} : memref<64xi32>
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @twin(%a: memref<64xi32>, %b: memref<65xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 65][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<65xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1], packet = <pkt_id = 2, pkt_type = 0>) {id = 0 : i64, metadata = @in} : memref<64xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}

// The twin adds no finding. The last word of the first sequence is left over, which is a warning too.
// CHECK: {{^}}risky, 2 warnings{{$}}
