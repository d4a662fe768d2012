// C = A x B for 128 x 128 matrices, in tiles of 64 x 64 on one core, with mlir-aie's kernel for bf16 by bfp16.
// B is [N][K/8] blocks. No DMA can reorder blocks of 9 bytes, so the host has put each tile in the kernel's order,
// within its own rectangle: that is order=in-place.
module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    %tile = aie.tile(0, 2)
    func.func private @zero_kernel_bf16(memref<64x64xbf16>) attributes {link_with = "mm_bfp_mixed.o"}
    func.func private @matmul_vectorized_different_datatypes(memref<64x64xbf16>, memref<64x8x!aiex.bfp<"v8bfp16ebs8">>, memref<64x64xbf16>) attributes {link_with = "mm_bfp_mixed.o"}

    aie.objectfifo @a_rows(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<64x64xbf16>>
    aie.objectfifo @a_tiled(%mem dimensionsToStream [<size = 8, stride = 512>, <size = 8, stride = 8>, <size = 8, stride = 64>, <size = 8, stride = 1>],
                            {%tile}, 2 : i32) : !aie.objectfifo<memref<64x64xbf16>>
    aie.objectfifo.link [@a_rows] -> [@a_tiled]([] [])

    aie.objectfifo @b_tiles(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<64x8x!aiex.bfp<"v8bfp16ebs8">>>

    aie.objectfifo @c_tiled(%tile, {%mem}, 2 : i32) : !aie.objectfifo<memref<64x64xbf16>>
    aie.objectfifo @c_rows(%mem dimensionsToStream [<size = 8, stride = 512>, <size = 8, stride = 8>, <size = 8, stride = 64>, <size = 8, stride = 1>],
                           {%shim}, 2 : i32) : !aie.objectfifo<memref<64x64xbf16>>
    aie.objectfifo.link [@c_tiled] -> [@c_rows]([] [])

    %core = aie.core(%tile) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %tiles = arith.constant 2 : index
      %forever = arith.constant 9223372036854775807 : index
      scf.for %output = %zero to %forever step %one {
        %sum = aie.objectfifo.acquire @c_tiled(Produce, 1) : memref<64x64xbf16>
        func.call @zero_kernel_bf16(%sum) : (memref<64x64xbf16>) -> ()
        scf.for %k = %zero to %tiles step %one {
          %left = aie.objectfifo.acquire @a_tiled(Consume, 1) : memref<64x64xbf16>
          %right = aie.objectfifo.acquire @b_tiles(Consume, 1) : memref<64x8x!aiex.bfp<"v8bfp16ebs8">>
          func.call @matmul_vectorized_different_datatypes(%left, %right, %sum) : (memref<64x64xbf16>, memref<64x8x!aiex.bfp<"v8bfp16ebs8">>, memref<64x64xbf16>) -> ()
          aie.objectfifo.release @a_tiled(Consume, 1)
          aie.objectfifo.release @b_tiles(Consume, 1)
        }
        aie.objectfifo.release @c_tiled(Produce, 1)
      }
      aie.end
    }

    aie.runtime_sequence(%a: memref<128x128xbf16>, %b: memref<128x16x!aiex.bfp<"v8bfp16ebs8">>, %c: memref<128x128xbf16>) {
      aiex.npu.dma_memcpy_nd(%c[0, 0, 0, 0][2, 2, 64, 64][8192, 64, 128, 1]) {id = 0 : i64, metadata = @c_rows} : memref<128x128xbf16>
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][2, 2, 64, 64][0, 64, 128, 1]) {id = 1 : i64, metadata = @a_rows} : memref<128x128xbf16>
      // Only a task can move blocks. Its four runs send B twice.
      %send_b = aiex.dma_configure_task_for @b_tiles {
        aie.dma_bd(%b : memref<128x16x!aiex.bfp<"v8bfp16ebs8">> offset = 0 len = 1024 sizes = [2, 2, 64, 8] strides = [1024, 8, 16, 1]) {bd_id = 2 : i32}
        aie.end
      } {repeat_count = 3 : i32}
      aiex.dma_start_task(%send_b)
      aiex.npu.dma_memcpy_nd(%a[0, 0, 64, 0][2, 2, 64, 64][0, 64, 128, 1]) {id = 3 : i64, metadata = @a_rows} : memref<128x128xbf16>
      aiex.npu.dma_wait {symbol = @c_rows}
      aiex.dma_free_task(%send_b)
    }
  }
}
