"""Counts the runs of consecutive addresses in patterns, in a time that depends only on the number of loops."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import NamedTuple

from aiefold.access import Dim, Dims, Pattern


class _Runs(NamedTuple):
    """The runs at both ends are kept apart, since what comes before or after may lengthen them."""

    start: int
    stop: int
    head: int
    #: How many of each length lie between head and tail.
    between: Counter[int]
    #: 0 where the head is all there is.
    tail: int


def count_runs(patterns: Iterable[Pattern]) -> Counter[int]:
    """How many runs of each length there are in these patterns, one after the other. There is at least one."""
    runs = reduce(_joined, (_moved(_runs_of(pattern.dims), pattern.offset) for pattern in patterns))
    return runs.between + Counter(filter(None, (runs.head, runs.tail)))


def weighted_median(runs: Counter[int]) -> int | None:
    """The least length such that half of all addresses are in runs no longer than it."""
    total, seen = sum(length * count for length, count in runs.items()), 0
    for length in sorted(runs):
        seen += length * runs[length]
        if 2 * seen >= total:
            return length
    return None


@lru_cache(maxsize=4096)
def _runs_of(dims: Dims) -> _Runs:
    return reduce(_repeated, reversed(dims), _Runs(0, 1, 1, Counter(), 0))


def _moved(runs: _Runs, distance: int) -> _Runs:
    return runs._replace(start=runs.start + distance, stop=runs.stop + distance)


def _repeated(runs: _Runs, loop: Dim) -> _Runs:
    size, stride = loop
    if size == 1:
        return runs
    stop, touches = runs.stop + (size - 1) * stride, runs.start + stride == runs.stop
    if not runs.tail:
        if touches:
            return runs._replace(stop=stop, head=runs.head * size)
        return _Runs(runs.start, stop, runs.head, +Counter({runs.head: size - 2}), runs.head)
    between = Counter({length: count * size for length, count in runs.between.items()})
    for length in [runs.tail + runs.head] if touches else [runs.tail, runs.head]:
        between[length] += size - 1
    return runs._replace(stop=stop, between=between)


def _joined(first: _Runs, second: _Runs) -> _Runs:
    left, right = ([length for length in (each.head, each.tail) if length] for each in (first, second))
    if first.stop == second.start:
        left[-1] += right.pop(0)
    head, *rest = left + right
    return _Runs(first.start, second.stop, head, first.between + second.between + Counter(rest[:-1]), sum(rest[-1:]))
