// One core mixes two images of 480 lines of 640 pixels, with the kernel in blend.cc: 3/4 of one and 1/2 of the other.
module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %tile = aie.tile(0, 2)
    func.func private @blend(memref<640xui8>, memref<640xui8>, memref<640xui8>, i32, i32) attributes {link_with = "blend.o"}
    aie.objectfifo @a_lines(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<640xui8>>
    aie.objectfifo @b_lines(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<640xui8>>
    aie.objectfifo @mixed_lines(%tile, {%shim}, 2 : i32) : !aie.objectfifo<memref<640xui8>>

    %core = aie.core(%tile) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %forever = arith.constant 9223372036854775807 : index
      %weight_a = arith.constant 96 : i32
      %weight_b = arith.constant 64 : i32
      scf.for %line = %zero to %forever step %one {
        %first = aie.objectfifo.acquire @a_lines(Consume, 1) : memref<640xui8>
        %second = aie.objectfifo.acquire @b_lines(Consume, 1) : memref<640xui8>
        %out = aie.objectfifo.acquire @mixed_lines(Produce, 1) : memref<640xui8>
        func.call @blend(%first, %second, %out, %weight_a, %weight_b) : (memref<640xui8>, memref<640xui8>, memref<640xui8>, i32, i32) -> ()
        aie.objectfifo.release @a_lines(Consume, 1)
        aie.objectfifo.release @b_lines(Consume, 1)
        aie.objectfifo.release @mixed_lines(Produce, 1)
      }
      aie.end
    }

    aie.runtime_sequence(%a: memref<480x640xui8>, %b: memref<480x640xui8>, %mixed: memref<480x640xui8>) {
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 307200][0, 0, 0, 1]) {id = 0 : i64, metadata = @a_lines} : memref<480x640xui8>
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 307200][0, 0, 0, 1]) {id = 1 : i64, metadata = @b_lines} : memref<480x640xui8>
      aiex.npu.dma_memcpy_nd(%mixed[0, 0, 0, 0][1, 1, 1, 307200][0, 0, 0, 1]) {id = 2 : i64, metadata = @mixed_lines} : memref<480x640xui8>
      aiex.npu.dma_wait {symbol = @mixed_lines}
    }
  }
}
