// Cores, locks and DMAs keep their state, so a sequence that ends well may spoil the next launch.
// RUN: aiefold check %s --sequence stale 2>&1 | FileCheck %s --check-prefix STALE
// RUN: %status aiefold check %s --sequence stale --strict 2>&1 | FileCheck %s --check-prefixes STALE,STRICT
// RUN: aiefold check %s --sequence once --strict 2>&1 | FileCheck %s --check-prefix ONCE
// RUN: aiefold check %s --sequence twin 2>&1 | FileCheck %s --check-prefix TWIN

module {
  aie.device(npu2) @stale {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
    aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
    aie.objectfifo.link [@in] -> [@out]([] [])
    aie.runtime_sequence(%a: memref<32xi32>, %b: memref<16xi32>) {
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<32xi32>
      // STALE: :[[# @LINE + 1]]:{{.*}} warning: launch 2 gets stale data {{.*}}[next-launch]
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<16xi32>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
  // STALE: {{^}}risky, 1 warning{{$}}
  // STRICT: exit status 1

  // Many tests are written so.
  aie.device(npu2) @once {
    %shim = aie.tile(0, 0)
    %tile = aie.tile(0, 2)
    aie.objectfifo @out(%tile, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
    // ONCE: :[[# @LINE + 1]]:{{.*}} remark: {{.*}} ends, {{.*}} launch 2 fails {{.*}}[next-launch]
    aie.core(%tile) {
      %object = aie.objectfifo.acquire @out(Produce, 1) : memref<16xi32>
      aie.objectfifo.release @out(Produce, 1)
      aie.end
    }
    aie.runtime_sequence(%b: memref<16xi32>) {
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<16xi32>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
  // ONCE: {{^}}sound, 1 remark{{$}}

  aie.device(npu2) @twin {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
    aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
    aie.objectfifo.link [@in] -> [@out]([] [])
    aie.runtime_sequence(%a: memref<16xi32>, %b: memref<16xi32>) {
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<16xi32>
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<16xi32>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
  // TWIN: {{^}}sound{{$}}
}
