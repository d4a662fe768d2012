"""The data of a DMA channel. An action copies one BD: from memory into its streams, or from its stream into memory."""

from collections import deque
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from itertools import chain, cycle, islice, repeat
from math import lcm
from typing import Any

from aiefold.model.bd import Memory
from aiefold.model.switches import packet_header
from aiefold.sim.dma_channel import DmaChannel, QueuedTask, iteration_of
from aiefold.sim.memory import Storage
from aiefold.sim.streams import take_bytes
from aiefold.sim.taped.tape import Actions, Tape

#: A function that reads a BD with that BD, or one that writes a BD with its length.
_Copy = tuple[Callable[..., Any], Any]


class TapedChannel:
    def __init__(self, channel: DmaChannel, storage: Storage, tape: Tape, inputs: Container[Memory]) -> None:
        """`inputs` are the host's buffers that nothing writes during a launch."""
        self._channel, self._storage, self._tape, self._inputs = channel, storage, tape, inputs
        self._tasks: deque[QueuedTask] = deque()
        self._copies = chain.from_iterable(map(self._copies_of, iter(self._tasks.popleft, None)))
        #: In runs of BDs.
        self._pushed = self._started = 0
        self._read_early: deque[_Copy] = deque()
        self._actions = self._send() if channel.port.sends else self._receive()
        #: The channel calls it where it would read or write a BD, and again once a packet has its arbiters.
        self.note = partial(tape.note, self._actions)
        for task in channel.tasks[channel.finished.level :]:
            self.push(task)

    def push(self, task: QueuedTask) -> None:
        self._tasks.append(task)
        self._pushed += _bd_runs([task])

    def read_ahead(self, later: Sequence[QueuedTask]) -> None:
        """Reads now all that comes before these last tasks."""
        self._tape.play()
        self._tape.note(map(self._read_ahead, repeat(self._pushed - _bd_runs(later) - self._started)))

    def _read_ahead(self, bd_runs: int) -> None:
        unread = islice(self._copies, max(0, bd_runs - len(self._read_early)))
        self._read_early += ((partial(bytes, bytes(read())), loaded) for read, loaded in unread)

    def _send(self) -> Actions:
        early, copies = self._read_early, self._copies
        while True:
            read, loaded = early.popleft() if early else next(copies)
            self._started += 1
            data = read()
            if loaded.arbiters or loaded.header_sinks:
                yield
                for sink in loaded.header_sinks:
                    sink.taped_chunks.append(packet_header(self._channel.port.tile, *loaded.bd.locks_and_packet.packet))
            for sink in loaded.sinks:
                sink.taped_chunks.append(data)
            yield

    def _receive(self) -> Actions:
        [sink] = self._tasks[0].bds[0].sinks
        chunks = sink.taped_chunks
        for write, length in self._copies:
            # Most BDs take one chunk or the start of one, and a call would cost as much as their copy.
            size = len(chunk := chunks[0]) if length else -1
            if size == length:
                write(chunks.popleft())
            elif size > length and type(chunk) is memoryview:
                write(chunk[:length])
                chunks[0] = chunk[length:]
            else:
                write(take_bytes(chunks, length))
            yield

    def _copies_of(self, task: QueuedTask) -> Iterator[_Copy]:
        ring = range(task.loops_to or 0, len(task.bds))
        period = lcm(*(task.bds[at].bd.shape.iteration.size for at in ring))
        opening = [self._copy(task, at, 0) for at in range(ring.start)]
        copies = cycle(self._copy(task, at, run) for run in range(period) for at in ring)
        return chain(opening, islice(copies, _bd_runs([task]) if task.loops_to is None else None))

    def _copy(self, task: QueuedTask, at: int, run: int) -> _Copy:
        loaded, storage, pad_value = task.bds[at], self._storage, self._channel.pad_value
        bd, iteration = loaded.bd, iteration_of(loaded.bd, run)
        # A task may outlast its launch, and the next may come with other buffers.
        is_fixed = bd.memory.kind != "argument"
        if not self._channel.port.sends:
            write = storage.writer(bd, iteration) if is_fixed else partial(storage.write, bd, iteration)
            return write, loaded.length_bytes
        if is_fixed:
            return storage.reader(bd, iteration, pad_value), loaded
        lends = bd.memory in self._inputs and not (loaded.arbiters or loaded.header_sinks)
        return partial(storage.lend if lends else storage.read, bd, iteration, pad_value), loaded


def _bd_runs(tasks: Sequence[QueuedTask]) -> int:
    return sum(task.runs * len(task.bds) for task in tasks)
