"""The designs that pass in mlir-aie's hardware CI: as written, as aiecc lowers them, and routed.

A sample by default, and all of them with AIEFOLD_ALL_HARDWARE=1.
"""

import os
import warnings

import corpus
import mlir.ir  # noqa: F401  With it loaded, the API runs in this process.
import numpy as np

from aiefold import AiefoldError, check, load
from aiefold.api.checking import sequences_of
from aiefold.sim.ordering.tracer import trace_of

LEVELS = ("text", "lowered", "routed")
IS_ALL = bool(os.environ.get("AIEFOLD_ALL_HARDWARE"))
#: Parts of the names of those whose host passes a larger buffer than the sequence declares.
PAST_THEIR_TYPES = (
    "dynamic_object_fifo-nested_loops",
    "dynamic_object_fifo-ping_pong",
    "nd_memcpy_transforms",
    "sync_task_complete_token",
    "add_one_ctrl_packet_",
)
#: And of those that depend on what only the host knows: data, a scalar argument, or a scratchpad.
UNDECIDED = ("add_one_ctrl_packet", "zero_trip_guard", "dynamic_conditional", "dynamic_pingpong", "scratchpad")

MOST_BYTES = 2**22 if IS_ALL else 2**16

pytestmark = corpus.needed


def designs(step):
    every = corpus.hardware()
    return every if IS_ALL else [each for each in every[::step] if len(each["routed"]) < 50_000]


def test_the_proof_has_a_trace_at_every_level():
    """Also where lowering has added a trace's transfer, as writes of registers."""
    design = next(each for each in corpus.hardware() if each["name"].endswith("vector_scalar_mul-vector_scalar_mul-v2"))
    for level in LEVELS:
        [sequence] = sequences_of((design[level].encode(), level), None, None)
        assert trace_of(sequence.stages[0].program).unguarded is None


def is_among(design, parts):
    return any(part in design["name"] for part in parts)


def test_no_false_alarm_and_one_verdict_at_every_level():
    wrong = {}
    for design in designs(17):
        allowed = {"sound", "risky"} | ({"undecided"} if is_among(design, UNDECIDED) else set())
        allowed |= {"faulty"} if is_among(design, PAST_THEIR_TYPES) else set()
        outcomes = [check(design[level]).outcome for level in LEVELS]
        if len(set(outcomes) - {"undecided"}) > 1 or not set(outcomes) <= allowed:
            wrong[design["name"]] = outcomes
    assert not wrong


def outputs(text):
    """None if it needs a kernel that has no stock model, or a value."""
    rng = np.random.default_rng(0)
    try:
        with warnings.catch_warnings(action="ignore"), load(text) as runner:
            if sum(each.size_bytes for each in runner.buffers) > MOST_BYTES:
                return None
            read = [each for each in runner.buffers if each.is_read]
            counts = {each.index: each.size_bytes // each.type.element.itemsize for each in read}
            made = runner.run({e.index: rng.integers(0, 100, counts[e.index]).astype(e.type.element) for e in read})
    except AiefoldError:
        return None
    return [each.tobytes() for each in made.values()]


def test_a_run_gives_the_same_bytes_at_every_level():
    results = {design["name"]: [outputs(design[level]) for level in LEVELS] for design in designs(13)}
    # Lowering adds the buffer of a trace.
    cut = {name: [each and each[: len(levels[0] or ())] for each in levels] for name, levels in results.items()}
    assert [name for name, (first, *others) in cut.items() if others != [first, first]] == []
    assert sum(bool(first and any(map(any, first))) for first, *_ in results.values()) > len(results) // 4
