"""Gives an event log its times: each event happens as soon as those that it waits for have.

A cost is a float, or an array with one for each of several variants, which are then clocked at once.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from aiefold.sim.timing.breakdown import Breakdown
from aiefold.sim.timing.event_log import GIVE, LATEST, REPEAT, SEQUENCE, WORK, Event, EventLog, Period

Time = Any
#: A period is clocked until its turns take as long as each other, within this share.
_STEADY = 1e-6
#: Or else so often. The mean of the later half then also suits turns that alternate in twos or threes.
_MOST_TURNS = 12
#: A turn of so many events outlasts any filling of the fifos.
_LONG_TURN, _MOST_LONG_TURNS = 5000, 2


def total_time(log: EventLog, costs: Sequence[Time], more: Mapping[int, Any] = {}) -> Time:
    """`costs` has one for each of the log's works.

    `more` adds to the initial levels of some signals: a number, or an array with that or 0 for each variant. More room
    is a deeper fifo. With more tokens each wait is for an earlier task, and the sequence waits for the rest at its end.
    """
    return _Stopwatch(log, costs, more, None).played()


def breakdown(log: EventLog, costs: Sequence[float], *, with_intervals: bool = True) -> Breakdown:
    found = Breakdown(log, costs, with_intervals=with_intervals)
    found.total = _Stopwatch(log, costs, {}, found).played()
    return found


class _Stopwatch:
    def __init__(self, log: EventLog, costs: Sequence[Time], more: Mapping[int, Any], notes: Breakdown | None) -> None:
        self._log, self._costs, self._notes = log, costs, notes
        self._later: Callable[[Time, Time], Time] = np.maximum if np.ndim(costs[0]) else max
        self._times: list[Time] = [costs[0] * 0] * len(log.tracks)
        self._paths = notes.paths if notes else [0] * len(log.tracks)
        self._more = {at: int(np.max(each)) for at, each in more.items()}
        #: What to add to the time of a GIVE, so that only the variants without more wait for it.
        self._masks = {at: np.where(each, -np.inf, 0) for at, each in more.items() if np.ndim(each)}
        self._given = [each.initial + self._more.get(at, 0) for at, each in enumerate(log.signals)]
        self._taken = [0] * len(log.signals)
        #: For each GIVE that is not drawn on yet: the total given before it, its time, its actor, and that one's path.
        self._waiting: list[deque[tuple[int, Time, int, int]]] = [deque() for _ in log.signals]
        self._steady: dict[Period, dict[int, Time]] = {}

    def played(self) -> Time:
        self._play(self._log.events)
        put_off = (at for at in self._more if self._log.signals[at].kind in ("token", "dram"))
        return reduce(self._later, (time for at in put_off for time in self._spared(at)), self._times[SEQUENCE])

    def _spared(self, signal: int) -> list[Time]:
        """The times of the GIVEs that would have been drawn on without more."""
        limit = self._taken[signal] + self._more[signal]
        return [each[1] for each in self._waiting[signal] if each[0] < limit]

    def _play(self, events: Sequence[Event]) -> None:
        times, given, taken, waiting, paths = self._times, self._given, self._taken, self._waiting, self._paths
        costs, later, masks, notes = self._costs, self._later, self._masks, self._notes
        receivers, has_variants = notes.receivers if notes else {}, later is not max
        for kind, actor, what, amount in events:
            if kind == GIVE:
                waiting[what].append((given[what], times[actor], actor, paths[actor]))
                given[what] += amount
                if what in receivers and notes:
                    notes.arrived(actor, what, times[actor])
            elif kind == WORK:
                times[actor] = times[actor] + costs[what]
                if notes:
                    notes.worked(actor, what, times[actor])
            elif kind == REPEAT:
                self._repeat(what, amount)
            else:
                queue = waiting[what]
                taken[what] = drawn = taken[what] + amount
                while queue and (queue[0][0] < drawn or kind == LATEST):
                    _, time, _, path = queue.popleft()
                    if has_variants:
                        times[actor] = later(times[actor], time)
                    elif time > times[actor]:
                        times[actor] = time
                        if notes:
                            notes.stalled(actor, what, time, path)
                if masks and what in masks:
                    for time in self._spared(what):
                        times[actor] = later(times[actor], time + masks[what])

    def _repeat(self, period: Period, turns: int) -> None:
        flows, notes = period.flows, self._notes
        if period not in self._steady:
            turns = self._play_until_steady(period, turns)
        if not turns:
            return
        gains = {actor: turns * length for actor, length in self._steady[period].items()}
        for actor, gain in gains.items():
            self._times[actor] = self._times[actor] + gain
        if notes:
            notes.repeated(period, turns)
        for signal, amount in flows.taken.items():
            self._taken[signal] += turns * amount
        for signal, amount in flows.given.items():
            queue, is_drawn_on = self._waiting[signal], signal in flows.taken
            # What only piles up keeps its times, and the turns that are skipped count as one GIVE at their end.
            later = [
                (
                    before + turns * amount if is_drawn_on else self._given[signal],
                    time + gains.get(actor, 0),
                    actor,
                    notes.extended(path, period, actor, turns) if notes else 0,
                )
                for before, time, actor, path in (queue if is_drawn_on or not queue else [queue[-1]])
            ]
            if is_drawn_on:
                queue.clear()
            queue += later
            self._given[signal] += turns * amount

    def _play_until_steady(self, period: Period, turns: int) -> int:
        """Gives the turns that are left."""
        groups, notes, is_long = period.flows.groups, self._notes, len(period.events) > _LONG_TURN
        most = _MOST_LONG_TURNS if is_long else _MOST_TURNS
        history, marks = [np.array(self._times)], [notes.mark()] if notes else []
        for played in range(1, turns + 1):
            self._play(period.events)
            history.append(np.array(self._times))
            marks += [notes.mark()] if notes else []
            last = np.diff(history[-2 if is_long else -3 :], axis=0)
            is_steady = (is_long or played > 1) and all(
                np.allclose(last[:, group], last[-1, group[0]], rtol=_STEADY, atol=0) for group in groups
            )
            if is_steady or played == most:
                over = 1 if is_steady else most // 2
                own = (history[-1] - history[-1 - over]) / over
                # Those that still run ahead will be held back to the slowest.
                slowest = [own[group].max(axis=0) for group in groups]
                self._steady[period] = {
                    actor: length if np.ndim(length) else float(length)
                    for group, length in zip(groups, slowest, strict=True)
                    for actor in group
                }
                if notes:
                    notes.settled(period, marks[-1 - over :], own.tolist())
                return turns - played
        return 0
