"""Skips periods of a run on vector clocks. It advances the semaphores, and leaves the clocks to a subclass."""

from aiefold.sim.ordering.vector_clocks import ClockedSemaphore
from aiefold.sim.periods import Periods, Snapshot


class PeriodsWithClocks(Periods):
    def _list_parts(self) -> None:
        super()._list_parts()
        self._clocked = [each for each in self._counted["releases"] if isinstance(each, ClockedSemaphore)]
        self._counted |= {"acquired": self._clocked, "released": self._clocked}

    def _skip(self, then: Snapshot, now: Snapshot, count: int) -> None:
        super()._skip(then, now, count)
        for semaphore, had, has in zip(self._clocked, then.counters["acquired"], now.counters["acquired"], strict=True):
            for at, (total, clock) in enumerate(list(semaphore.clocks)):
                semaphore.clocks[at] = total + count * (has - had), clock
