"""A DMA channel: it works through its queue of tasks, one BD at a time."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from aiefold.model.bd import Bd, Origin
from aiefold.model.machine import Port
from aiefold.sim.known_headers import KnownHeaders
from aiefold.sim.memory import Storage
from aiefold.sim.semaphores import Process, Semaphore, Steps
from aiefold.sim.streams import Bytes, Sender, StreamSink, take_bytes

if TYPE_CHECKING:
    from aiefold.sim.taped.channels import TapedChannel

FOREVER = 2**63
#: A shim's MM2S task ends once its data is read. On npu2 that was measured at 1,580 words ahead of the stream.
READ_AHEAD_BYTES = 6400

#: Runs the array until a semaphore has a level, and says whether it has.
Pull = Callable[[Semaphore, int], bool]


class LoadedBd(NamedTuple):
    """A BD, with its locks and streams looked up."""

    bd: Bd
    length_bytes: int
    acquire: Semaphore | None
    acquire_value: int
    release: Semaphore | None
    release_value: int
    sinks: tuple[StreamSink, ...]
    #: The sinks that keep the packet header, and the arbiters of the sinks that have several senders.
    header_sinks: tuple[StreamSink, ...]
    arbiters: tuple[Semaphore, ...]


class QueuedTask(NamedTuple):
    """A task in a queue."""

    origin: Origin
    bds: tuple[LoadedBd, ...]
    loops_to: int | None
    runs: int
    token: bool

    @property
    def length_bytes(self) -> float:
        return inf if self.loops_to is not None else self.runs * sum(loaded.length_bytes for loaded in self.bds)


class DmaChannel(Sender):
    def __init__(
        self,
        port: Port,
        label: str,
        storage: Storage | KnownHeaders | None,
        loop_range: Callable[[Process, int, int, int], Iterable[int]],
        touch: Callable[[Bd, bool], None] | None,
        send_packet: Callable[..., Steps],
    ) -> None:
        super().__init__(f"the DMA of {label}", None)
        self.port = port
        self.label = label
        self.pad_value = 0
        self.object_bytes: int | None = None
        #: Every task so far, and the total bytes moved at the end of each.
        self.tasks: list[QueuedTask] = []
        self.ends: list[float] = []
        self.finished = Semaphore(f"the end of a task on {label}")
        self.tokens = Semaphore(f"a token from {label}")
        self.at_mark = Semaphore(f"room at the end of {label}")
        self.finished.producers = self.tokens.producers = self.at_mark.producers = (self,)
        self.reads_ahead = port.sends and not port.tile[1]
        #: Which repetition of the current task is running, and which BD of it, from 0.
        self.run = self.bd_index = 0
        self.storage = storage
        #: In the storage's place, where the data follows on a tape.
        self.taped: TapedChannel | None = None
        self._loop_range = loop_range
        self._touch = touch
        self._send_packet = send_packet
        self._first_open = 0
        #: What tasks that have ended early have read, by their index, their run and the `id` of the BD.
        self._read: dict[tuple[int, int, int], Bytes | None] = {}
        self.steps = self.run_queue()

    def push(self, task: QueuedTask) -> None:
        self.tasks.append(task)
        if self.taped:
            self.taped.push(task)
        self.ends.append((self.ends[-1] if self.ends else 0) + task.length_bytes)

    def skip_over(self, tasks: list[QueuedTask]) -> None:
        """As if these were pushed, and as many had ended."""
        for task in tasks:
            self.push(task)
        self.tokens.level += sum(task.token for task in self.tasks[self.finished.level :][: len(tasks)])
        self.finished.level += len(tasks)
        self._first_open += len(tasks)

    def forget_tasks(self, *, is_stuck: bool) -> int:
        """Between launches, once all have ended. Gives the bytes that they moved. Nothing runs behind a stuck one."""
        if is_stuck:
            del self.tasks[self.finished.level + 1 :], self.ends[self.finished.level + 1 :]
        if self.finished.level < len(self.tasks):
            return 0
        moved, self.tasks, self.ends, self._read = self.moved, [], [], {}
        self.moved = self._first_open = self.finished.level = self.tokens.level = 0
        return moved

    @property
    def open_tasks(self) -> range:
        """Those that may be incomplete. MM2S is done once its data is taken; S2MM may still be writing to memory."""
        first = max(self._first_open, self.finished.level)
        while self.port.sends and first < len(self.tasks) and self.ends[first] <= self.moved:
            first += 1
        self._first_open = first
        return range(first, len(self.tasks))

    def must_send(self, index: int) -> float:
        """The fewest bytes that have entered the stream when this task ends."""
        if not self.reads_ahead:
            return self.ends[index]
        least = self.ends[index] - READ_AHEAD_BYTES
        for at in range(index, self.finished.level - 1, -1):
            if self.ends[at] <= least:
                break
            # Nothing is read ahead of a lock.
            if any(loaded.acquire for loaded in self.tasks[at].bds):
                return max(least, self.ends[at] - self.tasks[at].bds[-1].length_bytes + 1)
        return least

    def end_early(self, index: int, pull: Pull) -> bool:
        """Whether a shim can read all of this task's data. If so it ends, and the receivers have run no further."""
        if not self.reads_ahead:
            return False
        self.mark = least = self.must_send(index)
        is_read = self.moved >= least or pull(self.at_mark, self.at_mark.level + 1)
        self.mark = inf
        if is_read and self.taped:
            self.taped.read_ahead(self.tasks[index + 1 :])
        for at in (at for at in self.open_tasks if is_read and at <= index):
            self._first_open, task = at + 1, self.tasks[at]
            # From here on the host's bytes may be written.
            for run in range(self.run if self._is_running(at) else 0, task.runs):
                for bd, *_ in task.bds if isinstance(self.storage, Storage) else ():
                    self._read[at, run, id(bd)] = self._data(bd, at, run)
        return is_read

    def _is_running(self, index: int) -> bool:
        return self.finished.level == index and self.moved > self.ends[index] - self.tasks[index].length_bytes

    def run_queue(self) -> Steps:
        while True:
            while self.finished.level == len(self.tasks):
                self.waiting = None
                yield False
            task, self.run = self.tasks[self.finished.level], 0
            if task.loops_to is None:
                yield from self._runs(zip(self._loop_range(self, 0, task.runs, 1), repeat(task.bds)))
            else:
                cycle = zip(self._loop_range(self, 0, FOREVER, 1), repeat(self._ring(task)))
                yield from self._runs(chain([(0, task.bds[: task.loops_to])], cycle))
            # Or the next task would seem to be in its last run before it starts.
            self.run = 0
            if self.finished.release(1) | (task.token and self.tokens.release(1)):
                yield True

    def _ring(self, task: QueuedTask) -> tuple[LoadedBd, ...]:
        """The tape knows which buffer is next, so one of several like BDs will do, and the engine repeats sooner."""
        ring = task.bds[task.loops_to :]
        effects = [(each.bd.origin, each.bd.locks_and_packet, each[1:]) for each in ring] if self.taped else ()
        return ring[: period_of(effects)] if effects else ring

    def _runs(self, runs: Iterable[tuple[int, tuple[LoadedBd, ...]]]) -> Steps:
        storage, sends, touch = self.storage, self.port.sends, self._touch
        note = self.taped and self.taped.note
        for self.run, bds in runs:
            for self.bd_index, loaded in enumerate(bds):
                bd, length, acquire, wanted, release, amount, sinks, header_sinks, arbiters = loaded
                origin = bd.origin
                if acquire is not None:
                    while not (acquire.acquire(-wanted) if wanted < 0 else acquire.acquire_equal(wanted)):
                        yield self.block(acquire, origin)
                if touch:
                    touch(bd, not sends)
                if not sends:
                    # As `receive`, without the cost of a generator for each BD.
                    if sinks[0].room.release(length):
                        yield True
                    while not sinks[0].data.acquire(length):
                        yield self.block(sinks[0].data, origin)
                    self.moved += length
                    if note:
                        note()
                    elif storage:
                        storage.write(bd, iteration_of(bd, self.run), take_bytes(sinks[0].chunks, length))
                else:
                    if note:
                        note()
                    data = self._data(bd, self.finished.level, self.run) if storage else None
                    if arbiters or header_sinks:
                        yield from self._send_packet(self, bd, (sinks, header_sinks), data)
                    else:
                        yield from self.send(sinks, length, data, origin)
                if release is not None:
                    self.origin = origin
                    if release.release(amount):
                        yield True

    def _data(self, bd: Bd, index: int, run: int) -> Bytes | None:
        assert self.storage
        early = self._read and self._read.pop((index, run, id(bd)), None)
        return early or self.storage.read(bd, iteration_of(bd, run), self.pad_value)


def period_of(ring: Sequence[object]) -> int:
    return next(n for n in range(1, len(ring) + 1) if not len(ring) % n and ring[n:] == ring[: len(ring) - n])


def iteration_of(bd: Bd, run: int) -> int:
    return (bd.first_iteration + run) % bd.shape.iteration.size
