// In 2025 the sequence was an aiex op, a memcpy began with coordinates, and an allocation named a column.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu1_1col) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    %core = aie.tile(0, 2)
    aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<24xi32>>
    aie.objectfifo @on(%mem, {%core}, 2 : i32) : !aie.objectfifo<memref<24xi32>>
    aie.objectfifo.link [@in] -> [@on]()
    aie.shim_dma_allocation @out(S2MM, 1, 0)
    aie.shim_dma_allocation @tagged(MM2S, 1, 0, <pkt_type = 0, pkt_id = 3>)
    aiex.runtime_sequence @drain(%host: memref<24xi32>) {
      aiex.npu.dma_memcpy_nd(0, 0, %host[0, 0, 0, 4][1, 1, 2, 6][0, 0, 12, 1]) {id = 2 : i64, metadata = @out} : memref<24xi32>
    }
  }
}
