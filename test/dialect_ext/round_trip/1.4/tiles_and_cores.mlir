// Tiles and what lies in their memory. Each optional part is there once, and absent once.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) @placed {
    %core = aie.tile(1, 3) {allocation_scheme = "basic-sequential"}
    %plain = aie.buffer(%core) : memref<12xi16>
    %table = aie.buffer(%core) {address = 2048 : i32, mem_bank = 0 : i32, sym_name = "table"} : memref<2x2xi32> = dense<[[3, 1], [4, 1]]>
    %loose = aie.buffer(%core) {aligned = false} : memref<3x!aiex.bfp<"v8bfp16ebs8">>
    %ddr = aie.external_buffer {sym_name = "ddr"} : memref<96xf32>
    %any = aie.lock(%core)
    %fifth = aie.lock(%core, 5) {init = 2 : i32, sym_name = "fifth"}
  }
  aie.device(npu1_2col) {
    %anywhere = aie.logical_tile<CoreTile>(?, ?)
    %in_column = aie.logical_tile<MemTile>(1, ?)
    %fixed = aie.logical_tile<ShimNOCTile>(1, 0)
  }
}

// -----

// What a core may do. MLIR would refuse its alloca, so that is held under another name, which must not show.
module {
  aie.device(npu2) {
    %tile = aie.tile(2, 4)
    %lock = aie.lock(%tile, 1)
    %core = aie.core(%tile) {
      %one = arith.constant 1 : i32
      %scratch = memref.alloca() {alignment = 32 : i64} : memref<8xi32>
      aie.use_lock(%lock, AcquireGreaterEqual, %one)
      aie.event(0)
      %word = aie.get_stream(%one : i32) : i32
      aie.debug(%word : i32)
      aie.put_stream(%one : i32, %word : i32)
      %sum = aie.get_cascade() : vector<16xi32>
      aie.put_cascade(%sum : vector<16xi32>)
      aie.use_lock(%lock, Release, %one, NonBlocking)
      aie.end
    } {link_with = "sum.o", stack_size = 2048 : i32}
  }
}
