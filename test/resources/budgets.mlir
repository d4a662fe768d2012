// Each limit of a tile, passed on one tile and just met on its twin in the next column.
// RUN: not aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) @channels {
  %shim = aie.tile(0, 0)
  %other = aie.tile(1, 0)
  %tile = aie.tile(0, 2)
  %twin = aie.tile(1, 2)
  aie.objectfifo @a(%shim, {%tile, %twin}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @b(%shim, {%tile, %twin}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  // CHECK: :[[# @LINE + 1]]:3: error: tile (0, 2) needs 3 S2MM channels, and has 2 [out-of-channels]
  aie.objectfifo @c(%other, {%tile}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  // CHECK: it fits if @c can do without a channel of this core
}

// Up to 1.4.3 a flow reserves no channel.
aie.device(npu2) @one_channel {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  %twin = aie.tile(1, 2)
  aie.flow(%shim, DMA : 1, %tile, DMA : 0)
  aie.flow(%shim, DMA : 1, %twin, DMA : 1)
  // CHECK: :[[# @LINE + 1]]:3: error: aiecc puts @a on (0, 2) S2MM 0, which a flow uses too [out-of-channels]
  aie.objectfifo @a(%shim, {%tile, %twin}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
}

aie.device(npu2) @bds {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %twin = aie.tile(1, 1)
  // CHECK: :[[# @LINE + 1]]:3: error: the even channels of tile (0, 1) need 25 BDs, and have 24 [out-of-bds]
  aie.objectfifo @a(%shim, {%mem, %twin}, [2 : i32, 25 : i32, 24 : i32]) : !aie.objectfifo<memref<4xi32>>
  // CHECK: it fits with depths [2, 24, 24] for @a
}

aie.device(npu2) @locks {
  %tile = aie.tile(0, 2)
  %twin = aie.tile(1, 2)
  // CHECK: :[[# @LINE + 1]]:3: error: this is lock 16 of tile (0, 2), which has 16 [out-of-locks]
  aie.lock(%tile, 16)
  aie.lock(%twin, 15)
}

// Objects spill to a neighbour, and buffers do not.
aie.device(npu2) @spilling {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(3, 1)
  %twin = aie.tile(6, 1)
  aie.buffer(%mem) : memref<75000xi32>
  // CHECK: :[[# @LINE + 1]]:3: error: tile (3, 1) needs 600,000 bytes, and has 524,288 [out-of-memory]
  aie.buffer(%mem) : memref<75000xi32>
  aie.objectfifo @a(%shim, {%twin}, 2 : i32) : !aie.objectfifo<memref<75000xi32>>
}

aie.device(npu2) @addresses {
  %tile = aie.tile(0, 2)
  %twin = aie.tile(1, 2)
  // CHECK: :[[# @LINE + 1]]:3: error: @low does not fit {{.*}} it starts at 0x200, and the stack ends at 0x400
  aie.buffer(%tile) {address = 512 : i32, sym_name = "low"} : memref<4xi32>
  // CHECK: it fits with no address or bank for @low
  aie.buffer(%twin) {address = 1024 : i32} : memref<4xi32>
  aie.core(%tile) { aie.end }
  aie.core(%twin) { aie.end }
}
// CHECK: faulty, 6 errors
