// In a link that cuts windows out of a stream, the outer dimension counts outputs, so no pass may fold it.
// RUN: aiefold-opt --split-input-file --canonicalize %s | FileCheck %s --check-prefixes=CHECK,FOLDED
// RUN: aiefold-opt --split-input-file --aiefold-fold --aiefold-legalize %s | FileCheck %s --check-prefixes=CHECK,FOLDED

// A mem tile cuts 4 windows of 3 rows out of a stream of 6 rows. The split into dimensions has meaning here, and must not
// be folded.
// CHECK: @out(%mem dimensionsToStream [<size = 4, stride = 8>, <size = 3, stride = 8>, <size = 8, stride = 1>], {%shim}
module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
    aie.objectfifo @out(%mem dimensionsToStream [<size = 4, stride = 8>, <size = 3, stride = 8>, <size = 8, stride = 1>], {%shim}, 2 : i32) : !aie.objectfifo<memref<24xi32>>
    aie.objectfifo.link [@in] -> [@out]([] [])
    aie.runtime_sequence(%a: memref<48xi32>, %c: memref<96xi32>) {
      %0 = aiex.dma_configure_task_for @in {
        aie.dma_bd(%a : memref<48xi32> offset = 0 len = 48)
        aie.end
      }
      aiex.dma_start_task(%0)
      %1 = aiex.dma_configure_task_for @out {
        aie.dma_bd(%c : memref<96xi32> offset = 0 len = 96)
        aie.end
      } {issue_token = true}
      aiex.dma_start_task(%1)
      aiex.dma_await_task(%1)
      aiex.dma_free_task(%0)
    }
  }
}

// -----

!row = !aie.objectfifo<memref<8xi32>>
!rows = !aie.objectfifo<memref<24xi32>>
!image = !aie.objectfifo<memref<96xi32>>

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)

  // The twin: the same dimensions stay inside one input object, so they are only an order of addresses.
  // FOLDED: @inside(%mem dimensionsToStream [<size = 4, stride = 8>, <size = 24, stride = 1>], {%core}
  aie.objectfifo @whole(%shim, {%mem}, 2 : i32) : !image
  aie.objectfifo @inside(%mem dimensionsToStream [<size = 4, stride = 8>, <size = 3, stride = 8>, <size = 8, stride = 1>], {%core}, 2 : i32) : !rows
  aie.objectfifo.link [@whole] -> [@inside]([] [])

  // Three rows gathered into one object are no windows either.
  // FOLDED: @gathered(%mem, {%core}
  aie.objectfifo @parts(%shim, {%mem}, 2 : i32) : !row
  aie.objectfifo @gathered(%mem dimensionsToStream [<size = 3, stride = 8>, <size = 8, stride = 1>], {%core}, 2 : i32) : !rows
  aie.objectfifo.link [@parts] -> [@gathered]([] [])

  // A single window keeps the dimension that counts it.
  // CHECK: @single(%mem dimensionsToStream [<size = 1, stride = 8>, <size = 8, stride = 1>, <size = 3, stride = 8>], {%core}
  aie.objectfifo @three(%shim, {%mem}, 2 : i32) : !row
  aie.objectfifo @single(%mem dimensionsToStream [<size = 1, stride = 8>, <size = 8, stride = 1>, <size = 3, stride = 8>], {%core}, 2 : i32) : !rows
  aie.objectfifo.link [@three] -> [@single]([] [])

  // Windows that do not overlap are one run of addresses. Both ends on the link's tile stay, and the core's end is free.
  // CHECK: @filled(%shim, {%mem dimensionsFromStream [<size = 3, stride = 8>, <size = 8, stride = 1>]}
  // CHECK: @abutting(%mem dimensionsToStream [<size = 2, stride = 24>, <size = 3, stride = 8>, <size = 8, stride = 1>],
  // FOLDED-SAME: {%core}
  aie.objectfifo @filled(%shim, {%mem dimensionsFromStream [<size = 3, stride = 8>, <size = 8, stride = 1>]}, 2 : i32) : !row
  aie.objectfifo @abutting(%mem dimensionsToStream [<size = 2, stride = 24>, <size = 3, stride = 8>, <size = 8, stride = 1>],
                           {%core dimensionsFromStream [<size = 24, stride = 1>]}, 2 : i32) : !rows
  aie.objectfifo.link [@filled] -> [@abutting]([] [])

  // Padding of the outer dimension adds zero rows to the stream.
  // CHECK: @bordered(%mem dimensionsToStream [<size = 4, stride = 8>, <size = 3, stride = 8>, <size = 8, stride = 1>], {%core}
  aie.objectfifo @bare(%shim, {%mem}, 2 : i32) : !row
  aie.objectfifo @bordered(%mem dimensionsToStream [<size = 4, stride = 8>, <size = 3, stride = 8>, <size = 8, stride = 1>], {%core}, 2 : i32)
      {padDimensions = #aie<bd_pad_layout_array[<const_pad_before = 1, const_pad_after = 1>, <const_pad_before = 0, const_pad_after = 0>, <const_pad_before = 0, const_pad_after = 0>]>} : !rows
  aie.objectfifo.link [@bare] -> [@bordered]([] [])

  // An unknown attribute on the link, or on its other fifo, may give the dimensions any meaning.
  // CHECK: @in_turn(%mem dimensionsToStream [<size = 3, stride = 8>, <size = 8, stride = 1>], {%core}
  // CHECK: @partner(%mem dimensionsToStream [<size = 3, stride = 8>, <size = 8, stride = 1>], {%core}
  aie.objectfifo @first(%shim, {%mem}, 2 : i32) : !rows
  aie.objectfifo @second(%core, {%mem}, 2 : i32) : !rows
  aie.objectfifo @in_turn(%mem dimensionsToStream [<size = 3, stride = 8>, <size = 8, stride = 1>], {%core}, 2 : i32) : !rows
  aie.objectfifo.link [@first, @second] -> [@in_turn]([] []) {mode = #aie.link_mode<time>}
  aie.objectfifo @strange(%shim, {%mem}, 2 : i32) {novel} : !rows
  aie.objectfifo @partner(%mem dimensionsToStream [<size = 3, stride = 8>, <size = 8, stride = 1>], {%core}, 2 : i32) : !rows
  aie.objectfifo.link [@strange] -> [@partner]([] [])
}
