"""A search for races that skips periods ends as one that steps: in its findings, counts and order of clocks."""

import random
import re
from collections import Counter

import numpy as np
import pytest
from ordering import mutants
from ordering.designs import random_case
from races.lock_designs import WORDS, LockDesign
from races.test_random_timings import early_releases, moved_parameters
from sim.test_periods import DESIGNS, skips_in

from aiefold.analysis.check.race_findings import is_sure
from aiefold.analysis.check.tile_races import tile_races
from aiefold.sim.ordering.shared_buffers import shared_buffers
from aiefold.sim.races import exact_semaphores
from aiefold.sim.races.clocked_periods import user_of
from aiefold.sim.races.exact_run import ExactRun
from aiefold.sim.races.quick_run import QuickRun


def in_rounds(text, times):
    """Its sequence, so many times over."""
    head, body, tail = re.fullmatch(r"(?s)(.*runtime_sequence[^\n]*\n)(.*?\n)((?:}\n){2,3})", text).groups()
    if "scf.for" in body:
        return text
    return head + "".join(re.sub(r"%(v\d+)", rf"%\1_{turn}", body) for turn in range(times)) + tail


def long_rings(seed):
    """Often a core uses a slot in one late turn, or in every few, which it may or may not hold."""
    rng, lines = random.Random(seed), LockDesign(seed).text().split("\n")
    if rng.random() < 0.6:
        loop = next(at for at, line in enumerate(lines) if "scf.for %turn" in line)
        at = rng.choice([at for at in range(loop, lines.index("aie.end", loop)) if "use_lock" in lines[at]])
        lines[at] += f"""
          %late = arith.constant {rng.choice([3, 7, 12])} : index
          %rest = arith.remui %turn, %late : index
          %now = arith.cmpi eq, {rng.choice(["%turn, %late", "%rest, %c2"])} : index
          scf.if %now {{ %seen = memref.load %{rng.choice("xy")}0[%c1] : memref<{WORDS}xi32> }}"""
    times, text = rng.choice([1, 1, 8]), "\n".join(lines)
    return in_rounds(text.replace("][1, 1, ", f"][{24 // times**2 or 1}, 1, "), times)


def long_sequences(seed):
    """ObjectFifos, with parameters and shared buffers."""
    rng = random.Random(seed)
    cases = (random_case(rng.random()) for _ in range(1000))
    text = in_rounds(next(each.text for each in cases if "aie.buffer" in each.text), 4)
    kinds = [list(kind(text)) for kind in (early_releases, moved_parameters, mutants.dropped_waits)]
    start, end, new = rng.choice(rng.choice([each for each in (*kinds, [(0, 0, "")]) if each]))
    return text[:start] + new + text[end:]


def all_runs(machines):
    [machine] = machines
    buffers = [each for each in shared_buffers(machine) if each.may_race]
    found = [list(map(str, tile_races(machine, 2)))]
    for run in (QuickRun(machine, buffers), ExactRun(machine, buffers, {}, is_sure)):
        stop = run.play(2)
        clocks = np.array([actor.clock for actor in run.actors.values()])
        users = {user for each in buffers if each in run.logs for user in each.users}
        clocks = clocks[:, [user_of(process) in users for process in run.actors]]
        found += [
            str(stop),
            [each in run.logs for each in buffers],
            [each.moved for each in run.channels.values()],
            [np.unique(column, return_inverse=True)[1].tolist() for column in clocks.T],
        ]
    return found


@pytest.mark.parametrize("kind", [long_rings, long_sequences])
def test_random_designs(kind, monkeypatch):
    # Or a shim would be hundreds of these small objects ahead, and nothing would repeat in so short a run.
    monkeypatch.setattr(exact_semaphores, "READ_AHEAD_BYTES", 16)
    skips = sum((skips_in(kind(seed), monkeypatch, all_runs) for seed in range(DESIGNS // 12)), Counter())
    assert min(skips["ClockedPeriods"], skips["ExactPeriods"]) >= DESIGNS // 30


def slow_to_learn(read_in_turn):
    """The writer may be 20 turns ahead of the reader, and writes after its 200th."""
    loop = """%c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %turns = arith.constant 200 : index
      scf.for %i = %c0 to %turns step %c1"""
    return f"""aie.device(npu2) {{
      %reader = aie.tile(0, 2)
      %writer = aie.tile(0, 3)
      %word = aie.buffer(%reader) : memref<1xindex>
      %free = aie.lock(%reader) {{init = 20 : i32}}
      %full = aie.lock(%reader) {{init = 0 : i32}}
      aie.core(%reader) {{ {loop} {{
          aie.use_lock(%full, AcquireGreaterEqual, 1)
          %then = arith.constant {read_in_turn} : index
          %now = arith.cmpi eq, %i, %then : index
          scf.if %now {{ %seen = memref.load %word[%c0] : memref<1xindex> }}
          aie.use_lock(%free, Release, 1)
        }}
        aie.end
      }}
      aie.core(%writer) {{ {loop} {{
          aie.use_lock(%free, AcquireGreaterEqual, 1)
          aie.use_lock(%full, Release, 1)
        }}
        memref.store %c1, %word[%c0] : memref<1xindex>
        aie.end
      }}
      aie.runtime_sequence() {{ }}
    }}"""


@pytest.mark.parametrize("read_in_turn", [50, 179, 180])
def test_no_skip_while_news_of_a_use_is_on_its_way(read_in_turn, monkeypatch):
    def races(machines):
        found = [each.code for each in tile_races(machines[0], 1)]
        assert found == ["tile-race"] * (read_in_turn >= 180)
        return found

    assert skips_in(slow_to_learn(read_in_turn), monkeypatch, races)
