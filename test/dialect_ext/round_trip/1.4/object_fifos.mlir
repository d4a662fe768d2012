// Each part of an ObjectFifo's long format, and the subview through which 1.4 reaches its objects.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    %low = aie.tile(0, 2)
    %high = aie.tile(0, 3)
    aie.objectfifo @whole(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<24xi32>>
    aie.objectfifo @head(%mem dimensionsToStream [<size = 4, stride = 1>, <size = 3, stride = 4>], {%low}, 2 : i32) : !aie.objectfifo<memref<12xi32>>
    aie.objectfifo @tail(%mem, {%low, %high dimensionsFromStream [<size = 2, stride = 1>, <size = 6, stride = 2>]}, [2 : i32, 3 : i32, 4 : i32]) : !aie.objectfifo<memref<12xi32>>
    aie.objectfifo.link [@whole] -> [@head, @tail]([] [0, 12])
    aie.objectfifo @pieces(%mem, {%high}, 2 : i32) : !aie.objectfifo<memref<12xi32>> -> !aie.objectfifo<memref<4xi32>>
    aie.objectfifo @preset(%low, {%high}, 1 : i32) : !aie.objectfifo<memref<2xi32>> = [dense<[7, 9]> : memref<2xi32>]
    aie.objectfifo.allocate @preset(%high)
    %ddr = aie.external_buffer : memref<24xi32>
    aie.objectfifo.register_external_buffers @whole(%shim, {%ddr}) : (memref<24xi32>)
    %full = aie.lock(%low, 3)
    aie.objectfifo_rearm_binding @rearm channels(%low : index) locks(%full : index) {channel_dirs = array<i32: 0>, channel_indices = array<i32: 1>, lock_inits = array<i32: 2>}
    %core = aie.core(%low) {
      %view = aie.objectfifo.acquire @head(Consume, 2) : !aie.objectfifosubview<memref<12xi32>>
      %newer = aie.objectfifo.subview.access %view[1] : !aie.objectfifosubview<memref<12xi32>> -> memref<12xi32>
      aie.objectfifo.release @head(Consume, 1)
      aie.end
    }
  }
}
