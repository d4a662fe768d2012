"""Locks, streams and the ends of tasks, each passing on all of a clock that every timing passes on."""

from functools import reduce
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from aiefold.sim.core import CoreProcess
from aiefold.sim.dma_channel import READ_AHEAD_BYTES, DmaChannel
from aiefold.sim.ordering.trace import Integers
from aiefold.sim.ordering.vector_clocks import Actor, ClockedSemaphore
from aiefold.sim.races.shared_locks import SharedLock
from aiefold.sim.semaphores import Counts, Semaphore
from aiefold.sim.tile_array import STREAM_SLACK_BYTES

if TYPE_CHECKING:
    from aiefold.sim.races.exact_run import ExactRun


class ExactLock(ClockedSemaphore):
    __slots__ = ("setting", "shared", "taker")
    _array: "ExactRun"

    def __init__(self, run: "ExactRun", what: str, level: int, most: int | None) -> None:
        super().__init__(run, Counts.LOCK, what, level, most)
        self.shared: SharedLock | None = None
        #: The sequence's clock when it last set this, and who has first taken that value, at which count.
        self.setting: Integers | None = None
        self.taker: tuple[Actor, int] | None = None

    @property
    def is_mutex(self) -> bool:
        """Cores that hold it in turn. Any order keeps them apart, so that of the run will do."""
        are_cores = all(isinstance(each, CoreProcess) for each in self.producers)
        return (
            are_cores
            and len(self.consumers) > 1
            and self.consumers == set(self.producers)
            and self.released - self.acquired <= 1
        )

    def _is_shared(self) -> bool:
        return False

    def release(self, amount: int) -> bool:
        if self.shared is None:
            return super().release(amount)
        self.shared.release(self._array.running, amount)
        return Semaphore.release(self, amount)

    def acquire(self, amount: int) -> bool:
        if not (Semaphore.acquire(self, amount) if self.shared else super().acquire(amount)):
            return False
        self._learn_of_sequence()
        run = self._array
        if self.shared and (loser := self.shared.acquire(run.running, amount)) is not None:
            run.taken_turns.setdefault(self, (run.running.process, list(run.actors)[loser]))
        return True

    def acquire_equal(self, value: int) -> bool:
        if not super().acquire_equal(value):
            return False
        self._learn_of_sequence()
        self._learn(inf)
        for releases in self.shared.releases.values() if self.shared else ():
            self._array.running.learn(releases.clocks[-1])
        return True

    def set(self, value: int) -> None:
        run, (taker, count) = self._array, self.taker or (None, 0)
        if taker and value != self.level and run.running.clock[taker.index] < count:
            run.early_sets.setdefault(self, (run.setter, taker.process))
        self.taker = None
        super().set(value)
        self.setting, self.shared = self._array.running.published(), self.shared and SharedLock(value, {})

    def _learn_of_sequence(self) -> None:
        actor = self._array.running
        if self.setting is not None:
            actor.learn(self.setting)
            self.taker = self.taker or (actor, actor.clock[actor.index])
        if self.shared:
            self._array.learn_of_push()


class ExactStream(ClockedSemaphore):
    """Data comes after what its sender has done. Room does after its receiver, less what the stream holds."""

    __slots__ = ("_slack",)
    _array: "ExactRun"

    def __init__(self, run: "ExactRun", counts: Counts, what: str, level: int) -> None:
        super().__init__(run, counts, what, level, None)
        self._slack = 0 if level else STREAM_SLACK_BYTES

    def _is_shared(self) -> bool:
        return False

    def join_later_clocks(self) -> None:
        """For data: its receiver learns of the first that comes, and then of all the rest at once."""
        later = []
        while self.clocks and self.clocks[-1][0] > self.acquired:
            later.append(self.clocks.pop())
        if later:
            self.clocks.append((later[-1][0], reduce(np.maximum, (clock for _, clock in later))))

    def _passed_on(self, releaser: Actor, amount: int) -> Integers:
        channel = releaser.process
        if not isinstance(channel, DmaChannel) or channel.moved + amount >= self._array.sends_until.get(releaser, inf):
            return releaser.published()
        return releaser.before_its_bd()

    def acquire(self, amount: int) -> bool:
        run, has_acquired = self._array, Semaphore.acquire(self, amount)
        if self._counts is Counts.ROOM:
            self.acquired += amount * has_acquired
            ahead = READ_AHEAD_BYTES * getattr(run.running.process, "reads_ahead", False)
            self._learn(self.acquired - self._slack - ahead)
        elif has_acquired or self.level:
            # A BD starts to write when its first data comes.
            self._learn(self.acquired + 1)
            if write := run.awaiting_data.pop(run.running, None):
                run.log(*write)
            self.acquired += amount * has_acquired
            self._learn(self.acquired)
        return has_acquired


class TaskEnds(Semaphore):
    __slots__ = ("_channel", "_run", "clocks", "pushes")

    def __init__(self, run: "ExactRun", channel: DmaChannel) -> None:
        super().__init__(channel.finished.what)
        self.producers, self._run, self._channel = (channel,), run, channel
        #: Both by the task's index: the sequence's clock at its push, until it starts, and the channel's at its end.
        self.pushes: dict[int, Integers] = {}
        self.clocks: dict[int, Integers] = {}

    def prune(self) -> None:
        """Forgets the ends that no wait will learn of. A poll may be waiting for the last."""
        tasks, awaited = self._channel.tasks, self._run.awaited
        for index in [each for each in self.clocks if each != self.level - 1]:
            if index >= self.level or id(tasks[index]) not in awaited:
                del self.clocks[index]

    def skip_over(self, tasks: int) -> None:
        self.pushes, self.clocks = (
            {index + tasks: clock for index, clock in each.items()} for each in (self.pushes, self.clocks)
        )

    def release(self, amount: int) -> bool:
        self.clocks[self.level] = self._run.actors[self._channel].published()
        return super().release(amount)
