// Without a device's limits no pass can know what fits, so none may guess.
// RUN: aiefold-opt %s -o %t.plain
// RUN: aiefold-opt --verify-diagnostics --canonicalize --aiefold-fold --aiefold-legalize --aiefold-coalesce \
// RUN:   --aiefold-optimize --aiefold-pack-weights %s | diff %t.plain -
// RUN: FileCheck %s --check-prefix=KEPT < %t.plain
// KEPT: [1, 4, 2000, 4][0, 16001, 8, 1]

// The twin, on a known device, is legalized, and nothing is said to be left alone.
// RUN: sed 's/npu3/npu2/' %s | aiefold-opt --aiefold-legalize 2>&1 | FileCheck %s --check-prefix=TWIN
// TWIN-NOT: warning
// TWIN: [4, 2000, 1, 4][16001, 8, 0, 1]

// No pass knows this device. Optimizing must say that it left the design alone.
module {
  // expected-warning@+1 {{data movement alone: aiefold does not know the DMA limits of npu3}}
  aie.device(npu3) {
    %shim = aie.tile(0, 0)
    %tile = aie.tile(0, 2)
    aie.objectfifo @in(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<256xi32>>
    aie.objectfifo @out(%tile, {%shim}, 2 : i32) : !aie.objectfifo<memref<256xi32>>

    %core = aie.core(%tile) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %forever = arith.constant 9223372036854775807 : index
      scf.for %line = %zero to %forever step %one {
        %from = aie.objectfifo.acquire @in(Consume, 1) : memref<256xi32>
        %to = aie.objectfifo.acquire @out(Produce, 1) : memref<256xi32>
        memref.copy %from, %to : memref<256xi32> to memref<256xi32>
        aie.objectfifo.release @in(Consume, 1)
        aie.objectfifo.release @out(Produce, 1)
      }
      aie.end
    }

    aie.runtime_sequence(%source: memref<65536xi32>, %copy: memref<65536xi32>) {
      aiex.npu.dma_memcpy_nd(%source[0, 0, 0, 0][1, 4, 2000, 4][0, 16001, 8, 1]) {id = 0 : i64, metadata = @in} : memref<65536xi32>
      aiex.npu.dma_memcpy_nd(%copy[0, 0, 0, 0][1, 1, 1, 32000][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<65536xi32>
      aiex.npu.dma_wait {symbol = @out}
    }
  }
}
