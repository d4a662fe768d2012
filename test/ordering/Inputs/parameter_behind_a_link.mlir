// The second core reads the parameter at its first object. Only back-pressure puts that before the second write.
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %p = aie.tile(0, 2)
  %q = aie.tile(0, 3)
  %rtp = aie.buffer(%q) {sym_name = "rtp"} : memref<4xi32> = dense<0>
  aie.objectfifo @in(%shim, {%p}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @ack(%p, {%shim}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @up(%p, {%mem}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @down(%mem, {%q}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @out(%q, {%shim}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo.link [@up] -> [@down]([] [])
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c63 = arith.constant 63 : index
  %ever = arith.constant 4294967295 : index
  aie.core(%p) {
    scf.for %i = %c0 to %ever step %c1 {
      %ins = aie.objectfifo.acquire @in(Consume, 1) : !aie.objectfifosubview<memref<4xi32>>
      %in = aie.objectfifo.subview.access %ins[0] : !aie.objectfifosubview<memref<4xi32>> -> memref<4xi32>
      %ups = aie.objectfifo.acquire @up(Produce, 1) : !aie.objectfifosubview<memref<4xi32>>
      %up = aie.objectfifo.subview.access %ups[0] : !aie.objectfifosubview<memref<4xi32>> -> memref<4xi32>
      %acks = aie.objectfifo.acquire @ack(Produce, 1) : !aie.objectfifosubview<memref<4xi32>>
      %ack = aie.objectfifo.subview.access %acks[0] : !aie.objectfifosubview<memref<4xi32>> -> memref<4xi32>
      memref.copy %in, %up : memref<4xi32> to memref<4xi32>
      memref.copy %in, %ack : memref<4xi32> to memref<4xi32>
      aie.objectfifo.release @in(Consume, 1)
      aie.objectfifo.release @up(Produce, 1)
      aie.objectfifo.release @ack(Produce, 1)
    }
    aie.end
  }
  aie.core(%q) {
    scf.for %i = %c0 to %ever step %c1 {
      %downs = aie.objectfifo.acquire @down(Consume, 1) : !aie.objectfifosubview<memref<4xi32>>
      %down = aie.objectfifo.subview.access %downs[0] : !aie.objectfifosubview<memref<4xi32>> -> memref<4xi32>
      %outs = aie.objectfifo.acquire @out(Produce, 1) : !aie.objectfifosubview<memref<4xi32>>
      %out = aie.objectfifo.subview.access %outs[0] : !aie.objectfifosubview<memref<4xi32>> -> memref<4xi32>
      memref.copy %rtp, %out : memref<4xi32> to memref<4xi32>
      aie.objectfifo.release @down(Consume, 1)
      scf.for %j = %c0 to %c63 step %c1 {
        %skipped = aie.objectfifo.acquire @down(Consume, 1) : !aie.objectfifosubview<memref<4xi32>>
        aie.objectfifo.release @down(Consume, 1)
      }
      aie.objectfifo.release @out(Produce, 1)
    }
    aie.end
  }
  aie.runtime_sequence(%in: memref<256xi32>, %ack: memref<256xi32>, %out: memref<4xi32>) {
    aiex.npu.rtp_write(@rtp, 0, 1)
    aiex.npu.dma_memcpy_nd(%in[0, 0, 0, 0][1, 1, 1, 160][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%ack[0, 0, 0, 0][1, 1, 1, 160][0, 0, 0, 1]) {id = 1 : i64, metadata = @ack} : memref<256xi32>
    aiex.npu.dma_wait {symbol = @ack}
    aiex.npu.rtp_write(@rtp, 0, 2)
    aiex.npu.dma_memcpy_nd(%in[0, 0, 0, 160][1, 1, 1, 96][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%ack[0, 0, 0, 160][1, 1, 1, 96][0, 0, 0, 1]) {id = 1 : i64, metadata = @ack} : memref<256xi32>
    aiex.npu.dma_memcpy_nd(%out[0, 0, 0, 0][1, 1, 1, 4][0, 0, 0, 1]) {id = 2 : i64, metadata = @out} : memref<4xi32>
    aiex.npu.dma_wait {symbol = @ack}
    aiex.npu.dma_wait {symbol = @out}
  }
}
