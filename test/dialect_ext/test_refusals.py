"""What mlir-aie refuses though the hardware could run it. Each change of a sound design is held against aie-opt too."""

import subprocess
from pathlib import Path

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import pytest

from aiefold import check

SOUND = (Path(__file__).parent / "Inputs/builds.mlir").read_text()
#: aiecc's, without what these designs do not need.
PIPELINE = """builtin.module(aie.device(aie-insert-trace-flows, aie-trace-to-config, aie-trace-pack-reg-writes,
    aie-inline-trace-config), canonicalize, aie.device(aie-objectFifo-stateful-transform, aie-assign-lock-ids,
    aie-assign-bd-ids, aie-assign-buffer-addresses, aie-create-pathfinder-flows, aie-substitute-shim-dma-allocations,
    canonicalize, aie-assign-runtime-sequence-bd-ids, aie-dma-tasks-to-npu, aie-dma-to-npu))"""
MORE, LAST, FREE = "// more", "// last", "aiex.dma_free_task(%send)"
SPARE = "%spare = aiex.dma_configure_task_for @in { aie.dma_bd(%a : memref<4224xi32> offset = 0 len = 64) aie.end }"
LOOP = "%j = arith.index_cast %i : index to i64\naiex.npu.dma_memcpy_nd(%b[0, 0, %j, 0]"
ON_MEM = "%m = aie.buffer(%mem) : memref<1024xi32>\naie.memtile_dma(%mem) { aie.dma_start(S2MM, 2, ^bd, ^end)\n^bd:"
STATIC = ON_MEM + " aie.dma_bd(%m : memref<1024xi32> offset = 0 len = 1024 {} aie.next_bd ^bd\n^end: aie.end }"
ONE_OP = """%m = aie.buffer(%tile) : memref<4xi32> %l = aie.lock(%tile) aie.mem(%tile) { %n = arith.constant 1 : i32
    %d = aie.dma(S2MM, 1) [{ aie.use_lock(%l, AcquireGreaterEqual, %n) aie.dma_bd(%m : memref<4xi32>)
    aie.use_lock(%l, Release, %n) }] aie.end }"""
#: What is replaced and by what, a part of the error, and the twin that still builds.
CHANGES = [
    ("xi32", "xi64", "not 64", "xf32"),
    ("aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0]", LOOP, "must be constants", None),
    ("[1, 1, 1, 4224][0, 0, 0, 1]", "[66, 1, 1, 64][0, 0, 0, 1]", "over 64", "[1, 1, 66, 64][0, 0, 64, 1]"),
    ("len = 4224", "len = 4224 sizes = [1, 1, 1, 1, 4224] strides = [0, 0, 0, 0, 1]", "5 dimensions", None),
    ("len = 4224)", "len = 4224) {iteration = #aie.bd_iteration<size = 1, stride = 4, current = 0>}", "iterates", None),
    ("<size = 1, stride = 64>", "<size = 1, stride = 128>", "a stride is 128", "<size = 1, stride = 8>"),
    ("<size = 1, stride = 64>", "<size = 1, stride = 0>", "a stride is 0", None),
    (MORE, STATIC.replace("{}", "sizes = [1024] strides = [1])"), "sizes up to 512", STATIC.replace("{}", ")")),
    ("%to[0]", "%to[1]", "object 1 of an acquire of 1", None),
    ("2 : i32) : !aie.objectfifo<memref<64xi32>> //", "2 : i32) : !aie.objectfifo<memref<8x8xi32>> //", "8x8", None),
    (MORE, "aie.buffer(%shim) : memref<4xi32>", "on a shim", "aie.buffer(%mem) : memref<4xi32>"),
    (MORE, "aie.runtime_sequence @sequence() {}", "another sequence", None),
    (MORE, 'aie.buffer(%mem) {sym_name = "in_cons_buff_0"} : memref<4xi32>', "rename one", None),
    (MORE, ONE_OP, "to an aie.dma", None),
    (MORE, "aie.flow(%mem, Trace : 1, %mem, DMA : 5)", "no input Trace 1", None),
    (LAST, "aie.device(npu2) @idle { %t = aie.tile(0, 2) aie.buffer(%t) : memref<65537xi8> }", "65,537 bytes", None),
    (FREE, f"{FREE} {FREE}", "already freed", None),
    # The second free of %send takes the id of %spare.
    (FREE, f"aiex.dma_await_task(%send) {SPARE} {FREE} aiex.dma_free_task(%spare)", "already freed", f"{FREE} {SPARE}"),
    ("INSTR_EVENT_0", "DMA_S2MM_0_START_TASK", "no event of this", "LOCK_STALL"),
    ("aie.trace.stop broadcast = 14", "", "one aie.trace.stop", None),
    ('aie.trace.event<"INSTR_EVENT_0">', 'aie.trace.event<"INSTR_EVENT_0">\n' * 9, "9 events", None),
    ("8192 : i32", "8192 : i32, egress_shim_col = 8 : i32", "column", "8192 : i32, egress_shim_col = 7 : i32"),
    ("channel = 0", "channel = 2", "no port DMA 2", "channel = 1"),
]


def builds(text):
    command = ["aie-opt", "--mlir-disable-threading", f"--pass-pipeline={PIPELINE}"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False).returncode == 0


@pytest.mark.parametrize(("old", "new", "message", "twin"), CHANGES)
def test_check_refuses_it(old, new, message, twin):
    assert message in " ".join(
        each.message for each in check(SOUND.replace(old, new)).findings if each.severity == "error"
    )
    assert check(SOUND.replace(old, twin or old)).outcome == "sound"


@pytest.mark.aie_opt
def test_mlir_aie_agrees():
    assert [new for old, new, *_ in CHANGES if builds(SOUND.replace(old, new))] == []
    assert all(map(builds, {SOUND.replace(old, twin or old) for old, *_, twin in CHANGES}))
