"""Where the time of a log goes: what each actor does when, and the critical path. The clock tells it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from aiefold.sim.timing.event_log import GIVE, REPEAT, SEQUENCE, TAKE, WORK, EventLog, Period
from aiefold.sim.timing.work import Move

#: Its start and end, and WORK with an index into the log's works, TAKE with the signal that it stalls on, or REPEAT
#: with the length of each of the turns that are folded.
Interval = tuple[float, float, int, Any]
#: How often a path has each WORK of an actor, and each TAKE that stalls it, by kind, actor and index.
Steps = dict[tuple[int, int, int], float]
#: By actor, and by "work" or the kind of signal that it stalls on.
Spent = dict[tuple[int, str], float]


class _Mark(NamedTuple):
    paths: list[int]
    spent: Spent
    ends: list[float]
    interval_counts: list[int]


class _Turn(NamedTuple):
    """One of a steady period."""

    lengths: dict[int, float]
    cycles: dict[int, Steps]
    spent: Spent
    #: By actor: the length of one or a few whole turns, and their intervals from time 0.
    samples: dict[int, tuple[float, list[Interval]]]


class Breakdown:
    total: float

    def __init__(self, log: EventLog, costs: Sequence[float], *, with_intervals: bool) -> None:
        self._log, self._costs, self._with_intervals = log, costs, with_intervals
        self.intervals: list[list[Interval]] = [[] for _ in log.tracks]
        self.spent: Spent = defaultdict(float)
        self._kinds = [each.kind for each in log.signals]
        self._ends = [0.0] * len(log.tracks)
        #: Each path is an earlier one, and then a step, or `Steps` and how often they are taken.
        self._tree: list[tuple[Any, ...]] = [()]
        #: For each actor, the longest path to where it stands.
        self.paths = [0] * len(log.tracks)
        self._turns: dict[Period, _Turn] = {}
        #: The log has a move as its sender's work, but it keeps the channel at the other end busy too.
        self.receivers = {
            what: actor for kind, actor, what, _ in log.counts if kind == TAKE and self._kinds[what] == "data"
        }
        self._is_move = [isinstance(each, Move) for each in log.works]
        self._last_work = [0] * len(log.tracks)

    def worked(self, actor: int, work: int, end: float) -> None:
        self._tree.append((self.paths[actor], WORK, actor, work))
        self.paths[actor], self._last_work[actor] = len(self._tree) - 1, work
        self._spend(actor, end, WORK, work, "work")

    def stalled(self, actor: int, signal: int, end: float, giver_path: int) -> None:
        self._tree.append((giver_path, TAKE, actor, signal))
        self.paths[actor] = len(self._tree) - 1
        self._spend(actor, end, TAKE, signal, self._kinds[signal])

    def arrived(self, sender: int, signal: int, end: float) -> None:
        if self._is_move[work := self._last_work[sender]]:
            self._spend(self.receivers[signal], end - self._costs[work], TAKE, signal, "data")
            self._spend(self.receivers[signal], end, WORK, work, "work")

    def _spend(self, actor: int, end: float, kind: int, what: object, on: str) -> None:
        if end > (start := self._ends[actor]):
            self._ends[actor] = end
            self.spent[actor, on] += end - start
            if self._with_intervals:
                self.intervals[actor].append((start, end, kind, what))

    def mark(self) -> _Mark:
        return _Mark(list(self.paths), dict(self.spent), list(self._ends), list(map(len, self.intervals)))

    def settled(self, period: Period, marks: Sequence[_Mark], own_lengths: Sequence[float]) -> None:
        """Its further turns are like those between the marks."""
        then, turns = marks[0], len(marks) - 1
        lengths, cycles = dict[int, float](), dict[int, Steps]()
        for group in period.flows.groups:
            slowest = max(group, key=own_lengths.__getitem__)
            # Both paths end alike, so they differ by the cycle that sets the pace.
            steps = self._steps_between(then.paths[slowest], self.paths[slowest])
            scale = own_lengths[slowest] / (self._time_of(steps) or 1)
            cycle = {step: count * scale for step, count in steps.items()}
            cycles |= dict.fromkeys(group, cycle)
            lengths |= dict.fromkeys(group, own_lengths[slowest])
        for kind, actor, what, _ in period.counts:
            if kind == GIVE and what in self.receivers:
                lengths.setdefault(self.receivers[what], lengths[actor])
        spent = {key: (time - then.spent.get(key, 0)) / turns for key, time in self.spent.items()}
        samples = {actor: self._sample(actor, marks, length) for actor, length in lengths.items()}
        self._turns[period] = _Turn(lengths, cycles, spent, samples)

    def _sample(self, actor: int, marks: Sequence[_Mark], length: float) -> tuple[float, list[Interval]]:
        """An actor that still runs ahead will stall for the rest of each turn's `length`."""
        own = marks[-1].ends[actor] - marks[0].ends[actor]
        slack, shift = max(0, length - own / (len(marks) - 1)), -marks[0].ends[actor]
        sample: list[Interval] = []
        for first, last in pairwise(marks):
            turn = self.intervals[actor][first.interval_counts[actor] : last.interval_counts[actor]]
            now, shift = first.ends[actor] + shift, shift + slack
            sample += [(now, now + slack, TAKE, each[3]) for each in turn if each[2] == TAKE and slack][:1]
            sample += ((start + shift, end + shift, kind, what) for start, end, kind, what in turn)
        return marks[-1].ends[actor] + shift, sample

    def repeated(self, period: Period, turns: int) -> None:
        turn = self._turns[period]
        for actor, length in turn.lengths.items():
            now, (sampled, sample) = self._ends[actor], turn.samples[actor]
            self._ends[actor] = last = now + turns * length
            # A REPEAT stands for what comes just before it, and the turn that has just ended may not be a steady one.
            self.intervals[actor] += (
                (now + start, min(now + end, last), kind, what)
                for start, end, kind, what in sample
                if now + start < last
            )
            if sample and now + sampled < last:
                self.intervals[actor].append((now + sampled, last, REPEAT, sampled))
            self.paths[actor] = self.extended(self.paths[actor], period, actor, turns)
        for key, time in turn.spent.items():
            self.spent[key] += turns * time

    def extended(self, path: int, period: Period, actor: int, turns: int) -> int:
        self._tree.append((path, REPEAT, self._turns[period].cycles.get(actor, {}), turns))
        return len(self._tree) - 1

    def critical_path(self) -> Steps:
        return self._steps_between(0, self.paths[SEQUENCE])

    def _steps_between(self, earlier: int, later: int) -> Steps:
        counts = Counter[Any]()
        while earlier != later:
            if later > earlier:
                sign, (later, kind, first, second) = 1, self._tree[later]
            else:
                sign, (earlier, kind, first, second) = -1, self._tree[earlier]
            if kind == REPEAT:
                counts.update({step: sign * second * count for step, count in first.items()})
            else:
                counts[kind, first, second] += sign
        return dict(+counts)

    def _time_of(self, steps: Steps) -> float:
        return sum(count * self._costs[what] for (kind, _, what), count in steps.items() if kind == WORK)
