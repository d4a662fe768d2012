"""Skips periods of a search for races.

Counts in clocks are only copied, compared, and raised above all others of their actor. So all that matters of them is
their order. If a period keeps that, each further one finds the same races, and the clocks can stay as they are.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.kernel_reach import locks_set_by
from aiefold.sim.ordering.access_log import Site
from aiefold.sim.ordering.periods_with_clocks import PeriodsWithClocks
from aiefold.sim.ordering.shared_buffers import SharedBuffer
from aiefold.sim.ordering.trace import Integers
from aiefold.sim.ordering.vector_clocks import Actor
from aiefold.sim.periods import Snapshot
from aiefold.sim.semaphores import Process

if TYPE_CHECKING:
    from aiefold.sim.races.quick_run import QuickRun


Uses = dict[tuple[Site, int], int]


@dataclass
class Kept:
    """What a run keeps besides its engine."""

    #: What must be equal.
    place: list[object] = field(default_factory=list)
    clocks: list[Integers] = field(default_factory=list)
    #: Single counts, and the indices of their actors.
    counts: list[int] = field(default_factory=list)
    actors: list[int] = field(default_factory=list)
    #: For each buffer that the sequence has written, the writes that may yet be in a race.
    writes: list[set[Site]] = field(default_factory=list)

    def add_count(self, actor: int, count: int) -> None:
        self.counts.append(count)
        self.actors.append(actor)


class _Order(NamedTuple):
    place: list[object]
    writes: list[set[Site]]
    #: The single counts and then the clocks, and the actors of the former.
    counts: Integers
    actors: list[int]


class ClockedPeriods(PeriodsWithClocks):
    _array: "QuickRun"
    sees_addresses = True

    @cached_property
    def compared(self) -> list[Actor]:
        """Those whose counts can show a race: the sequence, and who uses a watched buffer or a lock that it sets."""
        run = self._array
        users = {user for buffer in run.logs for user in buffer.users}
        takers = {
            each for key in locks_set_by(run.machine.steps, run.machine.device) for each in run.lock(key).consumers
        }
        *parts, sequence = run.actors.values()
        return [*(each for each in parts if user_of(each.process) in users or each.process in takers), sequence]

    def _snapshot(self, frame: FrameType | None) -> Snapshot:
        snapshot = super()._snapshot(frame)
        snapshot.place.append(snapshot.carried.place)
        return snapshot

    def _carried(self) -> _Order:
        run, kept = self._array, self._kept()
        place, clocks, counts = kept.place, kept.clocks, kept.counts
        for at, semaphore in enumerate(self._clocked):
            for total, clock in semaphore.clocks:
                place += at, total - semaphore.acquired
                clocks.append(clock)
        clocks += [actor.parts[0] for actor in run.actors.values()]
        for actor in self.compared:
            # A channel passes this on from within a BD.
            kept.add_count(actor.index, actor.clock[actor.index] - 1)
        for buffer, log in run.logs.items():
            for actor, uses in log.last_uses():
                self._uses(buffer, actor, uses, kept)
        for ring in run.rings:
            turns = ring.turns
            place.append(turns is not None and (turns.start > 0, turns.start % len(ring.bds), turns.stop - turns.start))
        table = np.concatenate(clocks).reshape(len(clocks), -1)[:, [actor.index for actor in self.compared]]
        return _Order(place, kept.writes, np.concatenate([counts, table.ravel()], dtype=np.int32), kept.actors)

    def _kept(self) -> Kept:
        return Kept([len(self._array.logs)])

    def _uses(self, buffer: SharedBuffer, actor: Actor, uses: Uses, kept: Kept) -> None:
        kept.place.append(list(uses))
        kept.counts += uses.values()
        kept.actors += [actor.index] * len(uses)

    def _carries(self, then: Snapshot, now: Snapshot) -> bool:
        old, new = cast(Iterable[_Order], (then.carried, now.carried))
        if not np.array_equal(is_known := old.counts > 0, new.counts > 0):
            return False
        columns = [actor.index for actor in self.compared]
        actors = np.concatenate([old.actors, np.resize(columns, len(is_known) - len(old.actors))])[is_known]
        before, after = (actors << 32 | each.counts[is_known] for each in (old, new))
        order = np.argsort(before)
        return np.array_equal(np.sign(np.diff(before[order])), np.sign(np.diff(after[order])))


def user_of(process: Process) -> Hashable:
    """What stands for it among a buffer's users."""
    return process.port if isinstance(process, DmaChannel) else getattr(process, "tile", None)
