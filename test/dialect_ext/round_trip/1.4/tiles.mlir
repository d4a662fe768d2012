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
