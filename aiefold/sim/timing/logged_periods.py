"""Rolls up the periods of a log, and knows them again.

The engine plays a period twice before it skips it, each time that it comes to it. A log is clocked several times, so
here one that has been skipped before is skipped at once, also in a later task that does the same.
"""

from collections import Counter, deque
from collections.abc import Collection, Iterator
from operator import sub
from types import FrameType
from typing import NamedTuple

from aiefold.sim.periods import Periods, Snapshot, place_in_any_task
from aiefold.sim.rounds import effects_of
from aiefold.sim.semaphores import Loop, Process
from aiefold.sim.tile_array import TileArray
from aiefold.sim.timing.event_log import REPEAT, Event, Period

_MOST_KNOWN = 16


class _LogPlace(NamedTuple):
    events: int
    #: How many tasks have begun and ended. None between the sequence's steps, where that may differ.
    tasks: tuple[int, int] | None
    #: For a snapshot that stands for the start of a known period.
    period: Period | None = None


class LoggedPeriods(Periods):
    def __init__(self, array: TileArray, events: list[Event]) -> None:
        super().__init__(array, joins_runs=True)
        self._events = events
        self._periods: dict[tuple[Event, ...], Period] = {}
        #: Each with its first and its last snapshot. A write to a tile ends their use.
        self.known: deque[tuple[Period, Snapshot, Snapshot]] = deque(maxlen=_MOST_KNOWN)
        self._is_between_steps = False
        #: The tasks that each actor has begun.
        self.starts = Counter[int]()

    def between_steps(self, pushed: Collection[Process], host_state: object) -> Snapshot:
        self._is_between_steps = True
        now = super().between_steps(pushed, host_state)
        self._is_between_steps = False
        return now

    def _list_parts(self) -> None:
        if not self._is_between_steps:
            self._pushed = {each for each in self._array.channels.values() if not each.port.tile[1]}
        super()._list_parts()

    def _place_of_running(self, frame: FrameType) -> object:
        if frame.f_code.co_name == "pull" and frame.f_back and frame.f_back.f_code.co_name == "_pull":
            return None  # Which wait of the sequence this is for.
        if frame.f_globals.get("__name__", "").endswith(("host", "recording")):
            return None
        if frame.f_code.co_name in ("_runs", "run_queue", "send"):
            return place_in_any_task(frame)
        return super()._place_of_running(frame)

    def _snapshot(self, frame: FrameType | None) -> Snapshot:
        now = super()._snapshot(frame)
        # A ring of BDs starts only once.
        now.place.append(len(self.starts))
        if not self._is_between_steps:
            for channel in (each for each in self._channels if each in self._pushed):
                now.place.append(
                    [effects_of(task._replace(runs=0)) for task in channel.tasks[channel.finished.level :][:1]]
                )
        return now

    def _carried(self) -> _LogPlace:
        tasks = self.starts.total(), sum(each.finished.level for each in self._channels)
        return _LogPlace(len(self._events), None if self._is_between_steps else tasks)

    def periods_left(self, then: Snapshot, now: Snapshot, turning: Loop | None = None) -> float:
        return super().periods_left(then, now, turning) if then.carried.tasks == now.carried.tasks else 0

    def _recalled(self, now: Snapshot) -> Iterator[Snapshot]:
        for period, start, end in self.known:
            if end.place == now.place and _begins_alike(start, end, now):

                def back(had: list[int], has: list[int], at: list[int]) -> list[int]:
                    return list(map(sub, at, map(sub, has, had)))

                yield now._replace(
                    left=back(start.left, end.left, now.left),
                    counters={
                        key: back(start.counters[key], end.counters[key], at) for key, at in now.counters.items()
                    },
                    work=now.work - (end.work - start.work),
                    carried=now.carried._replace(period=period),
                )

    def _skip(self, then: Snapshot, now: Snapshot, count: int) -> None:
        super()._skip(then, now, count)
        if (period := then.carried.period) is None:
            events = tuple(self._events[then.carried.events : now.carried.events])
            period = self._periods.setdefault(events, Period(events))
            if now.carried.tasks is not None:
                self.known.appendleft((period, then, now))
        self._events.append((REPEAT, 0, period, count))


def _begins_alike(start: Snapshot, end: Snapshot, now: Snapshot) -> bool:
    """Whatever comes round within the period must stand now where it stood at its ends."""
    for first, last, left, left_now in zip(start.loops, end.loops, end.left, now.left, strict=True):
        if first is not last and left != left_now:
            return False
    for amount, use in (("unsent", "moved"), ("level", "releases")):
        columns = (each.counters[name] for name in (amount, use) for each in (start, end))
        for had, has, used, used_since, at in zip(*columns, now.counters[amount], strict=False):
            if bool(has) != bool(at) or (had == has != at and used != used_since):
                return False
    return True
