// Transposes the 32 x 32 blocks of a 1024 x 1024 matrix, and leaves each block as it is. The shim does all of the tiling, so it
// reads and writes runs of only 64 bytes.
module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    %tile = aie.tile(0, 2)
    aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<32x32xbf16>>
    aie.objectfifo @block(%mem, {%tile}, 2 : i32) : !aie.objectfifo<memref<32x32xbf16>>
    aie.objectfifo.link [@in] -> [@block]([] [])
    aie.objectfifo @copy(%tile, {%mem}, 2 : i32) : !aie.objectfifo<memref<32x32xbf16>>
    aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<32x32xbf16>>
    aie.objectfifo.link [@copy] -> [@out]([] [])

    %core = aie.core(%tile) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %forever = arith.constant 9223372036854775807 : index
      scf.for %turn = %zero to %forever step %one {
        %from = aie.objectfifo.acquire @block(Consume, 1) : memref<32x32xbf16>
        %to = aie.objectfifo.acquire @copy(Produce, 1) : memref<32x32xbf16>
        memref.copy %from, %to : memref<32x32xbf16> to memref<32x32xbf16>
        aie.objectfifo.release @block(Consume, 1)
        aie.objectfifo.release @copy(Produce, 1)
      }
      aie.end
    }

    aie.runtime_sequence(%a: memref<1024x1024xbf16>, %b: memref<1024x1024xbf16>) {
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][32, 32, 32, 32][32, 32768, 1024, 1]) {id = 0 : i64, metadata = @out} : memref<1024x1024xbf16>
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][32, 32, 32, 32][32768, 32, 1024, 1]) {id = 1 : i64, metadata = @in} : memref<1024x1024xbf16>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
}
