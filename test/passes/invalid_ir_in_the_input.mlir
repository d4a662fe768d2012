// A fault that the input had already is not the pass's: tests often leave out what their ops refer to.
// RUN: aiefold-opt --cse %s | FileCheck %s

// CHECK: aiex.npu.dma_wait {symbol = @elsewhere}
aie.device(npu2) {
  aie.runtime_sequence() {
    aiex.npu.dma_wait {symbol = @elsewhere}
  }
}
