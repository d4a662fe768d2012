module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %tile = aie.tile(0, 2)
    aie.objectfifo @in(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
    aie.objectfifo @out(%tile, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
    %core = aie.core(%tile) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %forever = arith.constant 9223372036854775807 : index
      scf.for %line = %zero to %forever step %one {
        %from = aie.objectfifo.acquire @in(Consume, 1) : memref<16xi32>
        %to = aie.objectfifo.acquire @out(Produce, 1) : memref<16xi32>
        memref.copy %from, %to : memref<16xi32> to memref<16xi32>
        aie.objectfifo.release @in(Consume, 1)
        aie.objectfifo.release @out(Produce, 1)
      }
      aie.end
    }
    aie.runtime_sequence(%source: memref<64xi32>, %copy: memref<64xi32>) attributes {aiefold.packed = [{buffer = 0 : i64, fingerprint = "fc182fc3312fb2f9b4beab661445217e", order = [array<i64: 0, 8, 1, 8, 8>], shape = array<i64: 64>}]} {
      aiex.npu.dma_memcpy_nd(%source[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<64xi32>
      aiex.npu.dma_memcpy_nd(%copy[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<64xi32>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
}
