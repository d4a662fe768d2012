// Buffers and locks may be symbols and no values. No release is confirmed to have this.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %core = aie.tile(0, 2)
    aie.buffer @table(%core) {address = 1024 : i32} : memref<2xi32> = dense<[1, 2]>
    aie.external_buffer @host : memref<2xi32>
    aie.lock @ready(%core, 3) {init = 1 : i32}
    aie.objectfifo @in(%shim, {%core}, 2 : i32) : !aie.objectfifo<memref<2xi32>>
    aie.objectfifo.register_external_buffers @in(%shim, [@host])
    %body = aie.core(%core) {
      %one = arith.constant 1 : i32
      %data = aie.get_buffer @table : memref<2xi32>
      %lock = aie.get_lock @ready
      aie.use_lock(@ready, AcquireGreaterEqual, %one)
      aie.end
    }
    aie.runtime_sequence() {
      %two = arith.constant 2 : i32
      aiex.set_lock(@ready, %two)
    }
  }
}
