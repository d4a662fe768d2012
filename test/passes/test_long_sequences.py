"""A long flat sequence costs one reading, and a trace and a proof only for what may be gained."""

import random
from collections import Counter
from itertools import combinations

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process and sees the patches.
import numpy as np
import pytest
from passes.test_coalesce import WAIT, counts, line_by_line
from passes.test_legalize import X, memcpy, with_sequence

from aiefold import check, load, optimize, run_pipeline
from aiefold.dialect_ext.reader import read_design
from aiefold.errors import AiefoldWarning
from aiefold.lower.schedule.merge_transfers import Caution, stretches_of
from aiefold.passes import proof
from aiefold.passes.rescheduling import legalize_sequence, version
from aiefold.passes.rescheduling.budgets import sequences_in
from aiefold.sim.ordering import tracer

WAIT_IN = WAIT.replace("@out", "@in")


def with_token(text):
    return text.replace("metadata", "issue_token = true, metadata")


def rounds_in_place(places):
    """Each round copies one line of a buffer to another, and waits for both transfers."""
    rounds = (
        with_token(memcpy("%b", 256 * source, 256, 0, "in")) + memcpy("%b", 256 * target, 256, 1, "out") + WAIT_IN
        for source, target in places
    )
    return with_sequence(WAIT.join(rounds))


@pytest.fixture
def calls(monkeypatch):
    found = Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: found.update([name]) or function(*arguments))

    count(version, "read_program")
    count(version, "write_sequence")
    count(proof, "read_each_task")
    count(tracer, "trace_of")
    count(legalize_sequence, "simulate")
    return found


def test_layers_that_feed_each_other_are_read_once_and_not_traced(calls):
    assert counts(optimize(rounds_in_place((layer % 2, 1 - layer % 2) for layer in range(21)))) == (42, 42)
    assert calls == {"read_program": 1, "read_each_task": 1, "simulate": 1}


def test_a_gain_costs_one_trace_and_one_trial(calls):
    assert counts(optimize(line_by_line())) == (2, 1)
    assert calls == {"read_program": 2, "write_sequence": 1, "read_each_task": 2, "trace_of": 1}


def test_an_output_that_no_wait_covers_is_still_reported_after_a_gain():
    source = with_sequence(
        memcpy("%b", 0, 1024, 1, "out")
        + "".join(with_token(memcpy("%a", 256 * line, 256, 0, "in")) + WAIT_IN for line in range(4))
    )
    head, _, tail = source.rpartition(WAIT)
    with pytest.warns(AiefoldWarning, match="may end before this has written its data"):
        assert counts(optimize(head + tail)) == (2, 1)


@pytest.mark.parametrize("seed", range(8))
def test_rounds_are_cut_into_the_fewest_stretches(seed):
    rng = random.Random(seed)
    places = [tuple(rng.sample(range(8), 2)) for _ in range(10)]

    def is_free(part):
        return {source for source, _ in part}.isdisjoint(target for _, target in part)

    fewest = next(
        count + 1
        for count in range(len(places))
        for cuts in combinations(range(1, len(places)), count)
        if all(is_free(places[start:end]) for start, end in zip((0, *cuts), (*cuts, None), strict=True))
    )
    sequence = read(rounds_in_place(places))
    assert len(stretches_of(sequence.items, Caution.BUFFERS)) == fewest


def read(text):
    design = read_design(text, "design.mlir")
    [found] = sequences_in(design.module, design)
    return version.SequenceVersion(design, *found).read


def test_one_wait_makes_room_for_three_pushes():
    lines = list(range(13))[::-1]  # No stride goes down, so none of them join.
    pushes = (with_token(memcpy("%a", 256 * line, 256, 0, "in")) + WAIT_IN for line in lines)
    source = with_sequence(memcpy("%b", 0, 256 * len(lines), 1, "out") + "".join(pushes))
    output = run_pipeline(source, "aiefold-coalesce")
    # Four pushes fill the queue, and three waits let in the other nine. Each channel has its last wait too.
    assert counts(output) == (14, 5)
    assert not check(output).findings
    np.testing.assert_array_equal(load(output)(X)[: 256 * len(lines)], X.reshape(16, 256)[lines].ravel())
