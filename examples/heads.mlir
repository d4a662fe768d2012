// Grouped-query attention: each of two key heads is sent four times, once for each query head that shares it. That is a zero
// stride on an inner dimension, which no BD has.
module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<64x64xbf16>>
    aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<64x64xbf16>>
    aie.objectfifo.link [@in] -> [@out]([] [])

    aie.runtime_sequence(%keys: memref<64x2x64xbf16>, %repeated: memref<8x64x64xbf16>) {
      aiex.npu.dma_memcpy_nd(%repeated[0, 0, 0, 0][1, 1, 1, 32768][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<8x64x64xbf16>
      aiex.npu.dma_memcpy_nd(%keys[0, 0, 0, 0][2, 4, 64, 64][64, 0, 128, 1]) {id = 1 : i64, metadata = @in} : memref<64x2x64xbf16>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
}
