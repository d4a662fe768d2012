"""The sequence as an actor with a clock, whose writes are uses of tile memory."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from aiefold.access.registers import WORD_BYTES, WORD_MASK
from aiefold.model.bd import Origin
from aiefold.model.replay import Step
from aiefold.model.sequence import BlockWrite, Task, Write, words_of
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.host import Host
from aiefold.sim.ordering.access_log import Site
from aiefold.sim.ordering.shared_buffers import SEQUENCE, word_in_memory
from aiefold.sim.ordering.vector_clocks import Part
from aiefold.sim.races.exact_semaphores import TaskEnds
from aiefold.sim.rounds import Skipped
from aiefold.sim.semaphores import Semaphore

if TYPE_CHECKING:
    from aiefold.sim.races.exact_run import ExactRun


class ClockedHost(Host):
    """A push comes before its task, and a task before the wait for it. A write that changes nothing is no use."""

    _array: "ExactRun"

    def __init__(self, run: "ExactRun", launches: int) -> None:
        super().__init__(run)
        #: For each write of a word, its part of a watched buffer, unless it changes nothing.
        self._uses = deque(_changed_parts(run, launches))
        self._left = Counter(part[0] for part in self._uses if part)
        taken = (each for tokens in self._tokens.taken.values() for each in tokens)
        run.awaited = {id(self._tasks[self._tokens.pushes[name][task]]) for name, _, task in taken if task is not None}
        run.drop([each for each in run.logs if each.writers == {SEQUENCE} and not self._left[each]])

    def _do(self, step: Step) -> None:
        if isinstance(step, Task):
            channel = self._channel(step.channel)
            cast(TaskEnds, channel.finished).pushes[len(channel.tasks)] = self._array.running.published()
        super()._do(step)

    def _state(self) -> object:
        """A word's value decides whether the next write changes it."""
        run = self._array
        watched = (each for each in self._parameters if run.part(*each, each[1] + WORD_BYTES))
        return super()._state(), {each: run.storage.read_word(*each) for each in watched}

    def _note_skip(self, skipped: Skipped) -> None:
        for step in (self._steps[at] for at in skipped.period):
            if isinstance(step, Task):
                cast(TaskEnds, self._channel(step.channel).finished).skip_over(skipped.times)
            elif isinstance(step, Write | BlockWrite):
                for _ in range(len(list(words_of(step))) * skipped.times):
                    if part := self._uses.popleft():
                        self._left[part[0]] -= 1

    def _await(self, semaphore: Semaphore, level: int, origin: Origin, channel: DmaChannel, task: int) -> None:
        super()._await(semaphore, level, origin, channel, task)
        ends = channel.finished
        assert isinstance(ends, TaskEnds)
        if task < ends.level and task in ends.clocks:
            self._array.running.learn(ends.clocks.pop(task))

    def _write(self, origin: Origin, address: int, value: int, mask: int) -> None:
        run = self._array
        run.setter = origin
        super()._write(origin, address, value, mask)
        if part := self._uses.popleft():
            run.log(Site(run.running, origin, writes=True), part)
            self._left[buffer := part[0]] -= 1
            if not self._left[buffer] and buffer.writers == {SEQUENCE}:
                run.unaware[buffer] = run.running.clock[run.running.index], buffer.users - {SEQUENCE}


def _changed_parts(run: "ExactRun", launches: int) -> Iterator[Part | None]:
    words = [word for step in run.machine.steps if isinstance(step, Write | BlockWrite) for word in words_of(step)]
    values: dict[int, int] = {}
    for address, value, mask in words * launches:
        place = word_in_memory(run.machine, address)
        if part := place and run.part(*place):
            assert place
            old = values[address] if address in values else run.storage.read_word(*place[:2])
            values[address] = (old & ~mask | value & mask) & WORD_MASK
            part = part if values[address] != old or part[0].writers != {SEQUENCE} else None
        yield part
