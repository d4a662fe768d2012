// What the target release cannot say must be refused at its op, never dropped.
// RUN: aiefold-opt %s --syntax=1.3 --split-input-file --verify-diagnostics

aie.device(npu2) {
  aie.runtime_sequence(%a: memref<64xi32>, %n: i32) {
    %t = aiex.dma_configure_task_for @f {
      // expected-error@+1 {{mlir-aie 1.3 cannot say this aie.dma_bd: an offset, length, size, stride or id is only known at run time}}
      aie.dma_bd(%a : memref<64xi32> len = %n)
      aie.end
    }
  }
}

// -----

aie.device(npu2) {
  aie.runtime_sequence(%n: i32) {
    aiex.npu.write32(%n, %n) : i32, i32  // expected-error-re {{'{{address|value}}' is only known at run time}}
  }
}

// -----

aie.device(npu2) {
  aie.runtime_sequence(%n: i32) {
    aiex.npu.maskpoll(%n, %n, %n) : i32, i32, i32
    // expected-error@above {{it has no such op}}
  }
}

// -----

// 1.3 would ignore these attributes, and move other data.
aie.device(npu2) {
  aie.bd_chain @chain(%a: memref<64xi32>) {
    // expected-error@below {{it has no attribute 'iteration'}}
    aie.dma_bd(%a : memref<64xi32> len = 8) {iteration = #aie.bd_iteration<size = 2, stride = 8, current = 0>}
    aie.end
  }
}

// -----

aie.device(npu2) {
  aie.bd_chain @chain(%a: memref<64xi32>) {
    // expected-error@below {{does not know whether the attribute 'swizzle' means the same there}}
    aie.dma_bd(%a : memref<64xi32> len = 8) {swizzle = 1}
    aie.end
  }
}
