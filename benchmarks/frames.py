"""Designs whose core takes a 1080p frame through a scalar loop, one row at a time."""

from string import Template

ROWS, COLUMNS = 1080, 1920
#: The element type, and what a turn does with %v = x[%i].
LOOPS = {
    "add": ("i32", "%r = arith.addi %v, %k : $T\n memref.store %r, %y[%i] : $ROW"),
    "threshold": (
        "i8",
        "%t = arith.cmpi ugt, %v, %k : $T\n"
        "scf.if %t { memref.store %v, %y[%i] : $ROW } else { memref.store %k, %y[%i] : $ROW }",
    ),
    "scale in place": (
        "bf16",
        "%s = arith.mulf %v, %k : $T\n memref.store %s, %y[%i] : $ROW\n %w = memref.load %y[%i] : $ROW\n"
        "%r = arith.addf %w, %v : $T\n memref.store %r, %y[%i] : $ROW",
    ),
}
_DESIGN = """
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%tile}, 2 : i32) : !aie.objectfifo<$ROW>
  aie.objectfifo @out(%tile, {%shim}, 2 : i32) : !aie.objectfifo<$ROW>
  %core = aie.core(%tile) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %columns = arith.constant $COLUMNS : index
    %forever = arith.constant 9223372036854775807 : index
    %k = arith.constant $K : $T
    scf.for %row = %c0 to %forever step %c1 {
      %x = aie.objectfifo.acquire @in(Consume, 1) : $ROW
      %y = aie.objectfifo.acquire @out(Produce, 1) : $ROW
      scf.for %i = %c0 to %columns step %c1 {
        %v = memref.load %x[%i] : $ROW
        $TURN
      }
      aie.objectfifo.release @in(Consume, 1)
      aie.objectfifo.release @out(Produce, 1)
    }
    aie.end
  }
  aie.runtime_sequence(%a: $FRAME, %b: $FRAME) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, $SIZE][0, 0, 0, 1]) {id = 0 : i64, metadata = @in} : $FRAME
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, $SIZE][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : $FRAME
    aiex.npu.dma_wait {symbol = @out}
  }
}
"""


def frame_design(type_: str, turn: str) -> str:
    return Template(_DESIGN.replace("$TURN", turn)).substitute(
        T=type_,
        K="3.0" if "f" in type_ else "3",
        COLUMNS=COLUMNS,
        SIZE=ROWS * COLUMNS,
        ROW=f"memref<{COLUMNS}x{type_}>",
        FRAME=f"memref<{ROWS * COLUMNS}x{type_}>",
    )
