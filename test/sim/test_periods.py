"""Skipping periods gives what stepping gives: the same findings, and the same counts in every part of the array."""

import os
import random
from collections import Counter
from itertools import count

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from launches import test_next_launch as one_core
from routed import test_packets as packets
from sim.random_designs import random_spec, with_locks, with_object_fifos
from sim.reference import Push

from aiefold.api.checking import sequences_of
from aiefold.model.machine import Port
from aiefold.model.queues import match_tokens
from aiefold.sim import periods
from aiefold.sim.configurations import ConfiguredArray
from aiefold.sim.core_state import CoreInspector
from aiefold.sim.ordering.inputs_read import inputs_read
from aiefold.sim.ordering.trace import NEVER, Trace
from aiefold.sim.ordering.tracer import traced
from aiefold.sim.tile_array import TileArray

DESIGNS = int(os.environ.get("AIEFOLD_DESIGNS", 60))


def nested_loops(seed):
    rng = random.Random(seed)

    def program(depth):
        body = [rng.choice(["in", "out"]) for _ in range(rng.randrange(3))]
        for _ in range(rng.choice([1, 1, 2]) * (depth < 3)):
            body.insert(rng.randint(0, len(body)), (rng.choice([2, 3, 7, 20]), program(depth + rng.randint(1, 3))))
        return body or ["in", "out"]

    whole = [(rng.choice([one_core.FOREVER, 9]), program(1))]
    needs = one_core.outputs(whole, 2000) or [1]
    fetched = rng.randint(1, len(needs))
    return one_core.design(whole, max(1, needs[fetched - 1] + rng.choice([0, 0, 0, -1, 9])), fetched)


def counter_in_control(seed):
    """The core gives an object only on some turns of its counter."""
    rng = random.Random(seed)
    test = rng.choice(["remui %i0, %k", "andi %i0, %k", "divui %i0, %k", "minui %i0, %k", "addi %i0, %k"])
    predicate, bound = rng.choice(["eq", "ne", "ult", "ugt"]), rng.choice([0, 1, 40])
    give = one_core.core_text(["out"], count(2))
    choice = f"""%k = arith.constant {rng.choice([2, 3, 7, 50])} : index
        %v = arith.{test} : index
        %bound = arith.constant {bound} : index
        %narrow = arith.index_cast %i0 : index to i8
        %wrapped = arith.index_cast %narrow : i8 to index
        %word = arith.index_cast %i0 : index to i32
        %large = arith.constant 20000003 : i32
        %product = arith.muli %word, %large : i32
        %long = arith.index_cast %product : i32 to index
        %hash = arith.remsi %long, %k : index
        %c = arith.cmpi {predicate}, {rng.choice(["%v", "%v", "%i0", "%wrapped", "%hash"])}, %bound : index
        scf.if %c {{ {give} }}"""
    return one_core.design([(one_core.FOREVER, ["in", "out"])], 400, rng.randint(1, 400)).replace(give, choice)


def counter_against_a_limit(seed):
    """Some turns of an inner loop give an object, such as its last. The limit may change with the loop around it."""
    rng = random.Random(seed)
    trips, give = rng.choice([30, 61, 200]), one_core.core_text(["out"], count(3))
    sides = rng.sample([rng.choice(["%i1", "%moved"]), rng.choice(["%fixed", "%varied"])], 2)
    choice = f"""%by = arith.constant {rng.choice([1, 20, -3])} : index
        %moved = arith.{rng.choice(["addi", "subi", "muli"])} %i1, %by : index
        %c = arith.cmpi {rng.choice(["eq", "eq", "sgt", "ult"])}, {", ".join(sides)} : index
        scf.if %c {{ {give} }}"""
    limits = f"""%fixed = arith.constant {rng.choice([0, trips // 2, trips - 1])} : index
        %three = arith.constant 3 : index
        %rest = arith.remui %i0, %three : index
        %varied = arith.subi %fixed, %rest : index
        scf.for %i1"""
    text = one_core.design([(one_core.FOREVER, [(trips, ["in", "out"])])], 8 * trips, rng.choice([7, 8, 50]))
    return text.replace(give, choice).replace("scf.for %i1", limits)


def repeated_transfers(seed):
    """Each BD of the shims runs several times."""
    text = random.Random(seed).choice([with_object_fifos, with_locks])(random_spec(seed, 8))
    return text.replace("][1, 1, 1, ", f"][{3 + seed % 7}, 1, 1, ")


def runs_twice(spec):
    [sequence] = sequences_of((with_object_fifos(spec).encode(), "design"), None, None)
    machine = sequence.stages[0].lowered()
    return not machine.findings and ": error: " not in str(two_launches([machine])[0])


def like_rounds(seed):
    """A sequence over and over, with other BD ids, and often with one step lost or moved, or a core that ends."""
    rng = random.Random(seed)
    spec = next(each for each in (random_spec(rng.random(), 2) for _ in count()) if runs_twice(each))
    times, ids = rng.choice([6, 12, 25]), count()
    spec.cores = [core._replace(turns=core.turns and core.turns * rng.randint(3, times + 2)) for core in spec.cores]
    steps, most = spec.steps * times, rng.choice([5, 7, 12, 16, 16])
    spec.steps = [each._replace(bd=next(ids) % most) if isinstance(each, Push) else each for each in steps]
    at = rng.randrange(len(steps) // 2, len(steps))
    match rng.choice(["none", "none", "lose", "move", "id"]), spec.steps[at]:
        case "lose", _:
            del spec.steps[at]
        case "move", _:
            spec.steps.insert(at + rng.randint(-4, 4), spec.steps.pop(at))
        case "id", Push() as push:
            spec.steps[at] = push._replace(bd=(push.bd - rng.randint(1, 2)) % most)
    return rng.choice([with_object_fifos, with_locks])(spec)


def headers_from_a_core(seed):
    """The core counts its packets, and may send some where nothing takes them."""
    rng = random.Random(seed)
    test = rng.choice(["eq, %turn, %k", "ugt, %turn, %k", "eq, %rest, %k", "eq, %rest, %c1"])
    writes = f"""%k = arith.constant {rng.choice([3, 5, 90, 150])} : index
        %rest = arith.remui %turn, %k : index
        %is_odd = arith.cmpi {test} : index
        %id = arith.select %is_odd, %n{rng.choice([1, 2])}, %n1 : i32
        {packets.store("%id")}"""
    text, transfer = packets.from_core(writes), packets.copy("out", "b", 1, 32)
    return text.replace(transfer, transfer.replace("][1, ", f"][{rng.randint(30, 64)}, "))


KINDS = [
    lambda seed: with_object_fifos(random_spec(seed, 20)),
    lambda seed: with_locks(random_spec(seed, 20)),
    nested_loops,
    counter_in_control,
    like_rounds,
    counter_against_a_limit,
    repeated_transfers,
]


def two_launches(machines):
    device = ConfiguredArray([machines])
    findings = [list(map(str, device.launch(machines)))]
    if not any(": error: " in each or ": undecided: " in each for each in findings[0]):
        findings.append(list(map(str, device.launch(machines))))
    is_settled = not findings[-1]
    array = device.array
    processes = [
        (each.moved, each.unsent, each.waiting and (each.waiting.semaphore.what, str(each.waiting.origin)))
        for each in (*array.channels.values(), *array.cores)
    ]
    channels = [(each.run, each.bd_index, each.finished.level, each.tokens.level) for each in array.channels.values()]
    semaphores = [*array.locks_and_cascades, *(each for sink in array.sinks for each in (sink.room, sink.data))]
    countdowns = [[each.left for each in CoreInspector(core).state().countdowns] for core in array.cores if is_settled]
    return findings, countdowns, processes, channels, [(each.level, each.releases) for each in semaphores]


def the_trace(machines):
    [machine] = machines
    trace = traced(machine, list(match_tokens(machine.steps).pushes))
    if not isinstance(trace, Trace):
        return str(trace)
    found = []
    for progress in trace.channels:
        ends = np.unique(progress.cuts_bytes(0, NEVER, 2**30))
        low, high = sorted(random.Random(len(ends)).choices([0, *ends[:-1].tolist()], k=2))
        some = np.unique(progress.cuts_bytes(low + 1, high + 1, 2**30))
        found.append([each.tolist() for each in (some, *progress.at(ends), *progress.at(ends[:-1] + 1))])
    return found


def the_inputs_read(machines):
    [machine] = machines
    return inputs_read(machine, [Port.of(each) for each in match_tokens(machine.steps).pushes]).tolist()


def skips_in(text, monkeypatch, outcome=two_launches):
    """Holds skipping against stepping, and counts the skips of each class."""
    skips, skip = [], periods.Periods._skip
    for sequence in sequences_of((text.encode(), "design"), None, None):
        if any(each.findings for each in [stage.lowered() for stage in sequence.stages]):
            continue
        with monkeypatch.context() as patch:
            patch.setattr(TileArray, "skips", False)
            stepped = outcome([stage.lowered() for stage in sequence.stages])
        for pause in (0, 1):
            with monkeypatch.context() as patch:
                patch.setattr(periods, "_PAUSE", pause)
                patch.setattr(periods, "_ROUND_PAUSE", pause)
                patch.setattr(
                    periods.Periods, "_skip", lambda *each: skips.append(type(each[0]).__name__) or skip(*each)
                )
                assert outcome([stage.lowered() for stage in sequence.stages]) == stepped
    return Counter(skips)


@pytest.mark.parametrize("kind", range(len(KINDS)))
def test_random_designs(kind, monkeypatch):
    skipping = [seed for seed in range(DESIGNS // len(KINDS)) if skips_in(KINDS[kind](seed), monkeypatch)]
    assert len(skipping) >= DESIGNS // len(KINDS) // 4


@pytest.mark.parametrize("kind", [0, 2, 3])
def test_random_traces(kind, monkeypatch):
    skipping = [seed for seed in range(DESIGNS // 3) if skips_in(KINDS[kind](seed), monkeypatch, the_trace)]
    assert len(skipping) >= DESIGNS // 3 // 5


def test_known_headers(monkeypatch):
    skipping = [seed for seed in range(DESIGNS // 5) if skips_in(headers_from_a_core(seed), monkeypatch)]
    assert len(skipping) >= DESIGNS // 5 // 4


def test_inputs_read(monkeypatch):
    skipping = [seed for seed in range(DESIGNS // 10) if skips_in(like_rounds(seed), monkeypatch, the_inputs_read)]
    assert len(skipping) >= DESIGNS // 10 // 3


@corpus.needed
@pytest.mark.skipif("AIEFOLD_DESIGNS" not in os.environ, reason="takes minutes: set AIEFOLD_DESIGNS")
def test_hardware_designs(monkeypatch):
    assert sum(bool(skips_in(row["lowered"], monkeypatch)) for row in corpus.hardware()) > 50
