// aiecc gives the link's BDs the lowest ids of the mem tile. The task keeps clear of them.
module {
  aie.device(npu2)  {
    %t00 = aie.tile(0, 0)
    %t02 = aie.tile(0, 2)
    %t03 = aie.tile(0, 3)
    %t10 = aie.tile(1, 0)
    %m = aie.tile(0, 1)
    %k = aie.buffer(%m) {sym_name = "k"} : memref<256xi32>
    aie.flow(%m, DMA : 4, %t10, DMA : 0)
    aie.shim_dma_allocation @o2(%t10, S2MM, 0)
    aie.objectfifo @in(%t00, {%m}, 2 : i32) : !aie.objectfifo<memref<256xi32>>
    aie.objectfifo @out(%m, {%t00}, 2 : i32) : !aie.objectfifo<memref<256xi32>>
    aie.objectfifo.link [@in] -> [@out]([] [])
    aie.runtime_sequence (%a: memref<1024xi32>, %c: memref<1024xi32>, %d: memref<1024xi32>) {
      %t = aiex.dma_configure_task(%m, MM2S, 4) {
        aie.dma_bd(%k : memref<256xi32> offset = 0 len = 256) {bd_id = 20 : i32}
        aie.end
      }
      aiex.dma_start_task(%t)
      aiex.npu.dma_memcpy_nd(%d[0, 0, 0, 0][1, 1, 1, 256][0, 0, 0, 1]) {id = 0 : i64, metadata = @o2} : memref<1024xi32>
      aiex.npu.dma_wait {symbol = @o2}
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 1024][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<1024xi32>
      aiex.npu.dma_memcpy_nd(%c[0, 0, 0, 0][1, 1, 1, 1024][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<1024xi32>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
}
