// In 1.3 an instruction's values are attributes, where 1.4 has operands under the same op names.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu1) {
    aie.runtime_sequence() {
      aie.trace.host_config buffer_size = 4096
      aie.trace.host_config buffer_size = 4096 arg_idx = 2 egress_shim_col = 1
      aiex.npu.write32 {address = 126976 : ui32, value = 4000000000 : ui32}
      aiex.npu.maskwrite32 {address = 126976 : ui32, column = 0 : i32, mask = 12 : ui32, row = 2 : i32, value = 4 : ui32}
      aiex.npu.rtp_write(@rtp, 3, -5)
      aiex.npu.address_patch {addr = 118948 : ui32, arg_idx = 1 : i32, arg_plus = 64 : i32}
      aiex.npu.push_queue(0, 0, S2MM : 1) {bd_id = 5 : i32, issue_token = true, repeat_count = 1 : i32}
      aiex.npu.sync {channel = 1 : i32, column = 0 : i32, column_num = 1 : i32, direction = 0 : i32, row = 0 : i32, row_num = 1 : i32}
    }
  }
}
