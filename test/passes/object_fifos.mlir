// A fifo's dimensions mean different things in a link, with padding and on each kind of tile, and folding must know which.
// RUN: aiefold-opt --canonicalize %s | FileCheck %s --check-prefixes=CHECK,CANON
// RUN: aiefold-opt --aiefold-fold %s | FileCheck %s --check-prefixes=CHECK,FOLD

!line = !aie.objectfifo<memref<64xi32>>
!part = !aie.objectfifo<memref<32xi32>>

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %a = aie.tile(0, 2)
  %b = aie.tile(0, 3)
  %far = aie.tile(3, 5)
  %anywhere = aie.logical_tile<CoreTile>(?, ?)

  // The identity goes. It forced a DMA between neighbours, which via_DMA now does.
  // CHECK: @near(%a, {%b}, 2 : i32) {via_DMA = true} :
  // CHECK: @unplaced(%a, {%anywhere}, 2 : i32) {via_DMA = true} :
  // CHECK: @apart(%a, {%far}, 2 : i32) :
  aie.objectfifo @near(%a dimensionsToStream [<size = 8, stride = 8>, <size = 8, stride = 1>], {%b}, 2 : i32) : !line
  aie.objectfifo @unplaced(%a, {%anywhere dimensionsFromStream [<size = 64, stride = 1>]}, 2 : i32) : !line
  aie.objectfifo @apart(%a dimensionsToStream [<size = 64, stride = 1>], {%far}, 2 : i32) : !line

  // The identity over half an object is not the identity.
  // CHECK: @half(%a dimensionsToStream [<size = 32, stride = 1>], {%far}
  aie.objectfifo @half(%a dimensionsToStream [<size = 4, stride = 8>, <size = 8, stride = 1>], {%far}, 2 : i32) : !line

  // Each end has its own tile's fields: a wrap of 256 fits the mem tile, and not the core.
  // CHECK: @wraps(%mem dimensionsToStream [<size = 2, stride = 1>, <size = 256, stride = 2>],
  // CHECK-SAME: {%a dimensionsFromStream [<size = 2, stride = 512>, <size = 2, stride = 128>, <size = 128, stride = 1>]}
  aie.objectfifo @wraps(%mem dimensionsToStream [<size = 2, stride = 1>, <size = 1, stride = 9>, <size = 2, stride = 256>, <size = 128, stride = 2>],
                        {%a dimensionsFromStream [<size = 2, stride = 512>, <size = 2, stride = 128>, <size = 128, stride = 1>]},
                        2 : i32) : !aie.objectfifo<memref<512xi32>>

  // mlir-aie 1.3 and 1.4 refuse a size above 512, though the mem tile could hold it.
  // CHECK: @verifier(%mem dimensionsToStream [<size = 2, stride = 1>, <size = 2, stride = 600>, <size = 300, stride = 2>]
  aie.objectfifo @verifier(%mem dimensionsToStream [<size = 2, stride = 1>, <size = 2, stride = 600>, <size = 300, stride = 2>],
                           {%a}, 2 : i32) : !aie.objectfifo<memref<1200xi32>>

  // A block of floats is wider than a word, and its unit dimension is its run of words.
  // CHECK: @wide(%mem dimensionsToStream [<size = 2, stride = 1>, <size = 8, stride = 2>, <size = 1, stride = 1>]
  aie.objectfifo @wide(%mem dimensionsToStream [<size = 2, stride = 1>, <size = 8, stride = 2>, <size = 1, stride = 1>],
                       {%a}, 2 : i32) : !aie.objectfifo<memref<16xi64>>

  // In a join the dimensions apply to each segment: 32 elements are the identity there.
  // CHECK: @joined(%mem, {%shim}
  aie.objectfifo @left(%a, {%mem}, 2 : i32) : !part
  aie.objectfifo @right(%b, {%mem}, 2 : i32) : !part
  aie.objectfifo @joined(%mem dimensionsToStream [<size = 4, stride = 8>, <size = 8, stride = 1>], {%shim}, 2 : i32) : !line
  aie.objectfifo.link [@left, @right] -> [@joined]([0, 32] [])

  // So a transpose of the whole object on both sides does not cancel in a distribute.
  // CHECK: @spread(%far dimensionsToStream [<size = 8, stride = 1>, <size = 8, stride = 8>], {%mem dimensionsFromStream [<size = 8,
  aie.objectfifo @spread(%far dimensionsToStream [<size = 8, stride = 1>, <size = 8, stride = 8>],
                         {%mem dimensionsFromStream [<size = 8, stride = 1>, <size = 8, stride = 8>]}, 2 : i32) : !line
  aie.objectfifo @first(%mem, {%a}, 2 : i32) : !part
  aie.objectfifo @second(%mem, {%b}, 2 : i32) : !part
  aie.objectfifo.link [@spread] -> [@first, @second]([] [0, 32])

  // Padding goes with the producer's dimensions one by one. The consumer's are free.
  // CHECK: @padded(%mem dimensionsToStream [<size = 1, stride = 32>, <size = 32, stride = 1>], {%a}
  aie.objectfifo @padded(%mem dimensionsToStream [<size = 1, stride = 32>, <size = 32, stride = 1>],
                         {%a dimensionsFromStream [<size = 64, stride = 1>]}, 2 : i32)
      {padDimensions = #aie<bd_pad_layout_array[<const_pad_before = 0, const_pad_after = 1>, <const_pad_before = 0, const_pad_after = 0>]>} : !line

  // Transforms cancel only if every consumer undoes the producer's.
  // CANON: @undone(%a dimensionsToStream
  // FOLD: @undone(%a, {%b}, 2 : i32) {via_DMA = true}
  // CHECK: @one_of_two(%a dimensionsToStream [<size = 8, stride = 1>, <size = 8, stride = 8>], {%b dimensionsFromStream
  aie.objectfifo @undone(%a dimensionsToStream [<size = 8, stride = 1>, <size = 8, stride = 8>],
                         {%b dimensionsFromStream [<size = 8, stride = 1>, <size = 8, stride = 8>]}, 2 : i32) : !line
  aie.objectfifo @one_of_two(%a dimensionsToStream [<size = 8, stride = 1>, <size = 8, stride = 8>],
                             {%b dimensionsFromStream [<size = 8, stride = 1>, <size = 8, stride = 8>], %far}, 2 : i32) : !line

  // Equal on both sides, but it skips elements, and without it they would be copied.
  // CHECK: @gaps(%a dimensionsToStream
  aie.objectfifo @gaps(%a dimensionsToStream [<size = 8, stride = 4>, <size = 8, stride = 1>],
                       {%b dimensionsFromStream [<size = 8, stride = 4>, <size = 8, stride = 1>]}, 2 : i32) : !line

  // CHECK: @unknown(%a dimensionsToStream [<size = 64, stride = 1>], {%b}, 2 : i32) {swizzle = 1 : i32}
  aie.objectfifo @unknown(%a dimensionsToStream [<size = 64, stride = 1>], {%b}, 2 : i32) {swizzle = 1 : i32} : !line
}
