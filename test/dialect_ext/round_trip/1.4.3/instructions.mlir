// What 1.4.3 added to the instructions of the stream and of the microcontroller.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    aie.runtime_sequence(%arg0: i32, %arg1: i32) {
      aiex.npu.blockwrite_values(%arg0 : i32) values %arg1, %arg0 : i32, i32
    }
    aiex.cert.job(2) {
      aiex.cert.uc_dma_write_des(1, @upload)
      aiex.cert.wait_uc_dma(1)
      aiex.cert.mov(3, 4000000000)
      aiex.cert.add(3, 16)
      aiex.cert.read32(4, 8192)
      aiex.cert.read32_d(3, 5)
      aiex.cert.write32_d(3, 5) {address_is_reg, value_is_reg}
      aiex.cert.poll32(8192, 1)
      aiex.cert.maskpoll32(8192, 12, 4)
      aiex.cert.sleep(250)
      aiex.cert.save_timestamps(7)
      aiex.cert.save_register(8192, 8)
      aiex.cert.yield
    }
  }
}
