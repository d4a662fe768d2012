"""A DMA channel: it works through its queue of tasks, one descriptor at a time."""

from collections.abc import Callable, Iterable
from itertools import chain, repeat
from math import inf
from typing import NamedTuple

from aiefold.access.registers import WORD_BYTES
from aiefold.model.bd import Bd, Origin
from aiefold.model.machine import Port
from aiefold.sim.memory import Storage
from aiefold.sim.semaphores import Semaphore, Steps
from aiefold.sim.streams import Inlet, Sender

FOREVER = 2**63


class LoadedBd(NamedTuple):
    """A descriptor, with its locks and streams looked up."""

    descriptor: Bd
    length_bytes: int
    acquire: Semaphore | None
    acquire_value: int
    release: Semaphore | None
    release_value: int
    inlets: tuple[Inlet, ...]
    #: Those that get the packet's header too, and the turns of those that others send to as well.
    header_inlets: tuple[Inlet, ...]
    turns: tuple[Semaphore, ...]


class QueuedTask(NamedTuple):
    """A task in a queue."""

    origin: Origin
    moves: tuple[LoadedBd, ...]
    loops_to: int | None
    runs: int
    token: bool

    @property
    def length_bytes(self) -> float:
        return inf if self.loops_to is not None else self.runs * sum(move.length_bytes for move in self.moves)


class DmaChannel(Sender):
    def __init__(
        self,
        port: Port,
        label: str,
        storage: Storage | None,
        turns: Callable[[int, int, int], Iterable[int]],
        touch: Callable[[Bd, bool], None] | None,
    ) -> None:
        super().__init__(f"the DMA of {label}", None)
        self.port = port
        self.label = label
        self.pad_value = 0
        self.object_bytes: int | None = None
        #: Every job so far, and what the channel will have moved at the end of each.
        self.jobs: list[QueuedTask] = []
        self.ends: list[float] = []
        self.finished = Semaphore(f"the end of a task on {label}")
        self.tokens = Semaphore(f"a token from {label}")
        self.finished.suppliers = self.tokens.suppliers = (self,)
        #: The run of its present job that it has reached.
        self.run = 0
        self._storage = storage
        self._turns = turns
        self._touch = touch
        self._first_open = 0
        self.steps = self._work()

    def push(self, job: QueuedTask) -> None:
        self.jobs.append(job)
        self.ends.append((self.ends[-1] if self.ends else 0) + job.length_bytes)

    @property
    def open_jobs(self) -> range:
        """Those that may not be done. Data that has been taken has been sent, but data received may be on its way."""
        first = max(self._first_open, self.finished.level)
        while self.port.sends and first < len(self.jobs) and self.ends[first] <= self.moved:
            first += 1
        self._first_open = first
        return range(first, len(self.jobs))

    def _work(self) -> Steps:
        while True:
            while self.finished.level == len(self.jobs):
                self.waiting = None
                yield False
            job, self.run = self.jobs[self.finished.level], 0
            if job.loops_to is None:
                yield from self._runs(zip(self._turns(0, job.runs, 1), repeat(job.moves)))
            else:
                cycle = zip(self._turns(0, FOREVER, 1), repeat(job.moves[job.loops_to :]))
                yield from self._runs(chain([(0, job.moves[: job.loops_to])], cycle))
            if self.finished.give(1) | (job.token and self.tokens.give(1)):
                yield True

    def _runs(self, runs: Iterable[tuple[int, tuple[LoadedBd, ...]]]) -> Steps:
        storage, sends, touch = self._storage, self.port.sends, self._touch
        for self.run, moves in runs:
            for descriptor, length, acquire, wanted, release, amount, inlets, header_inlets, turns in moves:
                origin = descriptor.origin
                if acquire is not None:
                    while not (acquire.take(-wanted) if wanted < 0 else acquire.equals(wanted)):
                        yield self.stuck(acquire, origin)
                if touch:
                    touch(descriptor, not sends)
                if not sends:
                    data = yield from inlets[0].receive(self, length, origin)
                    self.moved += length
                    if storage:
                        storage.write(descriptor, self._turn(descriptor), data)
                elif turns or header_inlets:
                    yield from self._send_packet(descriptor, length, inlets, header_inlets, turns)
                else:
                    data = storage.read(descriptor, self._turn(descriptor), self.pad_value) if storage else None
                    yield from self.send(inlets, length, data, origin)
                if release is not None:
                    self.origin = origin
                    if release.give(amount):
                        yield True

    def _turn(self, descriptor: Bd) -> int:
        return (descriptor.first_iteration + self.run) % descriptor.shape.iteration.size

    def _send_packet(
        self,
        descriptor: Bd,
        length: int,
        inlets: tuple[Inlet, ...],
        header_inlets: tuple[Inlet, ...],
        turns: tuple[Semaphore, ...],
    ) -> Steps:
        origin, storage = descriptor.origin, self._storage
        for turn in turns:
            while not turn.take(1):
                yield self.stuck(turn, origin)
        if header_inlets:
            self.moved -= WORD_BYTES  # The header is no part of the task's length.
            yield from self.send(header_inlets, WORD_BYTES, self._header(descriptor) if storage else None, origin)
        data = storage.read(descriptor, self._turn(descriptor), self.pad_value) if storage else None
        yield from self.send(inlets, length, data, origin)
        if sum(turn.give(1) for turn in turns):
            yield True

    def _header(self, descriptor: Bd) -> bytes:
        kind, packet_id = descriptor.framing.packet or (0, 0)
        word = self.port.tile[0] % 128 << 21 | self.port.tile[1] % 32 << 16 | kind % 8 << 12 | packet_id % 32
        odd_parity = 1 - word.bit_count() % 2
        return (odd_parity << 31 | word).to_bytes(WORD_BYTES, "little")
