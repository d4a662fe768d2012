// One core inverts a 1080p frame line by line. The design is written as people write it:
// in the shape of the data, and not in the shape of the DMA's fields.
module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    %core = aie.tile(0, 2)

    aie.objectfifo @lines(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<1920xi32>>
    // The mem tile sends each line in a tiled order, and the core's DMA puts it back as it was.
    aie.objectfifo @in(%mem dimensionsToStream [<size = 8, stride = 16>, <size = 15, stride = 128>, <size = 16, stride = 1>],
                       {%core dimensionsFromStream [<size = 8, stride = 16>, <size = 15, stride = 128>, <size = 16, stride = 1>]},
                       2 : i32) : !aie.objectfifo<memref<1920xi32>>
    aie.objectfifo.link [@lines] -> [@in]([] [])
    // These dimensions walk the line from its start to its end.
    aie.objectfifo @out(%core dimensionsToStream [<size = 15, stride = 128>, <size = 128, stride = 1>], {%shim}, 2 : i32)
        : !aie.objectfifo<memref<1920xi32>>

    %invert = aie.core(%core) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %height = arith.constant 1080 : index
      %width = arith.constant 1920 : index
      %ones = arith.constant -1 : i32
      scf.for %row = %zero to %height step %one {
        %from = aie.objectfifo.acquire @in(Consume, 1) : memref<1920xi32>
        %to = aie.objectfifo.acquire @out(Produce, 1) : memref<1920xi32>
        scf.for %x = %zero to %width step %one {
          %pixel = memref.load %from[%x] : memref<1920xi32>
          %inverted = arith.xori %pixel, %ones : i32
          memref.store %inverted, %to[%x] : memref<1920xi32>
        }
        aie.objectfifo.release @in(Consume, 1)
        aie.objectfifo.release @out(Produce, 1)
      }
      aie.end
    }

    aie.runtime_sequence(%frame: memref<1080x1920xi32>, %result: memref<1080x1920xi32>) {
      // 1920 words and 1080 rows both pass a wrap field's 1023, though the frame is one contiguous run.
      aiex.npu.dma_memcpy_nd(%frame[0, 0, 0, 0][1, 1, 1080, 1920][0, 0, 1920, 1]) {id = 0 : i64, metadata = @lines} : memref<1080x1920xi32>
      // Thirty runs of 36 lines, each starting where the one before ended.
      %drain = aiex.dma_configure_task_for @out {
        aie.dma_bd(%result : memref<1080x1920xi32> offset = 0 len = 69120 sizes = [30, 1, 36, 1920] strides = [69120, 0, 1920, 1])
        aie.end
      } {issue_token = true, repeat_count = 29 : i32}
      aiex.dma_start_task(%drain)
      aiex.dma_await_task(%drain)
    }
  }
}
