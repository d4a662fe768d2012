// A hang stands at its cause, and gets a fix only if the changed design passes the whole check.
// RUN: aiefold check %s | FileCheck %s --check-prefix=TWIN
// RUN: sed '/^ *aie.objectfifo.release @out/d' %s | not aiefold check - 2>&1 | FileCheck %s --check-prefix=RELEASE
// RUN: sed 's/\[2, 2, 4\]/2 : i32/' %s | not aiefold check - 2>&1 | FileCheck %s --check-prefix=DEPTH
// RUN: sed 's/\[2, 2, 4\]/2 : i32/; s/<64xi32>/<3072xi32>/g; s/512/24576/g' %s | not aiefold check - 2>&1 | FileCheck %s --check-prefix=NO-ROOM
// RUN: sed 's/%%k = %%c0 to %%c4/%%k = %%c1 to %%c4/' %s | aiefold check - 2>&1 | FileCheck %s --check-prefix=LOOP
// RUN: sed 's/constant 4 : i32/constant 3 : i32/' %s | not aiefold check - 2>&1 | FileCheck %s --check-prefix=PARAMETER
// RUN: sed '/^ *aiex.set_lock/d; s/^ *aiex.npu.dma_wait.*/& aiex.set_lock(%%go, 1)/' %s | not aiefold check - 2>&1 | FileCheck %s --check-prefix=LATE

// TWIN: {{^}}sound{{$}}
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %gate = aie.tile(0, 2)
  %late = aie.tile(0, 4)
  %count = aie.buffer(%late) {sym_name = "count"} : memref<1xi32>
  %go = aie.lock(%late) {init = 0 : i32}
  // One consumer needs the other's result, which takes four objects. With large ones, four do not fit.
  // DEPTH: :[[# @LINE + 3]]:3: error: the consumer of @in on tile (0, 4) needs a depth of 4, and has 2 [deadlock]
  // DEPTH: :[[# @LINE + 2]]:3: note: fix: give @in depths [2, 2, 4]; the design is then sound
  // NO-ROOM: :[[# @LINE + 1]]:3: error: the consumer of @in on tile (0, 4) needs a depth of 4
  aie.objectfifo @in(%shim, {%gate, %late}, [2, 2, 4]) : !aie.objectfifo<memref<64xi32>>
  aie.objectfifo @sum(%gate, {%late}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%late, {%shim}, 2 : i32) : !aie.objectfifo<memref<64xi32>>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %forever = arith.constant 9223372036854775807 : index
  aie.core(%gate) {
    scf.for %turn = %c0 to %forever step %c1 {
      %sum = aie.objectfifo.acquire @sum(Produce, 1) : memref<16xi32>
      // LOOP: :[[# @LINE + 2]]:7: {{.*}}: this loop runs 3 times, and must run 4 times
      // LOOP: :[[# @LINE + 1]]:7: note: fix: give this loop the upper bound 5, not 4; the design is then sound
      scf.for %k = %c0 to %c4 step %c1 {
        %x = aie.objectfifo.acquire @in(Consume, 1) : memref<64xi32>
        aie.objectfifo.release @in(Consume, 1)
      }
      aie.objectfifo.release @sum(Produce, 1)
    }
    aie.end
  }
  aie.core(%late) {
    %one = arith.constant 1 : i32
    aie.use_lock(%go, AcquireGreaterEqual, %one)
    %word = memref.load %count[%c0] : memref<1xi32>
    %lines = arith.index_cast %word : i32 to index
    scf.for %turn = %c0 to %forever step %c1 {
      %sum = aie.objectfifo.acquire @sum(Consume, 1) : memref<16xi32>
      scf.for %line = %c0 to %lines step %c1 {
        %x = aie.objectfifo.acquire @in(Consume, 1) : memref<64xi32>
        // RELEASE: :[[# @LINE + 2]]:14: error: the core of tile (0, 4) acquires from @out, and never releases it
        // RELEASE: :[[# @LINE + 1]]:14: note: fix: release 1 object of @out after the last use of what this acquires
        %y = aie.objectfifo.acquire @out(Produce, 1) : memref<64xi32>
        memref.copy %x, %y : memref<64xi32> to memref<64xi32>
        aie.objectfifo.release @in(Consume, 1)
        aie.objectfifo.release @out(Produce, 1)
      }
      aie.objectfifo.release @sum(Consume, 1)
    }
    aie.end
  }
  aie.runtime_sequence(%a: memref<512xi32>, %b: memref<512xi32>) {
    %lines = arith.constant 4 : i32
    // PARAMETER: :[[# @LINE + 2]]:5: error: this parameter is 3, and must be 4
    // PARAMETER: :[[# @LINE + 1]]:5: note: fix: write 4 here, not 3; the design is then sound
    aiex.npu.rtp_write(@count, 0, %lines) : i32
    aiex.set_lock(%go, 1)
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 512][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : memref<512xi32>
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 512][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<512xi32>
    aiex.npu.dma_wait {symbol = @out}
    // NO-ROOM: note: that much does not fit: {{.*}}tile (0, 4)
    // NO-ROOM-NOT: fix:
    // LATE: error: this sets the lock %go, but only after a wait that needs it [deadlock]
  }
}
