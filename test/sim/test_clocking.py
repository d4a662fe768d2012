"""The clock against a simulation in the order of time, and against closed forms."""

import random
import re

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from sim.random_designs import random_spec, with_locks, with_object_fifos
from sim.reference import Core, Fifo, Push, Spec, Wait
from sim.timed_reference import Costs, reference_time

from aiefold.api.checking import sequences_of
from aiefold.sim import periods
from aiefold.sim.host import simulate
from aiefold.sim.timing import work
from aiefold.sim.timing.clocking import breakdown, total_time
from aiefold.sim.timing.event_log import REPEAT, WORK
from aiefold.sim.timing.recording import record


@pytest.fixture(autouse=True)
def skipping_at_once(monkeypatch):
    monkeypatch.setattr(periods, "_PAUSE", 0)


def with_kernel(text):
    text = re.sub(r"(?=aie.objectfifo.release)", "func.call @kernel() : () -> ()\n", text)
    return text.replace("{\n", "{\nfunc.func private @kernel()\n", 1)


def machine_of(text):
    return sequences_of((text.encode(), "design"), None, None)[0].stages[0].lowered()


def log_of(text):
    return record(machine_of(text))


def costs_of(log, costs, dram_unit=0):
    def cost(each):
        match each:
            case work.Dispatch():
                return costs.launch
            case work.Instruction("push" | "wait"):
                return costs.instruction
            case work.TaskStart():
                return costs.task
            case work.Move() | work.DramUse():
                return each.bytes / 32 * (costs.unit if isinstance(each, work.Move) else dram_unit)
            case work.KernelCalls():
                return each.count * costs.kernel
        return 0

    return [float(cost(each)) for each in log.works]


def pipeline(objects, depth, rounds=1, lag=0):
    """A core between two shim channels. Each round is waited for after the pushes of `lag` more."""
    into, out = Fifo("in", [(0, 0), (0, 2)], 2, [depth] * 2), Fifo("out", [(0, 2), (0, 0)], 2, [depth] * 2)
    core = Core((0, 2), None, [("acquire", into, 1), ("acquire", out, 1), ("release", into, 1), ("release", out, 1)])
    steps, units = [], 2 * objects // rounds
    for at in range(rounds + lag):
        if at < rounds:
            bd = 2 * (at % 2)
            steps += [Push(into, 0, at * units, units, bd, False), Push(out, 1, at * units, units, bd + 1, True)]
        steps += [Wait(out)] * (at >= lag)
    return Spec([into, out], [], [core], steps)


@pytest.mark.parametrize("write", [with_object_fifos, with_locks])
def test_random_designs_take_as_long_as_in_the_order_of_time(write):
    timed = rolled = 0
    for seed in range(70):
        spec, rng = random_spec(seed, 1 + 9 * (seed % 2)), random.Random(seed)
        costs = Costs(*(rng.choice([1, 3, 20]) for _ in range(4)), rng.choice([1, 9, 50]) * (write is not with_locks))
        machine = machine_of(with_kernel(write(spec)))
        # To judge a doubtful design, the engine lets its streams buffer.
        if not simulate(machine).findings:
            log, expected = record(machine), reference_time(spec, costs)
            found, is_rolled = breakdown(log, own := costs_of(log, costs)), any(e[0] == REPEAT for e in log.events)
            assert found.total == total_time(log, own) == pytest.approx(expected, rel=0.02 * is_rolled), seed
            on_path = sum(count * own[what] for (kind, _, what), count in found.critical_path().items() if kind == WORK)
            assert on_path == pytest.approx(found.total), seed
            timed, rolled = timed + 1, rolled + is_rolled
    assert timed > 12
    assert rolled


@pytest.mark.parametrize(("move", "call"), [(10, 3), (10, 8), (4, 25)])
def test_a_second_buffer_overlaps_moves_and_calls(move, call):
    """The core calls once, frees its input, calls again, and gives its output."""
    costs, objects = Costs(0, 0, 0, move / 2, call), 500
    single, double = (log_of(with_kernel(with_object_fifos(pipeline(objects, depth)))) for depth in (1, 2))
    latency = 2 * move + 2 * call
    overlapped = latency + (objects - 1) * max(move, 2 * call)
    assert total_time(single, costs_of(single, costs)) == pytest.approx(latency + (objects - 1) * (move + 2 * call))
    assert total_time(double, costs_of(double, costs)) == pytest.approx(overlapped)
    room = [at for at, each in enumerate(single.signals) if each.kind == "lock" and each.initial]
    assert total_time(single, costs_of(single, costs), dict.fromkeys(room, 1)) == pytest.approx(overlapped)
    both = [np.full(2, each) for each in costs_of(single, costs)]
    assert total_time(single, both, {at: np.array([0, 1]) for at in room}) == pytest.approx(
        [latency + (objects - 1) * (move + 2 * call), overlapped]
    )


def test_the_channels_share_dram():
    log = log_of(with_kernel(with_object_fifos(pipeline(400, 2))))
    found = breakdown(log, costs_of(log, Costs(100, 0, 0, 1, 1), dram_unit=5))
    assert found.total == pytest.approx(100 + 2 * 800 * 5)


def test_the_slowest_stage_has_the_critical_path_and_each_actor_its_share():
    log = log_of(with_kernel(with_object_fifos(pipeline(500, 2))))
    found = breakdown(log, costs_of(log, Costs(0, 0, 0, 2, 25)))
    assert any(each[0] == REPEAT for each in log.events)
    on_path = {}
    for (kind, actor, _), count in found.critical_path().items():
        on_path[log.tracks[actor].kind] = on_path.get(log.tracks[actor].kind, 0) + count * (kind == WORK)
    assert on_path["core"] == pytest.approx(1000)
    assert on_path["channel"] < 8
    busy = {track.kind: {round(found.spent[at, "work"])} for at, track in enumerate(log.tracks)}
    assert busy["core"] == {500 * 50}
    assert [round(found.spent[at, "work"]) for at, each in enumerate(log.tracks) if each.kind == "channel"] == [
        2000
    ] * 4
