from functools import cache
from itertools import pairwise
from math import inf, prod

import numpy as np
import pytest
from brute_force import address_array, addresses, dims_fit
from hypothesis import assume, given
from hypothesis import strategies as st

from aiefold.access import DEVICES, BdLimits, Pattern, TileKind
from aiefold.access.nesting import nested
from aiefold.access.planning import PlanLimits, UnalignedError, plan

REAL = DEVICES["npu2"].dmas
SMALL = REAL[TileKind.SHIM]._replace(length_words=10**6, step_words=40, wrap=3, iterations=3, runs_per_push=6)


def planned(pattern, limits, bits=32, chained=16, repeats_freely=True):
    return plan(pattern, PlanLimits(BdLimits(limits, bits, 3, open_ended=True), chained, repeats_freely))


def moved(found, offset, limits, bits, chained, repeats_freely):
    """Runs the tasks as a DMA would, and holds each against the limits."""
    parts, tasks = [], list(found.tasks(offset))
    assert (found.pushes, found.descriptors) == (len(tasks), sum(len(task.chain) for task in tasks))
    for chain, (turns, step), runs in tasks:
        assert len(chain) <= chained
        assert turns <= limits.iterations
        assert runs <= (limits.runs_per_push if repeats_freely else limits.iterations)
        assert repeats_freely or turns in (1, runs)
        assert turns == 1 or (0 < step * bits <= limits.step_words * 32 and step * bits % 32 == 0)
        for link in chain:
            rules = {"wrap": limits.wrap, "step": limits.step_words, "rank": 3, "open_ended": limits.dimensions == 3}
            assert (len(link.dims) == 1 and link.strides == (1,)) or dims_fit(link.dims, bits, **rules)
            assert link.length * bits <= limits.length_words * 32
            assert link.length * bits % 32 == link.offset * bits % 32 == 0
        one_run = np.concatenate([address_array(link.dims) + link.offset for link in chain])
        parts += [one_run + run % turns * step for run in range(runs)]
    return np.concatenate(parts)


SIZES = st.sampled_from([1, 2, 3, 5, 7, 17, 63, 64, 65, 67, 255, 256, 257, 1023, 1024, 1031])
STRIDES = st.sampled_from([0, 1, 2, 7, 64, 2**13, 2**13 + 1, 2**17, 2**17 + 1, 2**20, 2**20 + 1])


@given(st.data(), st.sampled_from(list(TileKind)), st.sampled_from([8, 16, 32, 64]), st.sampled_from([1, 4, 16]))
def test_a_plan_moves_the_same_addresses_within_the_limits(data, kind, bits, chained):
    sizes = []
    for _ in range(data.draw(st.integers(1, 6))):
        sizes.append(data.draw(SIZES.filter(lambda size: size * prod(sizes) <= 20_000)))
    sizes = data.draw(st.permutations(sizes))
    words = Pattern.of(sizes, [data.draw(STRIDES) for _ in sizes], data.draw(st.integers(0, 3)))
    pattern, repeats_freely = words.subdivided(max(1, 32 // bits)), data.draw(st.booleans())
    found = planned(pattern, REAL[kind], bits, chained, repeats_freely)
    assume(found.descriptors < 2000)
    result = moved(found, pattern.offset, REAL[kind], bits, chained, repeats_freely)
    np.testing.assert_array_equal(result, address_array(pattern.dims) + pattern.offset)


def is_one_descriptor(visited):
    """Tries every wrap of the two inner dimensions."""
    if list(visited) == list(range(visited[0], visited[0] + len(visited))):
        return True
    for inner in range(1, SMALL.wrap + 1):
        for middle in range(1, SMALL.wrap + 1):
            outer, spare = divmod(len(visited), inner * middle)
            loops = ((outer, inner * middle), (middle, inner), (inner, 1))
            dims = [(size, visited[apart] - visited[0]) for size, apart in loops if size > 1 and not spare]
            in_range = all(0 < stride <= SMALL.step_words for _, stride in dims)
            if not spare and in_range and addresses(dims, visited[0]) == list(visited):
                return True
    return False


def exhaustive(dims, chained):
    """The least descriptors for each number of pushes, over every way to cut the loops, from address lists alone.

    A task or a descriptor takes whole turns of one loop, and stays within one turn of the loop around that.
    """
    visited = tuple(addresses(dims))
    spans = [prod(size for size, _ in dims[depth:]) for depth in range(len(dims) + 1)]

    def ends(start, stop):
        for around, turn in pairwise(spans):
            if start % turn == 0:
                yield from range(start + turn, min(stop, start - start % around + around) + 1, turn)

    @cache
    def links(start, stop):
        choices = (end for end in ends(start, stop) if is_one_descriptor(visited[start:end]))
        return 0 if start == stop else 1 + min((links(end, stop) for end in choices), default=inf)

    def task(start, stop):
        best = inf
        for runs in range(1, SMALL.runs_per_push + 1):
            length, spare = divmod(stop - start, runs)
            if spare or start + length not in ends(start, stop):
                continue
            step = visited[start + length] - visited[start] if runs > 1 else 0
            for turns in range(1, SMALL.iterations + 1):
                is_legal = turns == 1 or (0 < step <= SMALL.step_words and runs % turns == 0)
                again = [each + run % turns * step for run in range(runs) for each in visited[start : start + length]]
                if is_legal and tuple(again) == visited[start:stop]:
                    best = min(best, links(start, start + length))
        return best if best <= chained else inf

    @cache
    def rest(start):
        costs = {} if start < len(visited) else {0: 0}
        for end in ends(start, len(visited)):
            if (own := task(start, end)) < inf:
                for pushes, descriptors in rest(end).items():
                    costs[pushes + 1] = min(costs.get(pushes + 1, inf), descriptors + own)
        return costs

    return rest(0)


@given(st.lists(st.tuples(st.integers(2, 11), st.sampled_from([0, 1, 5, 13, 29, 41, 97])), min_size=1, max_size=4))
def test_on_small_limits_no_plan_is_cheaper(dims):
    dims = Pattern.of(*zip(*dims, strict=True)).normalized().dims
    assume(prod(size for size, _ in dims) <= 100)
    most = inf if any(not stride for _, stride in dims[1:]) else min(exhaustive(dims, 1).values())
    best = min(cost for cost in exhaustive(dims, 3).items() if cost[1] <= most)
    assert planned(Pattern(dims), SMALL, chained=3)[:2] == best


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (Pattern.of([8], [2]), "an unbroken run of 1 element of 16 bits, which is 2 bytes"),
        (Pattern.of([4, 2], [3, 1]), "a stride of 3 elements of 16 bits, which is 6 bytes"),
        (Pattern.of([4], [1], 1), "an offset of 1 element"),
    ],
)
def test_what_lies_inside_a_word_is_refused(pattern, message):
    with pytest.raises(UnalignedError, match=message):
        planned(pattern, REAL[TileKind.SHIM], 16)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 2), st.sampled_from([0, 2, 4, 6, 8])), max_size=12))
def test_nesting_keeps_the_addresses(triples):
    patterns = [Pattern.of([size, 2], [stride * 2, 1], offset) for size, stride, offset in triples]
    covered = []
    for nest, indices in nested(patterns):
        assert addresses(nest.dims, nest.offset) == [
            each for index in indices for each in addresses(patterns[index].dims, patterns[index].offset)
        ]
        covered += indices
    assert covered == list(range(len(patterns)))


def test_nesting_finds_loops_within_loops():
    tiles = [
        Pattern.of([4, 8], [64, 1], 256 * row + 8 * column) for _ in range(3) for row in range(5) for column in range(7)
    ]
    assert nested(tiles) == [(Pattern.of([3, 5, 7, 4, 8], [0, 256, 8, 64, 1]), range(105))]
