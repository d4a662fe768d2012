// A sound design that mlir-aie 1.4 builds. test_refusals.py changes one thing in it at a time.
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %tile = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%tile dimensionsFromStream [<size = 1, stride = 64>, <size = 64, stride = 1>]}, 2 : i32)
    : !aie.objectfifo<memref<64xi32>>
  aie.objectfifo @out(%tile, {%shim}, 2 : i32) : !aie.objectfifo<memref<64xi32>> // results
  // more
  aie.core(%tile) {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %ever = arith.constant 9223372036854775807 : index
    scf.for %turn = %zero to %ever step %one {
      %from = aie.objectfifo.acquire @in(Consume, 1) : !aie.objectfifosubview<memref<64xi32>>
      %to = aie.objectfifo.acquire @out(Produce, 1) : !aie.objectfifosubview<memref<64xi32>>
      %result = aie.objectfifo.subview.access %to[0] : !aie.objectfifosubview<memref<64xi32>> -> memref<64xi32>
      aie.objectfifo.release @in(Consume, 1)
      aie.objectfifo.release @out(Produce, 1)
    }
    aie.end
  }
  aie.trace @events(%tile) {
    aie.trace.event<"INSTR_EVENT_0">
    aie.trace.port<0> port = DMA channel = 0 direction = S2MM
    aie.trace.start broadcast = 15
    aie.trace.stop broadcast = 14
  }
  aie.runtime_sequence(%a: memref<4224xi32>, %b: memref<4224xi32>) {
    aie.trace.host_config {buffer_size = 8192 : i32}
    aie.trace.start_config @events
    %send = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<4224xi32> offset = 0 len = 4224)
      aie.end
    } {issue_token = true}
    aiex.dma_start_task(%send)
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    scf.for %i = %zero to %one step %one {
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 4224][0, 0, 0, 1]) {id = 5 : i64, metadata = @out} : memref<4224xi32>
    }
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_wait {symbol = @in}
    aiex.dma_free_task(%send)
  }
}
// last
