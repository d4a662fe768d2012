"""The timeline in the page and in the trace, against runs that are written out in full."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import pytest
from explain.test_page import GEMM, Page
from hypothesis import given
from hypothesis import strategies as st

import aiefold
from aiefold.errors import Position
from aiefold.report.activities import RunningTotal, length_us, unrolled
from aiefold.report.prediction import Activity, ActorTime
from aiefold.sim.timing.clocking import breakdown
from aiefold.sim.timing.event_log import GIVE, REPEAT, TAKE, WORK, EventLog, Period, Signal, Track
from aiefold.sim.timing.work import CoreOps

HERE = Position("design.mlir", 1, 1)
#: A step is a kind and a length, or how many microseconds are repeated and how often.
STEPS = st.lists(
    st.tuples(st.sampled_from(["move", "stall", "idle"]), st.integers(1, 4)) | st.tuples(*[st.integers(1, 7)] * 2),
    max_size=8,
)


def acted(steps, label="f"):
    """The activities, and the kind in each microsecond."""
    activities, kinds = [], []
    for what, amount in steps:
        now = len(kinds)
        if isinstance(what, str):
            kinds += [what] * amount
            waits_for = "lock" if what == "stall" else None
            activities += [Activity(now, len(kinds), what, label, waits_for)] * (what != "idle")
        elif what <= now:
            kinds += kinds[-what:] * amount
            activities.append(Activity(now, len(kinds), "repeat", "", turn_us=what))
    return tuple(activities), kinds


@given(STEPS, st.integers(0, 40), st.integers(1, 60))
def test_any_window_is_as_if_the_repeats_were_written_out(steps, start, length):
    activities, kinds = acted(steps)
    expected, seen = (kinds + ["idle"] * 100)[start : start + length], ["idle"] * length
    for each in unrolled(activities, start, start + length):
        seen[int(each.start_us) - start : int(each.end_us) - start] = [each.kind] * int(length_us(each))
    assert seen == expected
    total = RunningTotal(activities, lambda each: length_us(each) * (each.kind == "move"))
    assert total.shares([start, start + length]) == [pytest.approx(expected.count("move") / length)]


@pytest.fixture(scope="module")
def gemm():
    return aiefold.explain(GEMM)


def with_cores(explanation, *cores, name="core"):
    """At 1 GHz."""
    actors = tuple(
        ActorTime(name, "core", 0.5, 0.5, HERE, (at // 4, 2 + at % 4), "core", activities=each)
        for at, each in enumerate(cores)
    )
    time_us = max(each[-1].end_us for each in cores)
    return replace(explanation, prediction=replace(explanation.prediction, actors=actors, time_us=time_us, clock_ghz=1))


def slices_of(explanation):
    """By the names of the process and the thread. No two on a thread may overlap, or Perfetto drops one."""
    processes, threads, slices = [], {}, defaultdict(list)
    for each in json.loads(aiefold.explanation_as_trace(explanation)):
        if each["name"] == "process_name":
            # mlir-aie's summary takes a pid for an index.
            assert each["pid"] == len(processes)
            processes.append(each["args"]["name"])
        elif each["ph"] == "M":
            threads[each["tid"]] = slices[processes[each["pid"]], each["args"]["name"]]
        elif each["ph"] == "E":
            name, start, end = threads[each["tid"]].pop()
            assert (name, end) == (each["name"], None)
            threads[each["tid"]].append((name, start, each["ts"]))
        else:
            threads[each["tid"]].append((each["name"], each["ts"], each["dur"] + each["ts"] if "dur" in each else None))
    assert all(one[2] <= two[1] for thread in threads.values() for one, two in pairwise(thread))
    return slices


def test_tracks_have_the_names_of_mlir_aie(gemm):
    slices = slices_of(gemm)
    assert {
        ("core_trace for tile2,0", "LOCK_STALL"),
        ("core_trace for tile2,0", "PORT_RUNNING_0"),
        ("mem_trace for tile2,0", "DMA_S2MM_1_STALLED_LOCK"),
        ("memtile_trace for tile1,0", "PORT_RUNNING_4"),
        ("shim_trace for tile0,0", "DMA_S2MM_0_STREAM_STARVATION"),
    } <= set(slices)
    # A is pushed four times. Each of the 4 x 4 tiles of C is zeroed, and then takes four products.
    assert len(slices["shim_trace for tile0,0", "DMA_MM2S_0_START_TASK"]) == 4
    assert [len(slices["core_trace for tile2,0", f"INSTR_EVENT_{each}"]) for each in (0, 1)] == [16 * 5] * 2


def test_calls_in_a_row_are_each_marked_in_cycles(gemm):
    slices = slices_of(with_cores(gemm, (Activity(1, 7, "kernel", "f", calls=3),)))
    marks = [[start for _, start, _ in slices["core_trace for tile2,0", f"INSTR_EVENT_{each}"]] for each in (0, 1)]
    assert marks == [[1000, 3000, 5000], [3000, 5000, 7000]]


@pytest.mark.parametrize("has_period", [True, False])
def test_a_long_run_is_small_and_keeps_its_shares(gemm, has_period):
    """The core computes for a quarter of the first half, and for three quarters of the second."""
    steps = []
    for busy in (1, 3):
        turn = [("kernel", busy), ("stall", 4 - busy)]
        steps += [*turn, (4, 9_999)] if has_period else turn * 10_000
    found = with_cores(gemm, *[acted(steps)[0]] * (32 if has_period else 2))
    assert len(aiefold.explanation_as_trace(found)) < 4_000_000
    slices = slices_of(found)
    program = slices["core_trace for tile2,0", "program"]
    assert [name for name, *_ in program if name != "f"] == ["folded: 25% of the time", "folded: 75% of the time"]
    calls = zip(*(slices["core_trace for tile2,0", f"INSTR_EVENT_{each}"] for each in (0, 1)), strict=True)
    assert {end[1] - start[1] for start, end in calls} == {1000, 3000}
    assert program[-1][2] == 79_999_000
    page = aiefold.explanation_as_html(found)
    assert len(page) < 100_000
    # Of 20 steps, 5 and then 15, seen from the top.
    heights = re.search(r'd="M0 20([^"]*)" class="by-compute"', page)[1]
    assert heights == "V15h150V5h150V20"
    assert ("+31 alike" in Page(page).texts) == has_period


def test_a_call_that_spans_a_window_is_cut_to_it():
    call = Activity(0, 100, "kernel", "f")
    assert list(unrolled([call], 1, 2)) == [call._replace(start_us=1, end_us=2, calls=0)]


def test_folded_turns_hold_the_work_of_an_actor_that_runs_ahead():
    """One works for 1 us a turn and the other for 3, with room for 50 objects between them."""
    turn = [(TAKE, 1, 1, 1), (WORK, 1, 0, 0), (GIVE, 1, 0, 1), (TAKE, 0, 0, 1), (WORK, 0, 1, 0), (GIVE, 0, 1, 1)]
    tracks, signals = [Track("core", "", HERE)] * 2, [Signal("lock", "full"), Signal("lock", "free", 50)]
    log = EventLog(tracks, signals, [CoreOps(1), CoreOps(3)], [*turn, (REPEAT, 0, Period(turn), 999)])
    found = breakdown(log, [1.0, 3.0])
    for intervals, expected in zip(found.intervals, (3000, 1000), strict=True):
        activities = [
            Activity(start, end, "ops" if kind == WORK else "stall", "", turn_us=what if kind == REPEAT else None)
            for start, end, kind, what in intervals
        ]
        assert any(each.turn_us for each in activities)
        assert sum(length_us(each) for each in unrolled(activities, 0, 3001) if each.kind == "ops") == expected


def test_without_a_timeline_there_is_a_page_but_no_trace():
    found = aiefold.explain(GEMM, timeline=False)
    assert "Predicted time" in aiefold.explanation_as_html(found)
    with pytest.raises(aiefold.UsageError, match="without a timeline"):
        aiefold.explanation_as_trace(found)


def test_a_core_that_differs_keeps_its_own_lane(gemm):
    early, late = (acted([(first, 50), (second, 50)])[0] for first, second in (("ops", "stall"), ("stall", "ops")))
    texts = Page(aiefold.explanation_as_html(with_cores(gemm, *[early] * 31, late))).texts
    assert "+30 alike" in texts


def test_names_stay_text(gemm):
    name = '</i><script>"\\\n&amp;'
    odd, plain = (with_cores(gemm, acted([("kernel", 9), ("stall", 9)], each)[0], name=each) for each in (name, "f"))
    page, other = (Page(aiefold.explanation_as_html(each)) for each in (odd, plain))
    assert (page.tags, page.attributes) == (other.tags, other.attributes)
    assert name in page.texts
    assert slices_of(odd)["core_trace for tile2,0", "program"] == [(name, 0, 9000)]
