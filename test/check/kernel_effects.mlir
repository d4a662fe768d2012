// A kernel may use its core's cascade. That leaves a doubt where a wait needs one end to run before the other can.
// RUN: not aiefold check %s --sequence apart 2>&1 | FileCheck %s --check-prefixes=CHECK,APART
// RUN: aiefold check %s --sequence twin 2>&1 | FileCheck %s --check-prefixes=CHECK,TWIN

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %upper = aie.tile(0, 3)
  %lower = aie.tile(0, 2)
  aie.cascade_flow(%upper, %lower)
  func.func private @put(memref<16xi32>)
  func.func private @get(memref<16xi32>)
  aie.objectfifo @first(%upper, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @in(%shim, {%lower}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @go(%shim, {%upper}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.core(%upper) {
    cf.br ^turn
  ^turn:
    %x = aie.objectfifo.acquire @go(Consume, 1) : memref<16xi32>
    %y = aie.objectfifo.acquire @first(Produce, 1) : memref<16xi32>
    // CHECK-DAG: :[[# @LINE + 1]]:{{.*}} remark: the kernel put may use its core's cascade{{.*}}[kernel-effects]
    func.call @put(%y) : (memref<16xi32>) -> ()
    aie.objectfifo.release @go(Consume, 1)
    aie.objectfifo.release @first(Produce, 1)
    cf.br ^turn
  }
  aie.core(%lower) {
    cf.br ^turn
  ^turn:
    %x = aie.objectfifo.acquire @in(Consume, 1) : memref<16xi32>
    func.call @get(%x) : (memref<16xi32>) -> ()
    aie.objectfifo.release @in(Consume, 1)
    cf.br ^turn
  }

  aie.runtime_sequence @apart(%a: memref<128xi32>, %b: memref<128xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 0 : i64, metadata = @go} : memref<128xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 1 : i64, metadata = @first} : memref<128xi32>
    // APART-DAG: :[[# @LINE + 1]]:{{.*}} undecided: this wait never ends if put and get use the cascade
    aiex.npu.dma_wait {symbol = @first}
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 2 : i64, metadata = @in} : memref<128xi32>
  }

  aie.runtime_sequence @twin(%a: memref<128xi32>, %b: memref<128xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 0 : i64, metadata = @go} : memref<128xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 1 : i64, metadata = @first} : memref<128xi32>
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 2 : i64, metadata = @in} : memref<128xi32>
    aiex.npu.dma_wait {symbol = @first}
  }
}

// TWIN: {{^}}sound, 2 remarks{{$}}
