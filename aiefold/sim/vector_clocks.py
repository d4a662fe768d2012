"""Makes a trace: one run without data, in which each core and DMA channel carries a vector clock.

A clock has three parts: how often each process has released a lock, the bytes of each of the sequence's channels that
have surely moved, and those that must have been pushed. A lock passes on all three, data the last two, and room in a
stream only the last, since a stream and a shim hold some bytes of their own.
"""

from array import array
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from math import inf, prod
from typing import Any

import numpy as np

from aiefold.errors import Diagnostic
from aiefold.model.bd import Bd, Memory, Origin, extent_bits
from aiefold.model.core_code import ValueType
from aiefold.model.findings import Finding, StopError, undecided
from aiefold.model.lowering.program import lower
from aiefold.model.machine import Machine, Port
from aiefold.model.program import Program
from aiefold.model.replay import Step, is_effect
from aiefold.model.sequence import AnyChannel, BlockWrite, Channel, Opaque, Push, Task, Write
from aiefold.sim import kernel_reach
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.idle_state import UnboundedHost, ends_idle
from aiefold.sim.memory import Array
from aiefold.sim.semaphores import Counts, Process, Semaphore, Steps
from aiefold.sim.tile_array import TileArray
from aiefold.sim.trace import NEVER, Integers, Progress, Trace

#: A chunk's end, time and count of effects come before its clock.
_HEAD = 3
# Every acquire and release uses these, and a global is found much faster than an attribute.
_LOCK, _DATA, _ROOM, _maximum = Counts.LOCK, Counts.DATA, Counts.ROOM, np.maximum


def trace_of(program: Program) -> Trace | Finding:
    """A finding says why the sequence does not end, or why one timing does not stand for all."""
    if program.sequence is None or program.surroundings is None:
        return undecided("a stream does not show what the array does", program.locate(None))
    if program.surroundings.late_call is not None:
        message = "a call runs the sequence on an array that may not be as it was configured"
        return undecided(message, program.locate(program.surroundings.late_call))
    for other in program.read_other_sequences():
        if not (other and _targets(other) <= _targets(program) and ends_idle(other)):
            message = "another sequence of the device may leave objects, tasks or parameters in the array"
            return undecided(message, program.locate(None))
    machine = lower(program, unlimited=True)
    if machine.findings:
        return machine.findings[0]
    names = list(dict.fromkeys(event.channel for event in program.sequence.events if isinstance(event, Push)))
    return traced(machine, names)


def traced(machine: Machine, names: Sequence[AnyChannel], *, for_all_schedules: bool = True) -> Trace | Finding:
    """Unless it is `for_all_schedules`, only what a byte `follows` holds, and that may be more than it says."""
    try:
        tracer = _Tracer(machine)
        host = _TracedHost(tracer)
        tracer.start_cores()
        tracer.start_clocks()
        with np.errstate(all="ignore"):
            host.run()
        if for_all_schedules:
            tracer.require_one_outcome(host.findings)
        return tracer.trace(names)
    except StopError as stop:
        return stop.finding


def _targets(program: Program) -> set[Hashable]:
    """What its sequence writes to, besides its transfers."""
    events = program.sequence.events if program.sequence else ()
    return {each[1] for each in events if isinstance(each, Write | BlockWrite | Opaque)}


class _Actor:
    """A core or a DMA channel, with its clock."""

    def __init__(self, process: Process, index: int, clock: Integers, starts: list[int]) -> None:
        self.process = process
        self.index = index
        #: A memoryview reads and writes single entries several times faster than numpy does.
        self.clock = clock.data
        #: The end of the clock that each kind of semaphore passes on.
        self.parts = [clock[start:] for start in starts]
        #: For a channel that the sequence pushes to: its column, and its chunks row after row.
        self.column: int | None = None
        self.chunks = array("q")
        clock[index] = 1


class _SharedBytes:
    """Bytes of a tile that are used together, with the last write and the reads since, each at its actor's count."""

    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.end = end
        self.overlapping = [self]
        self.writer: _Actor | None = None
        self.written_at = 0
        self.reads: dict[_Actor, int] = {}


class _ClockedSemaphore(Semaphore):
    __slots__ = ("_acquired", "_clocks", "_counts", "_released", "_tracer", "receiver")

    def __init__(self, tracer: "_Tracer", counts: Counts, what: str, level: int, most: int | None) -> None:
        super().__init__(what, level, most)
        self._tracer = tracer
        self._counts = counts
        self._released, self._acquired = level, 0
        #: For each release: the total released before it, and the releaser's clock.
        self._clocks: deque[tuple[int, Integers]] = deque()
        #: The channel of the sequence whose stream this belongs to, if it receives.
        self.receiver: _Actor | None = None

    def release(self, amount: int) -> bool:
        tracer, counts = self._tracer, self._counts
        releaser = tracer.running
        if amount < 0:
            tracer.refuse(f"a release lowers {self.what}", releaser.process.origin)
        if self.receiver and counts is _DATA:
            tracer.note_chunk(self.receiver, self._released + amount, releaser)
        if releaser.column is not None and counts is not _ROOM:
            tracer.note_moved(releaser, amount if counts is _DATA else 0)
        self._clocks.append((self._released, releaser.parts[counts].copy()))
        self._released += amount
        if counts is _LOCK:
            releaser.clock[releaser.index] += 1
        return Semaphore.release(self, amount)

    def acquire(self, amount: int) -> bool:
        if not Semaphore.acquire(self, amount):
            return False
        self._acquired = acquired = self._acquired + amount
        # With several producers, any of them might have made this release.
        clocks, is_shared = self._clocks, len(self.producers) > 1
        part = self._tracer.running.parts[_ROOM if is_shared else self._counts]
        while clocks and clocks[0][0] < acquired:
            clock = clocks.popleft()[1]
            _maximum(part, clock[-len(part) :] if is_shared else clock, out=part)
        if self.receiver and self._counts is _ROOM:
            part[self.receiver.column] = acquired
        return True

    def acquire_equal(self, value: int) -> bool:
        consumer = self._tracer.running.process
        if any(each is not consumer for each in self.producers):
            self._tracer.refuse(f"this acquires an exact value of {self.what}, and may miss it", consumer.origin)
        return super().acquire_equal(value)

    def set(self, value: int) -> None:
        self._clocks.clear()
        self._released = self._acquired + value
        self._tracer.set_by_sequence.add(self)
        super().set(value)


class _Tracer(TileArray):
    running: _Actor

    def __init__(self, machine: Machine) -> None:
        self.touch = self._touch
        self.effects = 0
        self.set_by_sequence: set[Semaphore] = set()
        self.actors: dict[Process, _Actor] = {}
        self._time = 0
        self._unguarded = next((Diagnostic(each.message, each.position) for each in machine.data_doubts), None)
        self._regions: dict[Memory, dict[tuple[int, int], _SharedBytes]] = defaultdict(dict)
        #: By the `id` of a memref or a BD, which is kept alive with it.
        self._region_of: dict[int, tuple[_SharedBytes | None, object]] = {}
        pushed = (step.channel for step in machine.steps if isinstance(step, Task))
        self._pushed = list(dict.fromkeys(each for each in pushed if isinstance(each, Channel)))
        super().__init__(machine, None, {})

    def refuse(self, message: str, origin: Origin) -> None:
        raise StopError(undecided(message, self.locate(origin)))

    def restart(self, process: Process, steps: Steps) -> None:
        self.refuse("the sequence resets this, which only its waits order", process.origin)

    def semaphore(self, counts: Counts, what: str, level: int = 0, most: int | None = None) -> Semaphore:
        return _ClockedSemaphore(self, counts, what, level, most)

    def view(self, memory: Memory, offset_bytes: int, type_: ValueType) -> Array:
        view = super().view(memory, offset_bytes, type_)
        size = -(-prod(type_.shape) * max(type_.element_bits, 8) // 8)
        self._region_of[id(view)] = self._region(memory, offset_bytes, offset_bytes + size), view
        return view

    def start_clocks(self) -> None:
        processes = [*self.channels.values(), *self.cores]
        count, columns = len(processes), len(self._pushed)
        if not columns:
            self.refuse("the sequence moves nothing", None)
        for index, process in enumerate(processes):
            clock = np.zeros(count + 2 * columns, np.int64)
            self.running = self.actors[process] = _Actor(process, index, clock, [0, count, count + columns])
            process.steps = self._steps_of(self.running, process.steps)
        for column, port in enumerate(map(Port.of, self._pushed)):
            actor = self.actors[self.channels[port]]
            actor.column = column
            if self.channels[port].tasks:
                self.refuse(f"{self.label(port)} has a static DMA and tasks", self.channels[port].origin)
            for semaphore in () if port.sends else (self.sink(port).room, self.sink(port).data):
                assert isinstance(semaphore, _ClockedSemaphore)
                semaphore.receiver = actor

    def _steps_of(self, actor: _Actor, steps: Steps) -> Steps:
        while True:
            caller, self.running = self.running, actor
            has_released = next(steps, False)
            self.running = caller
            yield has_released

    def note_moved(self, actor: _Actor, sending_bytes: int) -> None:
        channel, part = actor.process, actor.parts[_DATA]
        assert isinstance(channel, DmaChannel) and actor.column is not None
        part[actor.column] = part[actor.column + len(self._pushed)] = channel.moved + sending_bytes
        if sending_bytes:
            self.note_chunk(actor, channel.moved + sending_bytes, actor)

    def note_chunk(self, owner: _Actor, end_bytes: int, sender: _Actor) -> None:
        self._time += 1
        owner.chunks.extend((end_bytes, self._time, self.effects))
        owner.chunks.frombytes(sender.parts[_DATA].tobytes())
        if sender.column is not None and sender is not owner:
            self.refuse("two channels of the sequence are connected directly", sender.process.origin)

    def _region(self, memory: Memory, start: int, end: int) -> _SharedBytes:
        regions = self._regions[memory]
        if (start, end) not in regions:
            new = _SharedBytes(start, end)
            for other in (each for each in regions.values() if each.start < end and start < each.end):
                other.overlapping.append(new)
                new.overlapping.append(other)
            regions[start, end] = new
        return regions[start, end]

    def _first_use(self, used: Any) -> _SharedBytes | None:
        region = None
        if not isinstance(used, Bd):
            self._note_unguarded("chooses among views of its memory, which aiefold does not follow")
        elif used.memory.kind != "argument":
            region = self._region(used.memory, used.offset_bits // 8, (used.offset_bits + extent_bits(used.shape)) // 8)
        self._region_of[id(used)] = region, used
        return region

    def _touch(self, used: Any, writes: bool) -> None:
        known, actor = self._region_of.get(id(used)), self.running
        if (region := known[0] if known else self._first_use(used)) is None:
            return
        clock = actor.clock
        for each in region.overlapping:
            if (other := each.writer) and clock[other.index] < each.written_at:
                self._note_race(other)
            if writes:
                for other, count in each.reads.items():
                    if clock[other.index] < count:
                        self._note_race(other)
        if writes:
            region.writer, region.written_at, region.reads = actor, clock[actor.index], {}
        else:
            region.reads[actor] = clock[actor.index]

    def _note_race(self, other: _Actor) -> None:
        self._note_unguarded(f"shares memory with {other.process.name or 'a DMA'}, and no lock orders them")

    def _note_unguarded(self, what: str) -> None:
        process = self.running.process
        if self._unguarded is None:
            self._unguarded = Diagnostic(f"{process.name or 'this DMA'} {what}", self.locate(process.origin))

    def require_one_outcome(self, findings: list[Finding]) -> None:
        if fatal := next((each for each in findings if each.severity != "warning"), None):
            raise StopError(fatal)
        if self.has_slack:
            self.refuse("a wait ends only because a stream buffers a few bytes", None)
        if self.has_contention or self.sends_to_unmodelled:
            self.refuse("parts of the design contend for a lock or a port, or send control packets", None)
        for task in (task for each in self._pushed for task in self.channels[Port.of(each)].tasks):
            if task.length_bytes == inf or any(loaded.header_sinks for loaded in task.bds):
                self.refuse("this task never ends, or its packet header counts as data", task.origin)
        for message, origin in kernel_reach.kernel_effects(self, self.set_by_sequence):
            self.refuse(message, origin)
        for message, origin in kernel_reach.kernel_buffers(self):
            self._unguarded = self._unguarded or Diagnostic(message, self.locate(origin))

    def trace(self, names: Sequence[AnyChannel]) -> Trace:
        columns, channels = len(self._pushed), []
        if len(names) != columns:
            self.refuse("the sequence has two names for one channel", None)
        for channel in self._pushed:
            chunks = self.actors[self.channels[Port.of(channel)]].chunks
            chunks.extend((*(NEVER,) * _HEAD, *(0,) * columns, *(NEVER,) * columns))
            rows = np.frombuffer(chunks, np.int64).reshape(-1, _HEAD + 2 * columns)
            clocks = rows[:, _HEAD : _HEAD + columns], rows[:, _HEAD + columns :]
            channels.append(Progress(rows[:, 0].copy(), rows[:, 1], rows[:, 2], *clocks))
        return Trace({name: column for column, name in enumerate(names)}, channels, self._unguarded)


class _TracedHost(UnboundedHost):
    def __init__(self, tracer: _Tracer) -> None:
        super().__init__(tracer)
        self._tracer = tracer

    def _do(self, step: Step) -> None:
        super()._do(step)
        self._tracer.effects += is_effect(step, self._tracer.machine.device)
