"""Gives an event log its times: each event happens as soon as those that it waits for have.

A cost is a float, or an array with one for each of several variants, which are then clocked at once.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from aiefold.sim.timing.event_log import GIVE, LATEST, REPEAT, SEQUENCE, TAKE, WORK, Event, EventLog, Period

Time = Any
#: A period is clocked until two turns in a row take as long as each other, within this share.
_STEADY, _MOST_TURNS = 1e-3, 12


class Interval(NamedTuple):
    """A stretch of one actor's time."""

    start: float
    end: float
    #: WORK, TAKE for a stall, or REPEAT for turns that are folded.
    kind: int
    #: An index into the log's works or signals, or the length of a turn.
    what: Any
    #: For a stall, the actor that ends it, and how many spans that had by then.
    cause: tuple[int, int] | None = None


def total_time(log: EventLog, costs: Sequence[Time], more: Mapping[int, int] = {}) -> Time:
    """`costs` has one for each of the log's works, and `more` adds to the initial levels of some signals."""
    return _Stopwatch(log, costs, more, None).played()


def timeline(log: EventLog, costs: Sequence[float]) -> tuple[float, list[list[Interval]]]:
    """The total, and the spans of each actor."""
    spans: list[list[Interval]] = [[] for _ in log.tracks]
    return _Stopwatch(log, costs, {}, spans).played(), spans


class _Stopwatch:
    def __init__(
        self, log: EventLog, costs: Sequence[Time], more: Mapping[int, int], spans: list[list[Interval]] | None
    ) -> None:
        self._log, self._costs, self._spans = log, costs, spans
        self._later: Callable[[Time, Time], Time] = np.maximum if np.ndim(costs[0]) else max
        self._times: list[Time] = [costs[0] * 0] * len(log.tracks)
        self._given = [each.initial + more.get(at, 0) for at, each in enumerate(log.signals)]
        self._taken = [0] * len(log.signals)
        #: For each GIVE that is not drawn on yet: the total given before it, its time, its actor, and that one's spans.
        self._waiting: list[deque[tuple[int, Time, int, int]]] = [deque() for _ in log.signals]
        self._steady: dict[Period, dict[int, Time]] = {}

    def played(self) -> Time:
        self._play(self._log.events)
        return self._times[SEQUENCE]

    def _play(self, events: Sequence[Event]) -> None:
        times, given, taken, waiting = self._times, self._given, self._taken, self._waiting
        costs, later, spans = self._costs, self._later, self._spans
        for kind, actor, what, amount in events:
            if kind == GIVE:
                waiting[what].append((given[what], times[actor], actor, len(spans[actor]) if spans else 0))
                given[what] += amount
            elif kind == WORK:
                times[actor] = (start := times[actor]) + costs[what]
                if spans:
                    spans[actor].append(Interval(start, times[actor], WORK, what))
            elif kind == REPEAT:
                self._repeat(what, amount)
            else:
                queue = waiting[what]
                taken[what] += amount
                while queue and (queue[0][0] < taken[what] or kind == LATEST):
                    _, time, giver, count = queue.popleft()
                    if spans and time > times[actor]:
                        spans[actor].append(Interval(times[actor], time, TAKE, what, (giver, count)))
                    times[actor] = later(times[actor], time)

    def _repeat(self, period: Period, turns: int) -> None:
        flows = period.flows
        if period not in self._steady:
            turns = self._play_until_steady(period, turns)
        if not turns:
            return
        lengths, times = self._steady[period], self._times
        for actor, length in lengths.items():
            times[actor] = (start := times[actor]) + turns * length
            if self._spans:
                self._spans[actor].append(Interval(start, times[actor], REPEAT, length))
        for signal in flows.given.keys() | flows.taken.keys():
            gain = turns * flows.given.get(signal, 0)
            self._given[signal] += gain
            self._taken[signal] += turns * flows.taken.get(signal, 0)
            if signal in flows.given:
                self._waiting[signal] = deque(
                    (before + gain, time + turns * lengths.get(actor, 0), actor, count)
                    for before, time, actor, count in self._waiting[signal]
                )

    def _play_until_steady(self, period: Period, turns: int) -> int:
        """Gives the turns that are left."""
        flows = period.flows
        actors = [actor for group in flows.groups for actor in group]
        history = [np.array([self._times[each] for each in actors])]
        for played in range(1, turns + 1):
            self._play(period.events)
            history.append(np.array([self._times[each] for each in actors]))
            last = np.diff(history[-3:], axis=0)
            if played == _MOST_TURNS or (played > 1 and np.allclose(last[0], last[1], rtol=_STEADY, atol=0)):
                # Where turns alternate, their mean. Those that still run ahead will be held back to the slowest.
                over = 1 if played < _MOST_TURNS else _MOST_TURNS // 2
                own = dict(zip(actors, (history[-1] - history[-1 - over]) / over, strict=True))
                slowest = [reduce(self._later, (own[each] for each in group)) for group in flows.groups]
                self._steady[period] = {
                    actor: length if np.ndim(length) else float(length)
                    for group, length in zip(flows.groups, slowest, strict=True)
                    for actor in group
                }
                return turns - played
        return 0
