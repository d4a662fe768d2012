// C = A x B for 128 x 128 matrices, in tiles of 32 x 32 on one core, with mlir-aie's stock int16 kernel.
// On npu2 that kernel works on micro-tiles of 4 x 4 x 8, and the mem tile's DMAs put the data in that order.
module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    %tile = aie.tile(0, 2)
    func.func private @zero_i32(memref<32x32xi32>) attributes {link_with = "mm.o"}
    func.func private @matmul_i16_i32(memref<32x32xi16>, memref<32x32xi16>, memref<32x32xi32>) attributes {link_with = "mm.o"}

    aie.objectfifo @a_rows(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<32x32xi16>>
    aie.objectfifo @a_tiled(%mem dimensionsToStream [<size = 8, stride = 128>, <size = 8, stride = 4>, <size = 4, stride = 32>, <size = 4, stride = 1>],
                            {%tile}, 2 : i32) : !aie.objectfifo<memref<32x32xi16>>
    aie.objectfifo.link [@a_rows] -> [@a_tiled]([] [])

    aie.objectfifo @b_rows(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<32x32xi16>>
    aie.objectfifo @b_tiled(%mem dimensionsToStream [<size = 8, stride = 128>, <size = 4, stride = 8>, <size = 4, stride = 32>, <size = 8, stride = 1>],
                            {%tile}, 2 : i32) : !aie.objectfifo<memref<32x32xi16>>
    aie.objectfifo.link [@b_rows] -> [@b_tiled]([] [])

    aie.objectfifo @c_tiled(%tile, {%mem}, 2 : i32) : !aie.objectfifo<memref<32x32xi32>>
    aie.objectfifo @c_rows(%mem dimensionsToStream [<size = 8, stride = 128>, <size = 4, stride = 8>, <size = 4, stride = 32>, <size = 8, stride = 1>],
                           {%shim}, 2 : i32) : !aie.objectfifo<memref<32x32xi32>>
    aie.objectfifo.link [@c_tiled] -> [@c_rows]([] [])

    %core = aie.core(%tile) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %tiles = arith.constant 4 : index
      %forever = arith.constant 9223372036854775807 : index
      scf.for %output = %zero to %forever step %one {
        %sum = aie.objectfifo.acquire @c_tiled(Produce, 1) : memref<32x32xi32>
        func.call @zero_i32(%sum) : (memref<32x32xi32>) -> ()
        scf.for %k = %zero to %tiles step %one {
          %left = aie.objectfifo.acquire @a_tiled(Consume, 1) : memref<32x32xi16>
          %right = aie.objectfifo.acquire @b_tiled(Consume, 1) : memref<32x32xi16>
          func.call @matmul_i16_i32(%left, %right, %sum) : (memref<32x32xi16>, memref<32x32xi16>, memref<32x32xi32>) -> ()
          aie.objectfifo.release @a_tiled(Consume, 1)
          aie.objectfifo.release @b_tiled(Consume, 1)
        }
        aie.objectfifo.release @c_tiled(Produce, 1)
      }
      aie.end
    }

    aie.runtime_sequence(%a: memref<128x128xi16>, %b: memref<128x128xi16>, %c: memref<128x128xi32>) {
      aiex.npu.dma_memcpy_nd(%c[0, 0, 0, 0][4, 4, 32, 32][4096, 32, 128, 1]) {id = 0 : i64, metadata = @c_rows} : memref<128x128xi32>
      // Each row of tiles of A is sent four times, and meets every column of tiles of B.
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][4, 4, 32, 32][0, 32, 128, 1]) {id = 1 : i64, metadata = @a_rows} : memref<128x128xi16>
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][4, 4, 32, 32][32, 4096, 128, 1]) {id = 2 : i64, metadata = @b_rows} : memref<128x128xi16>
      aiex.npu.dma_memcpy_nd(%a[0, 0, 32, 0][4, 4, 32, 32][0, 32, 128, 1]) {id = 3 : i64, metadata = @a_rows} : memref<128x128xi16>
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][4, 4, 32, 32][32, 4096, 128, 1]) {id = 4 : i64, metadata = @b_rows} : memref<128x128xi16>
      aiex.npu.dma_memcpy_nd(%a[0, 0, 64, 0][4, 4, 32, 32][0, 32, 128, 1]) {id = 5 : i64, metadata = @a_rows} : memref<128x128xi16>
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][4, 4, 32, 32][32, 4096, 128, 1]) {id = 6 : i64, metadata = @b_rows} : memref<128x128xi16>
      aiex.npu.dma_memcpy_nd(%a[0, 0, 96, 0][4, 4, 32, 32][0, 32, 128, 1]) {id = 7 : i64, metadata = @a_rows} : memref<128x128xi16>
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][4, 4, 32, 32][32, 4096, 128, 1]) {id = 8 : i64, metadata = @b_rows} : memref<128x128xi16>
      aiex.npu.dma_wait {symbol = @c_rows}
    }
  }
}
