// The ops that map to the instruction stream. A push's operands are printed in another order than they are held in.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %tile = aie.tile(0, 2)
    %rtp = aie.buffer(%tile) {sym_name = "rtp"} : memref<4xi32>
    memref.global "private" constant @words : memref<2xi32> = dense<[10, 20]>
    aie.runtime_sequence() {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %five = arith.constant 5 : i32
      %address = arith.constant 126976 : i32
      %words = memref.get_global @words : memref<2xi32>
      aiex.npu.load_pdi {address = 4096 : ui64, id = 2 : i32, size = 64 : i32}
      aiex.npu.write32(%address, %five) {column = 0 : i32, row = 2 : i32} : i32, i32
      aiex.npu.maskwrite32(%address, %one, %five) : i32, i32, i32
      aiex.npu.blockwrite(%words) {address = 8 : ui32, buffer = @rtp} : memref<2xi32>
      aiex.npu.rtp_write(@rtp, 3, %five) : i32
      aiex.npu.assert_bd_field(%five) {max = 63 : i32} : i32
      aiex.npu.assert_bd_divisible(%five) {divisor = 5 : i32} : i32
      aiex.npu.writebd {bd_id = 5 : i32, buffer_length = 36 : i32, buffer_offset = 0 : i32, column = 0 : i32, d0_size = 0 : i32, d0_stride = 0 : i32, d0_zero_after = 0 : i32, d0_zero_before = 0 : i32, d1_size = 0 : i32, d1_stride = 0 : i32, d1_zero_after = 0 : i32, d1_zero_before = 0 : i32, d2_size = 0 : i32, d2_stride = 0 : i32, d2_zero_after = 0 : i32, d2_zero_before = 0 : i32, enable_packet = 0 : i32, iteration_current = 0 : i32, iteration_size = 0 : i32, iteration_stride = 0 : i32, lock_acq_enable = 0 : i32, lock_acq_id = 0 : i32, lock_acq_val = 0 : i32, lock_rel_id = 0 : i32, lock_rel_val = 0 : i32, next_bd = 0 : i32, out_of_order_id = 0 : i32, packet_id = 0 : i32, packet_type = 0 : i32, row = 0 : i32, use_next_bd = 0 : i32, valid_bd = 1 : i32}
      aiex.npu.address_patch(%zero : i32) {addr = 118948 : ui32, arg_idx = 1 : i32}
      aiex.npu.address_patch(%zero : i32) addr %address : i32 {addr = 0 : ui32, arg_idx = 1 : i32}
      aiex.npu.push_queue(0, 0, S2MM : 1) bd_id %five repeat %one {issue_token = true} : i32, i32
      aiex.npu.sync(%zero, %zero, %zero, %one, %one, %one) : i32, i32, i32, i32, i32, i32
      aiex.npu.preempt {level = 2 : ui8}
      aiex.npu.create_scratchpad {size = 16 : ui32}
      aiex.npu.update_from_scratchpad {address = 0 : ui32, buffer = @rtp, state_table_idx = 1 : ui8}
      aiex.npu.update_from_scratchpad<mul> {address = 4 : ui32, buffer = @rtp, func_arg = 3 : ui32, state_table_idx = 2 : ui8}
      aiex.control_packet {address = 2224128 : ui32, data = array<i32: 6, 7>, opcode = 0 : i32, stream_id = 1 : i32}
    }
  }
}
