"""An optimized design gives the bytes of the original, under any timing and whichever arguments are one buffer.

AIEFOLD_DESIGNS sets the number of designs. Where it is set, each is also run under more timings and aliasings.
"""

import functools
import os
from collections import Counter

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from brute_force import addresses
from ordering.designs import SHARING, random_case
from ordering.reading import Push, Wait, WriteBd
from ordering.simulator import Design, difference

from aiefold import optimize

pytestmark = pytest.mark.filterwarnings("ignore::aiefold.errors.AiefoldWarning")

IS_FULL = "AIEFOLD_DESIGNS" in os.environ
DESIGNS = int(os.environ.get("AIEFOLD_DESIGNS", "250"))
BATCH = 25
#: How many designs without sharing, among this many seeds, got a shorter sequence when the proof saw only channels.
SHORTENED = {250: 72, 5000: 1525}


@functools.cache
def optimized(seed):
    # Without a release, a design of memcpys gets only memcpys.
    return optimize(random_case(seed).text, syntax="1.4" if seed % 4 else None)


def shortened(seeds):
    """Of each design without sharing, whether it takes fewer BDs, pushes and waits."""
    cases = {seed: case for seed in seeds if not (case := random_case(seed)).sharing}
    return [len(Design(optimized(seed)).steps) < len(Design(case.text).steps) for seed, case in cases.items()]


def failure(seed):
    case = random_case(seed)
    try:
        text = optimized(seed)
    except Exception as error:  # The others of the batch are still tried.
        return f"{type(error).__name__}: {error}"
    aliasings = case.aliasings if IS_FULL else case.aliasings[:2]
    return difference(Design(case.text), Design(text), aliasings, timings_per_actor=3 if IS_FULL else 1.25)


@pytest.mark.parametrize("start", range(0, DESIGNS, BATCH))
def test_optimizing_keeps_the_result(start):
    failures = {seed: failure(seed) for seed in range(start, min(start + BATCH, DESIGNS))}
    lines = [f"seed {seed} {random_case(seed).sharing}: {why}" for seed, why in failures.items() if why]
    assert not lines, "\n".join(lines)


@pytest.mark.parametrize("count", [count for count in SHORTENED if count <= DESIGNS])
def test_designs_without_sharing_are_still_shortened(count, capsys):
    results = shortened(range(count))
    with capsys.disabled():
        print(f"\nshortened: {sum(results)} of the {len(results)} designs without sharing among {count}")
    assert sum(results) >= SHORTENED[count]


def test_the_designs_are_sound():
    for seed in range(DESIGNS if IS_FULL else 60):
        case = random_case(seed)
        design = Design(case.text)
        for one_buffer in case.aliasings[: 1 + ("one buffer" in case.sharing)]:
            results = {design.run(seed + 7 * timing, one_buffer) for timing in range(6)}
            assert len(results) == 1 and not isinstance(results.pop(), str), seed


def test_the_simulator_reads_chains_iterations_and_repeats():
    """Legalizing needs all three for this pattern, and a mem tile hands the words back as they come."""
    sizes, strides = [2, 3, 2, 5, 4], [0, 64, 0, 8, 1]
    words, type_ = addresses(zip(sizes, strides, strict=True)), "memref<240xi32>"
    text = f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      %mem = aie.tile(0, 1)
      aie.objectfifo @in(%shim, {{%mem}}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
      aie.objectfifo @out(%mem, {{%shim}}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
      aie.objectfifo.link [@in] -> [@out]([] [])
      aie.runtime_sequence(%a: {type_}, %c: {type_}) {{
        %out = aiex.dma_configure_task_for @out {{
          aie.dma_bd(%c : {type_} offset = 0 len = 240) {{bd_id = 5 : i32}}
          aie.end
        }} {{issue_token = true}}
        aiex.dma_start_task(%out)
        %in = aiex.dma_configure_task_for @in {{
          aie.dma_bd(%a : {type_} offset = 0 len = 240 sizes = {sizes} strides = {strides})
          aie.end
        }}
        aiex.dma_start_task(%in)
        aiex.dma_await_task(%out)
      }}
    }}"""
    design = Design(optimize(text))
    pushes = [step for step in design.steps if isinstance(step, Push)]
    assert any(len(push.slots) > 1 for push in pushes) and any(push.runs > 1 for push in pushes)
    for timing in range(15):
        given, result = design.run(timing)
        assert result == tuple(given[word] for word in words)


def hurried(design):
    """Its waits go to the end, and queues and BDs have no limit."""
    steps, bds = [], {}
    for number, step in enumerate(design.steps):
        if isinstance(step, Push):
            step = step._replace(slots=[bds[slot] for slot in step.slots])
        elif isinstance(step, WriteBd):
            bds[step.slot] = number
            step = step._replace(slot=number)
        steps.append(step)
    design.steps, design.queue_depth = sorted(steps, key=lambda step: isinstance(step, Wait)), len(steps)
    return design


def test_the_simulator_sees_each_kind_of_sharing():
    """A cascade is left out, since only a wait that comes too early can harm it."""
    tried, seen = Counter(), Counter()
    for case in map(random_case, range(300)):
        kind = case.sharing[0] if case.sharing else "none"
        if len(case.sharing) <= 1 and "cascade" not in kind and tried[kind] < 8 and seen[kind] < 2:
            tried[kind] += 1
            aliasings = case.aliasings[: 1 + (kind in ("none", "one buffer"))]
            pair = Design(case.text), hurried(Design(case.text))
            seen[kind] += bool(difference(*pair, aliasings, timings_per_actor=1, timings_of_first=30))
    assert seen["none"] == 0
    assert all(seen[kind] >= 2 for kind in SHARING if "cascade" not in kind), (seen, tried)
