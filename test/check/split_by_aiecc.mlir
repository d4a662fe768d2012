// aiecc splits some transfers that fit no BD or push. They are warnings, which name the first release that does.
// RUN: aiefold check %s 2>&1 | FileCheck %s

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @long_memcpy(%a: memref<8192xi32>, %b: memref<4096xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 4096][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<4096xi32>
    // CHECK: :[[# @LINE + 1]]:{{.*}} warning: {{.*}}size is 2048{{.*}}from 1.4 on{{.*}}[field-range]
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 2048, 2][0, 0, 4, 1]) {id = 0 : i64, metadata = @in} : memref<8192xi32>
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @long_task(%a: memref<8192xi32>, %b: memref<4096xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 4096][0, 0, 0, 1]) {id = 15 : i64, metadata = @out} : memref<4096xi32>
    %t = aiex.dma_configure_task_for @in {
      // CHECK: :[[# @LINE + 1]]:{{.*}} warning: {{.*}}size is 2048{{.*}}from 1.4.4 on{{.*}}[field-range]
      aie.dma_bd(%a : memref<8192xi32> offset = 0 len = 4096 sizes = [2048, 2] strides = [4, 1])
      aie.end
    }
    aiex.dma_start_task(%t)
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @long_repeat(%a: memref<16xi32>, %b: memref<4112xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 4112][0, 0, 0, 1]) {id = 15 : i64, metadata = @out} : memref<4112xi32>
    %t = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<16xi32> offset = 0 len = 16 sizes = [16] strides = [1])
      aie.end
    } {repeat_count = 256 : i32}
    // CHECK: :[[# @LINE + 1]]:{{.*}} warning: this runs 257 times{{.*}}from 1.4.4 on{{.*}}[field-range]
    aiex.dma_start_task(%t)
    aiex.npu.dma_wait {symbol = @out}
  }

  aie.runtime_sequence @twin(%a: memref<16xi32>, %b: memref<4096xi32>) {
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 4096][0, 0, 0, 1]) {id = 15 : i64, metadata = @out} : memref<4096xi32>
    %t = aiex.dma_configure_task_for @in {
      aie.dma_bd(%a : memref<16xi32> offset = 0 len = 16 sizes = [16] strides = [1])
      aie.end
    } {repeat_count = 255 : i32}
    aiex.dma_start_task(%t)
    aiex.npu.dma_wait {symbol = @out}
  }
}

// The twin adds no finding.
// CHECK: {{^}}risky, 3 warnings{{$}}
