"""Skips periods of a run that makes a trace, and notes them as repeats of its chunks.

A period only copies entries of clocks, takes their maxima, and enters a channel's newest count. So for one channel, if
each entry either stands still or gains that channel's bytes of a period, and those that gain are all ahead of those
that stand, every further period does the same.
"""

from dataclasses import dataclass
from functools import cached_property
from types import FrameType
from typing import TYPE_CHECKING, cast

import numpy as np

from aiefold.sim.ordering.periods_with_clocks import PeriodsWithClocks
from aiefold.sim.ordering.trace import CHUNK_HEAD, Integers, Repeat
from aiefold.sim.ordering.vector_clocks import ClockedSemaphore
from aiefold.sim.periods import Snapshot
from aiefold.sim.semaphores import Counts

if TYPE_CHECKING:
    from aiefold.sim.ordering.tracer import Tracer


@dataclass
class _Clocks:
    #: Those of the actors, and then those that wait in semaphores.
    vectors: list[Integers]
    moved_bytes: Integers
    time: int
    effects: int

    @cached_property
    def table(self) -> Integers:
        """Clocks of different kinds end alike."""
        width = 2 * len(self.moved_bytes)
        nothing = np.zeros(width // 2, np.int64)
        parts = [
            part for each in self.vectors for part in ((each[-width:],) if len(each) >= width else (nothing, each))
        ]
        return np.concatenate(parts).reshape(-1, width)


class TracedPeriods(PeriodsWithClocks):
    _array: "Tracer"
    #: A mem tile may send an object 63 times, and the clocks take several snapshots to settle in each.
    most_snapshots = 512

    def _snapshot(self, frame: FrameType | None) -> Snapshot:
        for sink in self._sinks:
            cast(ClockedSemaphore, sink.data).join_clocks()
        snapshot = super()._snapshot(frame)
        snapshot.place.append(
            [(at, total - each.acquired) for at, each in enumerate(self._clocked) for total, _ in each.clocks]
        )
        # The logs of shared buffers need every use. A period without one could only order those around it further.
        snapshot.place.append(self._array.logged_uses)
        return snapshot

    def _carried(self) -> _Clocks:
        tracer = self._array
        vectors = [actor.parts[Counts.DATA].copy() for actor in tracer.actors.values()]
        vectors += [clock for each in self._clocked for _, clock in each.clocks]
        moved = list(map(tracer.progress, tracer.pushed_channels))
        return _Clocks(vectors, np.array(moved), tracer.time, tracer.effects)

    def _carries(self, then: Snapshot, now: Snapshot) -> bool:
        return not self._array.has_slack and _gains(then.carried, now.carried) is not None

    def _skip(self, then: Snapshot, now: Snapshot, count: int) -> None:
        super()._skip(then, now, count)
        tracer, before, after = self._array, cast(_Clocks, then.carried), cast(_Clocks, now.carried)
        gain_each, standing = cast(tuple[Integers, Integers], _gains(before, after))
        gains, per_period = iter(count * gain_each), np.tile(after.moved_bytes - before.moved_bytes, 2)
        for actor in tracer.actors.values():
            actor.parts[Counts.DATA] += next(gains)
        for semaphore in self._clocked:
            for at, (total, clock) in enumerate(list(semaphore.clocks)):
                later, gain = clock.copy(), next(gains)[-len(clock) :]
                later[-len(gain) :] += gain
                semaphore.clocks[at] = total, later
        time, effects = after.time - before.time, after.effects - before.effects
        tracer.time += count * time
        tracer.effects += count * effects
        standing = np.concatenate([[-1] * CHUNK_HEAD, standing])
        for repeats, start, period in zip(tracer.repeats, after.moved_bytes, per_period, strict=False):
            if period:
                repeats.append(Repeat(start, count, np.concatenate([[period, time, effects], per_period]), standing))


def _gains(before: _Clocks, after: _Clocks) -> tuple[Integers, Integers] | None:
    """What each clock gains in a period, and the highest entries that stand still. None if that may change."""
    per_period = np.tile(after.moved_bytes - before.moved_bytes, 2)
    old, new = before.table, after.table
    gains = new - old
    standing = np.where(gains == 0, old, -1).max(axis=0)
    is_steady = ((gains == 0) | ((gains == per_period) & (old > standing))).all()
    return (gains, standing) if is_steady else None
