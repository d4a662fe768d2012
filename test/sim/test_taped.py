"""A tape gives what stepping with the data gives: the same bytes, calls and findings, launch by launch."""

import os
import re
import zlib
from functools import partial
from itertools import count

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from launches import test_next_launch as loops
from sim.fifo_text import fifo, memref, streaming
from sim.random_designs import random_spec, with_object_fifos
from sim.test_object_fifo_data import core
from sim.test_periods import KINDS

import aiefold
from aiefold.api.checking import sequences_of
from aiefold.errors import AiefoldError
from aiefold.model.buffer_uses import uses_of
from aiefold.runtime.inputs import as_passed, host_buffers
from aiefold.sim import dma_channel, periods, tile_array
from aiefold.sim.configurations import ConfiguredArray
from aiefold.sim.host import Host
from aiefold.sim.taped import cores
from aiefold.sim.taped.tape import Tape
from aiefold.sim.tile_array import TileArray

pytestmark = pytest.mark.filterwarnings("ignore::aiefold.errors.AiefoldWarning")

DESIGNS = int(os.environ.get("AIEFOLD_DESIGNS", 60))
LAUNCHES = 5
MOST_BYTES = 4 << 20


def with_kernels(text):
    """Each acquire is followed by a call on its first object."""
    types, numbers = {}, count()

    def call(match):
        line, name, view, type_ = match[0], match[1], match[2], match[3]
        kernel, at = types.setdefault(type_, f"stir{len(types)}"), next(numbers)
        access = f"%first{at} = aie.objectfifo.subview.access {name}[0] : {view} -> {type_}"
        return f"{line}\n{access}\nfunc.call @{kernel}(%first{at}) : ({type_}) -> ()"

    text = re.sub(r"(%\w+) = aie.objectfifo.acquire .*?: (!aie.objectfifosubview<(memref<\w+>)>)", call, text)
    declarations = "".join(f"func.func private @{kernel}({type_})\n" for type_, kernel in types.items())
    return text.replace("aie.runtime_sequence", declarations + "aie.runtime_sequence", 1)


def stir(calls, name, results, *arguments):
    """What it writes depends on every call so far, and on all that those saw."""
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    seen = [each.tobytes() if isinstance(each, np.ndarray) else repr(each).encode() for each in arguments]
    calls.append(zlib.crc32(b"".join([name.encode(), *seen]), calls[-1]))
    for each in arrays[-1:]:
        each.view(f"u{each.itemsize}" if each.itemsize in (2, 4, 8) else "u1")[...] += calls[-1] % 251
    return (0,) * results if results > 1 else 0


def launches(sequence):
    machines, calls, outcomes = [stage.lowered() for stage in sequence.stages], [0], []
    if any(each.findings or each.data_doubts for each in machines):
        return None
    buffers = host_buffers(as_passed(machines), uses_of(step for each in machines for step in each.steps))
    if sum(each.size_bytes for each in buffers) > MOST_BYTES:
        return None
    kernels = {
        machine.configuration: {
            name: partial(stir, calls, name, len(each.results)) for name, each in machine.kernels.items()
        }
        for machine in machines
    }
    device, rng = ConfiguredArray([machines], kernels), np.random.default_rng(0)
    memories = {each.number: np.zeros(each.size_bytes, np.uint8) for each in buffers}
    for launch in range(LAUNCHES):
        # Other data in the same buffers, and once other buffers.
        memories = {number: each.copy() if launch == 3 else each for number, each in memories.items()}
        for each in memories.values():
            each[:] = rng.integers(0, 100, each.size)
        findings = list(map(str, device.launch(machines, None, memories)))
        outcomes.append((findings, len(calls), calls[-1], [zlib.crc32(each) for each in memories.values()]))
        if any(": warning: " not in each.split("\n")[0] for each in findings):
            break
    return outcomes


def repeats_in(text, monkeypatch):
    """Holds the tape against stepping, and counts the stretches that it repeats."""
    repeats, repeat = [], Tape.repeat
    for sequence in sequences_of((text.encode(), "design"), None, None):
        with monkeypatch.context() as patch:
            patch.setattr(TileArray, "skips", False)
            stepped = launches(sequence)
        with monkeypatch.context() as patch:
            patch.setattr(periods, "_PAUSE", 1)
            patch.setattr(Tape, "repeat", lambda *each: repeats.append(repeat(*each)))
            assert launches(sequence) == stepped
    return len(repeats)


@pytest.mark.parametrize("kind", range(len(KINDS)))
def test_random_designs(kind, monkeypatch):
    seeds = range(DESIGNS // len(KINDS))
    assert sum(bool(repeats_in(with_kernels(KINDS[kind](seed)), monkeypatch)) for seed in seeds) >= len(seeds) // 4


@corpus.needed
def test_hardware_designs(monkeypatch):
    for row in list(corpus.hardware())[:: 1 if "AIEFOLD_DESIGNS" in os.environ else 61]:
        repeats_in(row["lowered"], monkeypatch)


def one_core(objects, sent=None):
    parts = [fifo("in", "shim", "%p", 4), fifo("out", "p", "%shim", 4)]
    program = core("p", "work", ("in", "Consume", 4), ("out", "Produce", 4))
    return streaming([*parts, program], {"in": 4 * (sent or objects)}, {"out": 4 * objects})


def test_a_kernel_that_raises_in_a_skipped_period_is_the_last_to_be_called():
    seen = []

    def work(source, target):
        seen.append(int(source[0]))
        target[...] = 1 // (4000 * 4 - seen[-1])

    with pytest.raises(AiefoldError, match="kernel work has raised ZeroDivisionError"):
        aiefold.load(one_core(5000), kernels={"work": work})(np.arange(20000, dtype=np.int32))
    assert seen == list(range(0, 16001, 4))


def test_launches_without_end_are_replayed_and_not_taken_for_idling(monkeypatch):
    monkeypatch.setattr(tile_array, "MAX_IDLE_ITERATIONS", 5000)
    runner = aiefold.load(one_core(6), kernels={"work": np.negative})
    for launch in range(30):
        if launch == 3:
            monkeypatch.delattr(Host, "_play")
        data = np.arange(24, dtype=np.int32) * launch
        assert runner(data).tolist() == (-data).tolist()


def test_what_stays_in_a_stream_is_not_the_next_launchs_input():
    """The sequence fetches less than it sends, so each launch starts with the rest of the one before."""
    runner = aiefold.load(one_core(2, sent=3), kernels={"work": np.negative})
    data = np.arange(36, dtype=np.int32).reshape(3, 12)
    assert np.concatenate([runner(each) for each in data[:2]]).tolist() == [-each for each in range(16)]


def test_a_loop_that_only_computes_for_ever_is_given_up(monkeypatch):
    monkeypatch.setattr(cores, "MAX_IDLE_ITERATIONS", 5000)
    call = f"func.call @work(%in_0, %out_0) : ({memref(4)}, {memref(4)}) -> ()"
    text = one_core(2).replace(call, f"scf.for %j = %c0 to %end step %c1 {{ {call} }}")
    with pytest.raises(AiefoldError, match="without moving any host data"):
        aiefold.load(text, kernels={"work": np.copyto})(np.arange(8, dtype=np.int32))


@pytest.mark.parametrize("skips", [False, True])
def test_a_flag_that_is_stored_and_loaded_by_two_names_decides_the_waits(skips, monkeypatch):
    monkeypatch.setattr(TileArray, "skips", skips)
    give, flag = loops.core_text(["out"], count(2)), memref(1)
    every_other = f"""%read = memref.get_global @flag : {flag}
        %written = memref.get_global @flag : {flag}
        %one = arith.constant 1 : i32
        %old = memref.load %read[%c0] : {flag}
        %new = arith.xori %old, %one : i32
        memref.store %new, %written[%c0] : {flag}
        %is_due = arith.cmpi eq, %old, %one : i32
        scf.if %is_due {{ {give} }}"""
    text = loops.design([(loops.FOREVER, ["in", "out"])], 20, 10).replace(give, every_other)
    text = text.replace("aie.core(", f'memref.global "private" @flag : {flag} = dense<0>\naie.core(')
    assert aiefold.load(text)(np.arange(20, dtype=np.int32)).tolist() == list(range(1, 20, 2))
    assert not aiefold.check(text).findings


def test_a_negative_count_that_is_widened_as_unsigned_meets_its_limit():
    give = loops.core_text(["out"], count(2))
    outside_a_gap = f"""%word = arith.index_cast %i0 : index to i32
        %end = arith.constant 4000 : i32
        %negative = arith.subi %word, %end : i32
        %wide = arith.extui %negative : i32 to i64
        %limit = arith.constant {2**32 - 2000} : i64
        %is_due = arith.cmpi ult, %wide, %limit : i64
        scf.if %is_due {{ {give} }}"""
    text = loops.design([(loops.FOREVER, ["in", "out"])], 5000, 3000).replace(give, outside_a_gap)
    assert aiefold.load(text)(np.arange(5000, dtype=np.int32)).tolist() == [*range(2000), *range(4000, 5000)]


def test_an_input_is_read_before_its_token_comes(monkeypatch):
    """Here the shim reads ahead of its stream in many designs, and some then write where it has read."""
    early, end_early = [], dma_channel.DmaChannel.end_early
    monkeypatch.setattr(dma_channel.DmaChannel, "end_early", lambda *each: early.append(end_early(*each)) or early[-1])
    for seed in range(DESIGNS // 2):
        repeats_in(with_kernels(with_object_fifos(random_spec(seed))), monkeypatch)
    assert any(early)
