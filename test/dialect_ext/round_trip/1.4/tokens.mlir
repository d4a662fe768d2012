// The token ops of AIE1 designs. A memcpy has types that stand far from their operands.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt --split-input-file %s | %no_comments | diff -u %t -

module {
  aie.device(xcvc1902) {
    %near = aie.tile(6, 2)
    %far = aie.tile(8, 5)
    %from = aie.buffer(%near) : memref<40xi32>
    %to = aie.buffer(%far) : memref<56xi32>
    aiex.token(0) {sym_name = "turn"}
    aiex.memcpy @turn(1, 2) (%near : <%from, 4, 36>, %far : <%to, 20, 36>) : (memref<40xi32>, memref<56xi32>)
    %core = aie.core(%near) {
      aiex.useToken @turn(Release, 1)
      aie.end
    }
  }
}
