// The ops of the column's microcontroller. Their numbers differ in width and sign, which only the generic form shows.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    memref.global "private" constant @words : memref<3xi32> = dense<[1, 2, 3]>
    aiex.cert.uc_dma_chain @upload {
      aiex.cert.uc_dma_bd @words, 8192, 3, false
    }
    aiex.cert.section @save {
      aiex.cert.page {
        aiex.cert.job(11) {
          aiex.cert.nop
        }
      }
    }
    aiex.cert.attach_to_group(1) {
      aiex.cert.job(12) {
        aiex.cert.load_pdi(3, @save)
        aiex.cert.write32(8192, 4000000000)
        aiex.cert.maskwrite32(8196, 240, 48)
        aiex.cert.apply_offset_57(@words, 1, 2)
        aiex.cert.uc_dma_write_des_sync(@upload)
        aiex.cert.wait_tcts(2, 6, 1)
        aiex.cert.local_barrier(3, 2)
        aiex.cert.remote_barrier(4, 6)
        aiex.cert.preempt(0, @save, @save)
      }
    }
  }
}
