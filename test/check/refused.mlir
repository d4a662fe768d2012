// The hardware could do this, but mlir-aie up to 1.4.3 holds a static BD to fewer elements. The text suits later ones too.
// RUN: aiefold check %s 2>&1 | FileCheck %s
// RUN: sed 's/<size = 1024, stride = 1>/<size = 2, stride = 512>, <size = 512, stride = 1>/' %s | aiefold check - 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TWIN
// TWIN: {{^}}sound{{$}}

aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<1024xi16>>
  // CHECK: :[[# @LINE + 1]]:3: warning: mlir-aie {{.*}}1.4{{.*}} will not build this: {{.*}}size 1024{{.*}}[refused]
  aie.objectfifo @out(%mem dimensionsToStream [<size = 1024, stride = 1>], {%shim}, 2 : i32) : !aie.objectfifo<memref<1024xi16>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence(%a: memref<1024xi16>, %b: memref<1024xi16>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 1024][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<1024xi16>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 1024][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<1024xi16>
    aiex.npu.dma_wait {symbol = @out}
  }
}
// CHECK: risky, 1 warning
