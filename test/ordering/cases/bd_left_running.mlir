// @feed leaves BD 0 running. @drain needs a second BD, and must not take that one.
module {
  aie.device(npu2) @main {
    aie.runtime_sequence @main(%a: memref<262144xi32>, %c: memref<262144xi32>) {
      aiex.configure @op {
        aiex.run @feed(%a, %c) : (memref<262144xi32>, memref<262144xi32>)
        aiex.run @drain(%a, %c) : (memref<262144xi32>, memref<262144xi32>)
      }
    }
  }
  aie.device(npu2) @op {
    %t00 = aie.tile(0, 0)
    %t02 = aie.tile(0, 2)
    %t03 = aie.tile(0, 3)
    aie.objectfifo @in(%t00, {%t02}, 2 : i32) : !aie.objectfifo<memref<256xi32>>
    aie.objectfifo @out(%t02, {%t00}, 2 : i32) : !aie.objectfifo<memref<256xi32>>
    %ct02 = aie.core(%t02) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %inf = arith.constant 9223372036854775807 : index
      scf.for %i = %c0 to %inf step %c1 {
        %in_s = aie.objectfifo.acquire @in(Consume, 1) : !aie.objectfifosubview<memref<256xi32>>
        %in = aie.objectfifo.subview.access %in_s[0] : !aie.objectfifosubview<memref<256xi32>> -> memref<256xi32>
        %out_s = aie.objectfifo.acquire @out(Produce, 1) : !aie.objectfifosubview<memref<256xi32>>
        %out = aie.objectfifo.subview.access %out_s[0] : !aie.objectfifosubview<memref<256xi32>> -> memref<256xi32>
        memref.copy %in, %out : memref<256xi32> to memref<256xi32>
        aie.objectfifo.release @in(Consume, 1)
        aie.objectfifo.release @out(Produce, 1)
      }
      aie.end
    }
    aie.runtime_sequence @feed(%a: memref<262144xi32>, %c: memref<262144xi32>) {
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 17152][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<262144xi32>
    }
    aie.runtime_sequence @drain(%a: memref<262144xi32>, %c: memref<262144xi32>) {
      aiex.npu.dma_memcpy_nd(%c[0, 0, 0, 0][67, 2, 2, 64][2048, 600, 130, 1]) {id = 1 : i64, metadata = @out} : memref<262144xi32>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
}
