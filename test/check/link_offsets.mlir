// Offsets from the wrong tile size hang the last wait. The finding belongs at the link.
// RUN: not aiefold check %s 2>&1 | FileCheck %s
// RUN: sed 's/(.0, 8. /([0, 16] /' %s | aiefold check - 2>&1 | FileCheck %s --check-prefix=TWIN
// TWIN: {{^}}sound{{$}}

// Inputs that happen to suit the wrong offsets end, with each part's objects cut up.
// RUN: sed '/@left}/s/16]/8]/; /@right}/s/16]/24]/' %s | aiefold check - 2>&1 | FileCheck %s --check-prefix=ENDS
// ENDS: warning: these offsets cut @out {{.*}}; [0, 16] would suit them [link-offsets]

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @left(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @right(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<32xi32>>
  // CHECK: :[[# @LINE + 1]]:3: error: these offsets cut @out into 8, 24 elements, but the objects of @left, @right have 16, 16; with [0, 16] the run ends [link-offsets]
  aie.objectfifo.link [@left, @right] -> [@out]([0, 8] [])

  aie.runtime_sequence(%a: memref<32xi32>, %b: memref<32xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0 : i64, metadata = @left} : memref<32xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @right} : memref<32xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 2 : i64, metadata = @out} : memref<32xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
