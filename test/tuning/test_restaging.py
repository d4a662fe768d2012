import os
import random
from contextlib import contextmanager

import aie_opt
import numpy as np
import pytest
from tuning.copy_designs import CopyDesign, Walk

from aiefold import check, load, run_pipeline
from aiefold.dialect_ext.printer import print_design
from aiefold.dialect_ext.reader import read_design
from aiefold.lower.tuning.restaging import restagings
from aiefold.model.sequence import task_pushes
from aiefold.passes.rescheduling.budgets import sequences_in
from aiefold.passes.rescheduling.version import SequenceVersion
from aiefold.passes.tuning.restage import restage
from aiefold.sim.ordering.tracer import trace_of
from aiefold.sim.tile_array import TileArray

SEEDS = range(int(os.environ.get("AIEFOLD_DESIGNS", "30")))
#: 8 x 64 in tiles of 8 x 8, three times over; and as much in one run.
TILES_THRICE, IN_A_ROW = Walk([3, 8, 8, 8], [0, 8, 64, 1]), Walk([1, 1, 1, 1536], [0, 0, 0, 1])
TILES, SHORT_ROW = Walk([1, 8, 8, 8], [0, 8, 64, 1]), Walk([1, 1, 1, 512], [0, 0, 0, 1])


@contextmanager
def opened(text):
    design = read_design(text, "design.mlir")
    with design.context, design.module.location:
        [(device, op)] = sequences_in(design.module, design)
        yield SequenceVersion(design, device, op)


def offered(design):
    with opened(design.text()) as version:
        return restagings(version.program)


def restaged(text, choose):
    with opened(text) as version:
        chosen = [choose(each) for each in restagings(version.program).values()]
        program = restage(version, chosen).program
        for each in chosen:
            tasks = [task for push, task in task_pushes(program.events) if str(push.channel) == each.fifos[0].name]
            assert sum(task.length_bytes for task in tasks) == each.host_bytes
            for fifo in each.fifos:
                assert [end[1:] for end in program.device.fifos[fifo.name].ends] == [end[1:] for end in fifo.ends]
        return print_design(version.design)


def two_launches(text):
    runner, generator = load(text), np.random.default_rng(0)
    source = runner.buffers[0].type
    return [runner(generator.integers(-128, 128, source.shape).astype(source.dtype)).tobytes() for _ in range(2)]


def random_design(seed):
    pick = random.Random(seed).choice
    rows, columns, across, parts = pick([4, 6, 8]), pick([8, 16]), pick([2, 3, 4, 6]), pick([0, 1, 1, 2, 3])
    tall, width, times = rows * max(1, parts), columns * across + pick([0, 8]), pick([1, 2, 3, 4])
    strip, step = tall * width, pick([0, 0, 1])

    def dims():
        tiled = [(rows // 2, 2 * columns), (columns // 4, 4), (2, columns), (4, 1)]
        return pick([(), tiled, [(columns // 4, 4), (rows, columns), (4, 1)]])

    reads, sizes = [pick([0, strip]), columns, width, 1], [times, across, tall, columns]
    writes = pick([[strip, columns, width, 1], [columns, tall * times * columns, times * columns, 1]])
    rounds = [
        (Walk(sizes, reads, turn * step * strip), Walk(sizes, writes, turn * times * strip))
        for turn in range(pick([1, 2, 6]))
    ]
    flags = {name: pick([False, True]) for name in ("uses_tasks", "awaits_reads", "is_logical")}
    return CopyDesign(rounds, rows * columns, parts, [dims() for _ in range(4)], pick(["i8", "i16", "i32"]), **flags)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_restaged_design_is_sound_and_gives_the_same(seed):
    text = random_design(seed).text()
    new = restaged(text, random.Random(seed).choice)
    messages = [each.message for each in check(new).findings]
    if any(" BDs, and ha" in each for each in messages):
        pytest.skip("the tile has no room for both choices, which the search would see")
    # Some leave a margin of their output unwritten.
    assert [each for each in messages if "never written" not in each] == []
    assert two_launches(new) == two_launches(text)
    assert new.count("aie.objectfifo.acquire") == text.count("aie.objectfifo.acquire")


@pytest.mark.aie_opt
@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_mlir_aie_lowers_it(seed):
    new = restaged(random_design(seed).text(), random.Random(seed).choice)
    lowered = aie_opt.lower(run_pipeline(new, "", syntax=aie_opt.release()))
    assert lowered.returncode == 0, lowered.stderr


def test_a_strip_that_is_sent_thrice_is_read_once_and_in_one_run():
    best = min(offered(CopyDesign([(TILES_THRICE, IN_A_ROW)], 64))["@in"], key=lambda each: each.host_bytes)
    assert (best.object_bytes, best.depth, best.repeat, best.memory_bytes) == (1024, 2, 3, 2048)
    assert (best.old_host_bytes, best.host_bytes, best.old_run_bytes, best.run_bytes) == (3072, 1024, 16, 1024)
    assert "cons(dims_from_stream=[(8, 8), (8, 64), (8, 1)]).forward(" in best.iron[1]
    assert "repeat_count=3" in best.iron[1]
    compile("\n".join(best.iron[:2]), "the IRON lines", "exec")


def test_long_runs_that_are_sent_once_are_left_alone():
    assert offered(CopyDesign([(IN_A_ROW, IN_A_ROW)], 64)) == {}


def repeats(design):
    return {each.repeat for each in offered(design)["@in"]}


def test_nothing_is_repeated_on_npu1():
    assert repeats(CopyDesign([(TILES_THRICE, IN_A_ROW)], 64, device="npu1")) == {1}


def test_repeats_fit_a_lock_and_a_channels_bds():
    design = CopyDesign([(Walk([64, 8, 8, 8], [0, 8, 64, 1]), Walk([1, 1, 1, 64 * 512], [0, 0, 0, 1]))], 64)
    found = offered(design)["@in"]
    assert [max(each.repeat for each in found if each.depth == depth) for depth in (1, 2)] == [32, 8]


def test_data_is_kept_past_a_wait_unless_it_may_change_or_a_parameter_does():
    design = CopyDesign([(TILES, SHORT_ROW._replace(offset=512 * turn)) for turn in (1, 2)], 64)
    parameter = "%v{turn} = arith.constant 1 : i32\naiex.npu.rtp_write(@rtp, 0, %v{turn}) : i32"
    assert repeats(design) == repeats(design._replace(in_place=True)) == {1, 2}
    assert repeats(design._replace(between_rounds=parameter)) == {1}
    assert repeats(design._replace(rounds=[(TILES, SHORT_ROW)] * 2, in_place=True)) == {1}


def test_an_output_is_not_held_back_past_its_wait():
    halves = [(Walk([1, 1, 1, 256], [0, 0, 0, 1]), Walk([1, 4, 8, 8], [0, 8, 64, 1], start)) for start in (0, 32)]
    assert max(each.object_bytes for each in offered(CopyDesign(halves, 64))["@out"]) == 512


def test_writes_that_overlap_keep_their_order():
    assert "@out" not in offered(CopyDesign([(SHORT_ROW, Walk([1, 8, 8, 8], [0, 4, 64, 1]))], 64))


def test_an_object_is_laid_out_anew_where_the_old_layout_needs_five_dimensions():
    tiled = [(16, 32), (4, 2), (4, 8), (2, 1)]
    walks = Walk([1, 64, 64, 8], [0, 8, 512, 1]), Walk([1, 1, 1, 32768], [0, 0, 0, 1])
    text = CopyDesign([walks], 512, dims=((), tiled, (), ())).text()
    new = restaged(text, lambda found: max(found, key=lambda each: each.run_bytes))
    assert "!aie.objectfifo<memref<32768xi16>>" in new
    assert two_launches(new) == two_launches(text)


def test_a_parameter_that_is_read_once_does_not_make_the_trace_step_through_all(monkeypatch):
    walk = Walk([1, 1, 1, 64 * 4096], [0, 0, 0, 1])
    text = CopyDesign([(walk, walk)], 64).text()
    text = text.replace("scf.for %turn", "%p = memref.load %rtp[%c0] : memref<1xi32>\nscf.for %turn")
    text = text.replace("%t0_0 =", "%v = arith.constant 1 : i32\naiex.npu.rtp_write(@rtp, 0, %v) : i32\n%t0_0 =")

    def traced():
        with opened(text) as version:
            trace = trace_of(version.program)
        ends = range(128, 2 * 64 * 4096, 128 * 97)
        answers = [(trace.needs(each, end), trace.follows(each, end)) for each in trace.columns for end in ends]
        return answers, len(trace.channels[0]._rows)

    skipped, rows = traced()
    monkeypatch.setattr(TileArray, "skips", False)
    assert skipped == traced()[0]
    assert rows < 1024
