"""Reads any stretch of an actor's activities, in a time that does not grow with the turns of their repeats."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import ceil
from operator import attrgetter

from aiefold.report.prediction import Activity

#: Shorter than this is the error of rounding, far below a cycle.
_SLIVER_US = 1e-6
_END = attrgetter("end_us")


class RunningTotal:
    """Adds up an amount that each activity has, such as its length. An activity's amount is spread evenly over it."""

    def __init__(self, activities: Sequence[Activity], amount: Callable[[Activity], float]) -> None:
        self._activities, self._ends = activities, list(map(_END, activities))
        self._before = before = [0.0]
        #: By repeat: the total where the turn before it starts, and what a turn adds.
        self._turns: dict[int, tuple[float, float]] = {}
        for at, each in enumerate(activities):
            if each.turn_us:
                first = self._until(each.start_us - each.turn_us, at)
                self._turns[at] = first, before[at] - first
                before.append(self._within(at, each.end_us))
            else:
                before.append(before[at] + amount(each))

    def until(self, time_us: float) -> float:
        return self._until(time_us, len(self._ends))

    def shares(self, edges_us: Sequence[float]) -> list[float]:
        """The amount per microsecond, between each two edges."""
        totals = pairwise(map(self.until, edges_us))
        return [
            (high - low) / (end - start) for (low, high), (start, end) in zip(totals, pairwise(edges_us), strict=True)
        ]

    def _until(self, time_us: float, count: int) -> float:
        at = bisect_right(self._ends, time_us + _SLIVER_US, 0, count)
        if at == count or time_us <= self._activities[at].start_us + _SLIVER_US:
            return self._before[at]
        return self._within(at, time_us)

    def _within(self, at: int, time_us: float) -> float:
        each, before = self._activities[at], self._before[at]
        if not each.turn_us:
            return before + (self._before[at + 1] - before) * (time_us - each.start_us) / length_us(each)
        (first, of_turn), (turns, rest) = self._turns[at], divmod(time_us - each.start_us, each.turn_us)
        return before + turns * of_turn + self._until(each.start_us - each.turn_us + rest, at) - first


def length_us(activity: Activity) -> float:
    return activity.end_us - activity.start_us


def unrolled(activities: Sequence[Activity], start_us: float, end_us: float, later_us: float = 0) -> Iterator[Activity]:
    """Those in a window and cut to it, with repeats written out, and moved on by `later_us`.

    Each call is an activity of its own. One that is cut has 0 `calls`.
    """
    for at in range(bisect_right(activities, start_us, key=_END), len(activities)):
        each = activities[at]
        if each.start_us >= end_us:
            break
        start, end = max(start_us, each.start_us), min(end_us, each.end_us)
        if end - start < _SLIVER_US:
            continue
        if turn := each.turn_us:
            first = each.start_us - turn
            for count in range(int((start - first) / turn), int((end - first) / turn) + 1):
                back = count * turn
                yield from unrolled(
                    activities, max(first, start - back), min(each.start_us, end - back), later_us + back
                )
            continue
        call = length_us(each) / each.calls
        for count in range(int((start - each.start_us) / call), ceil((end - each.start_us) / call)):
            low, high = max(start, each.start_us + count * call), min(end, each.start_us + (count + 1) * call)
            if high - low >= _SLIVER_US:
                is_whole = high - low > call - _SLIVER_US
                yield each._replace(start_us=low + later_us, end_us=high + later_us, calls=int(is_whole))


class Crowd:
    """How many activities some actors have begun by each moment, with repeats and calls written out."""

    def __init__(self, actors: Sequence[Sequence[Activity]], end_us: float) -> None:
        self._totals = [RunningTotal(each, attrgetter("calls")) for each in actors]
        self._end_us = end_us
        self.total = self._until(end_us)

    def _until(self, time_us: float) -> float:
        return sum(each.until(time_us) for each in self._totals)

    def window(self, place: float, most: int) -> tuple[float, float]:
        """One with about `most` activities: the first at place 0, the middle ones at 0.5, and the last at 1."""
        if self.total <= most:
            return 0, self._end_us
        skipped = (self.total - most) * place
        return self._time_of(skipped) if place else 0, self._time_of(skipped + most) if place < 1 else self._end_us

    def _time_of(self, count: float) -> float:
        low, high = 0.0, self._end_us
        while low < (middle := (low + high) / 2) < high:
            if abs(excess := self._until(middle) - count) < 1:
                break
            low, high = (low, middle) if excess > 0 else (middle, high)
        return middle
