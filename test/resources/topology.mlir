// What cannot be built where it is, each beside a twin that can.
// RUN: not aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2_2col) @range {
  aie.tile(1, 5)
  // CHECK: :[[# @LINE + 1]]:3: error: npu2_2col has no tile (2, 5){{.*}}[no-such-tile]
  aie.tile(2, 5)
  // CHECK: npu2_3col has it
}

aie.device(npu2) @reach {
  %west = aie.tile(0, 2)
  %tile = aie.tile(1, 2)
  %east = aie.tile(2, 2)
  %near = aie.buffer(%west) : memref<i32>
  %far = aie.buffer(%east) : memref<i32>
  aie.core(%tile) {
    %x = memref.load %near[] : memref<i32>
    // CHECK: :[[# @LINE + 1]]:5: error: the core of tile (1, 2) cannot reach %far on tile (2, 2){{.*}}[out-of-reach]
    memref.store %x, %far[] : memref<i32>
    aie.end
  }
  aie.cascade_flow(%west, %tile)
  // CHECK: :[[# @LINE + 1]]:3: error: a cascade runs only {{.*}}[out-of-reach]
  aie.cascade_flow(%east, %tile)
}

aie.device(npu2) @stack {
  %tile = aie.tile(0, 2)
  %twin = aie.tile(1, 2)
  memref.global "private" @table : memref<16000xi32>
  aie.core(%tile) {
    // CHECK: :[[# @LINE + 1]]:5: warning: this core puts 1,216 bytes on a stack of 1,024{{.*}}[stack-overflow]
    memref.alloca() : memref<304xi32>
    // CHECK: it fits with stack_size = 2048
    memref.get_global @table : memref<16000xi32>
    aie.end
  }
  aie.core(%twin) {
    memref.alloca() : memref<304xi32>
    // CHECK: :[[# @LINE + 1]]:5: warning: this core's globals take 64,000 bytes, and its buffers leave 63,488
    memref.get_global @table : memref<16000xi32>
    aie.end
  } {stack_size = 2048 : i32}
}

aie.device(npu2) @order {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.core(%tile) {
    aie.objectfifo.acquire @in(Consume, 1) : !aie.objectfifosubview<memref<4xi32>>
    aie.end
  }
  // CHECK: :[[# @LINE + 1]]:11: error: this tile is declared after the core of tile (0, 2){{.*}}[tile-order]
  %late = aie.tile(1, 2)
  aie.lock(%late)
}

aie.device(npu2) @order_without_fifos {
  %tile = aie.tile(0, 2)
  aie.core(%tile) { aie.end }
  %late = aie.tile(1, 2)
  aie.lock(%late)
}

// Four streams go south between two switches.
aie.device(npu2_1col) @routes {
  %mem = aie.tile(0, 1)
  %a = aie.tile(0, 2)
  %b = aie.tile(0, 3)
  %c = aie.tile(0, 4)
  aie.flow(%a, DMA : 0, %mem, DMA : 0)
  aie.flow(%a, DMA : 1, %mem, DMA : 1)
  aie.flow(%b, DMA : 0, %mem, DMA : 2)
  aie.flow(%b, DMA : 1, %mem, DMA : 3)
  // CHECK: :[[# @LINE + 1]]:3: error: another flow ends on (0, 1) S2MM 3{{.*}}[unroutable]
  aie.flow(%c, DMA : 0, %mem, DMA : 3)
  aie.flow(%mem, DMA : 0, %a, Core : 0)
  // CHECK: :[[# @LINE + 1]]:3: error: tile (0, 3) has no stream port 1
  aie.flow(%mem, DMA : 1, %b, Core : 1)
  // CHECK: error: 5 streams must go south between rows 1 and 2, and the switches carry 4 [unroutable]
}

aie.device(npu2_1col) @placer {
  %a = aie.logical_tile<CoreTile>(?, ?)
  %b = aie.logical_tile<CoreTile>(?, ?)
  %c = aie.logical_tile<CoreTile>(?, ?)
  %d = aie.logical_tile<CoreTile>(?, ?)
  // CHECK: :[[# @LINE + 1]]:8: error: aiecc finds no place for %e: no core is left [unplaceable]
  %e = aie.logical_tile<CoreTile>(?, ?)
  // CHECK: it can be placed on npu2_2col
}

// On this device the placement is not known. It makes no difference to a lone tile of each kind.
aie.device(xcve2302) @unknown {
  // CHECK: :[[# @LINE + 1]]:8: remark: the verdict is for a placement in which @f goes by DMA [placement]
  %a = aie.logical_tile<CoreTile>(?, ?)
  %b = aie.logical_tile<CoreTile>(?, ?)
  aie.objectfifo @f(%a, {%b}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
}

aie.device(xcve2302) @alone {
  %a = aie.logical_tile<CoreTile>(?, ?)
  %b = aie.logical_tile<MemTile>(?, ?)
  aie.objectfifo @f(%a, {%b}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
}
// CHECK: faulty, 8 errors, 2 warnings, 1 remark
