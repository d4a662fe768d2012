// What a core may do. MLIR would refuse its alloca, so that is held under another name, which must not show.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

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
