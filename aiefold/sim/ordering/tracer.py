"""Makes a trace: one run on vector clocks that also count the bytes of the sequence's channels.

A clock has three parts: how often each process has released a lock, the bytes of each of the sequence's channels that
have surely moved, and those that must have been pushed. A lock passes on all three, data the last two, and room in a
stream only the last, since a stream and a shim hold some bytes of their own.
"""

from array import array
from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from aiefold.errors import Diagnostic
from aiefold.model.bd import PLAIN, Bd
from aiefold.model.findings import Finding, StopError, undecided
from aiefold.model.lowering.program import lower
from aiefold.model.machine import Machine, Port
from aiefold.model.program import Program
from aiefold.model.replay import Step, is_effect, replay
from aiefold.model.sequence import AnyChannel, BlockWrite, Opaque, Task, Write, pushed_tasks
from aiefold.sim import kernel_reach
from aiefold.sim.core import CoreProcess
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.idle_state import UnboundedHost, ends_idle
from aiefold.sim.ordering.access_log import Site
from aiefold.sim.ordering.joined_tasks import joined_tasks
from aiefold.sim.ordering.shared_buffers import SharedBuffer, shared_buffers
from aiefold.sim.ordering.trace import CHUNK_HEAD, NEVER, Progress, Repeat, Trace
from aiefold.sim.ordering.traced_periods import TracedPeriods
from aiefold.sim.ordering.vector_clocks import Actor, ClockedArray, ClockedSemaphore, Part
from aiefold.sim.semaphores import Counts, Process, Semaphore, Steps

# Every acquire and release uses these, and a global is found much faster than an attribute.
_DATA, _ROOM = Counts.DATA, Counts.ROOM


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
    names = list(dict.fromkeys(step.channel for step in replay(program.sequence) if isinstance(step, Task)))
    if joined := joined_tasks(machine):
        trace = traced(replace(machine, steps=joined.steps), names)
        may_hang = trace.stall if isinstance(trace, Finding) else not joined.all_waits_end(trace)
        # Only a run of the sequence as it is written can say which wait hangs.
        if not may_hang:
            return trace
    return traced(machine, names)


def traced(machine: Machine, names: Sequence[AnyChannel], *, for_all_schedules: bool = True) -> Trace | Finding:
    """Unless it is `for_all_schedules`, only what a byte `follows` holds, and that may be more than it says."""
    try:
        buffers = shared_buffers(machine) if for_all_schedules else ()
        tracer = Tracer(machine, [each for each in buffers if each.is_unguarded])
        host = _TracedHost(tracer)
        tracer.start_clocks()
        host.run()
        if for_all_schedules:
            tracer.require_one_outcome(host.findings)
        return tracer.trace(names)
    except StopError as stop:
        return stop.finding


def _targets(program: Program) -> set[Hashable]:
    """What its sequence writes to, besides its transfers."""
    return {each[1] for each in program.events if isinstance(each, Write | BlockWrite | Opaque)}


class _TracedSemaphore(ClockedSemaphore):
    __slots__ = ("receiver",)
    _array: "Tracer"

    def __init__(self, tracer: "Tracer", counts: Counts, what: str, level: int, most: int | None) -> None:
        super().__init__(tracer, counts, what, level, most)
        #: The channel of the sequence whose stream this belongs to, if it receives.
        self.receiver: Actor | None = None

    def release(self, amount: int) -> bool:
        tracer, counts = self._array, self._counts
        releaser = tracer.running
        if amount < 0:
            raise tracer.doubt(f"a release lowers {self.what}", releaser.process.origin)
        if self.receiver and counts is _DATA:
            tracer.note_chunk(self.receiver, self.released + amount, releaser)
        if releaser.column is not None and counts is not _ROOM:
            tracer.note_moved(releaser, amount if counts is _DATA else 0)
        return ClockedSemaphore.release(self, amount)

    def acquire(self, amount: int) -> bool:
        has_acquired = ClockedSemaphore.acquire(self, amount)
        if self.receiver and has_acquired and self._counts is _ROOM:
            self._array.running.parts[_ROOM][self.receiver.column] = self.acquired
        return has_acquired

    def acquire_equal(self, value: int) -> bool:
        consumer = self._array.running.process
        if any(each is not consumer for each in self.producers):
            raise self._array.doubt(f"this acquires an exact value of {self.what}, and may miss it", consumer.origin)
        return super().acquire_equal(value)


class Tracer(ClockedArray):
    def __init__(self, machine: Machine, watched: Sequence[SharedBuffer]) -> None:
        self.effects = 0
        self.time = 0
        self.logged_uses = 0
        self._unguarded = next((Diagnostic(each.message, each.position) for each in machine.data_doubts), None)
        self._pushed = list(dict.fromkeys(channel for _, channel in pushed_tasks(machine.steps)))
        #: For each of them, its chunks row after row.
        self.chunks = [array("q") for _ in self._pushed]
        self.repeats: list[list[Repeat]] = [[] for _ in self._pushed]
        super().__init__(machine, watched)

    def restart(self, process: Process, steps: Steps) -> None:
        raise self.doubt("the sequence resets this, which only its waits order", process.origin)

    def semaphore(self, counts: Counts, what: str, level: int = 0, most: int | None = None) -> Semaphore:
        return _TracedSemaphore(self, counts, what, level, most)

    def clock_parts(self, actors: int) -> Sequence[int]:
        return 0, actors, actors + len(self._pushed), actors + 2 * len(self._pushed)

    def start_clocks(self) -> None:
        if not self._pushed:
            raise self.doubt("the sequence moves nothing", None)
        super().start_clocks()
        for column, port in enumerate(map(Port.of, self._pushed)):
            actor = self.actors[self.channels[port]]
            actor.column = column
            if self.channels[port].tasks:
                raise self.doubt(f"{self.label(port)} has a static DMA and tasks", self.channels[port].origin)
            for semaphore in () if port.sends else (self.sink(port).room, self.sink(port).data):
                assert isinstance(semaphore, _TracedSemaphore)
                semaphore.receiver = actor
        self.pushed_channels = [self.channels[Port.of(each)] for each in self._pushed]
        bds = (bd for step in self.machine.steps if isinstance(step, Task) for bd in step.chain)
        is_plain = all(isinstance(bd, Bd) and bd.locks_and_packet == PLAIN for bd in bds)
        if self.skips and is_plain and not self.known_headers:
            self.periods = TracedPeriods(self)

    def log(self, site: Site, part: Part | None) -> None:
        self.logged_uses += bool(self.logs)
        super().log(site, part)

    def note_moved(self, actor: Actor, sending_bytes: int) -> None:
        channel, part = actor.process, actor.parts[_DATA]
        assert isinstance(channel, DmaChannel) and actor.column is not None
        part[actor.column] = part[actor.column + len(self._pushed)] = channel.moved + sending_bytes
        if sending_bytes:
            self.note_chunk(actor, channel.moved + sending_bytes, actor)

    def note_chunk(self, owner: Actor, end_bytes: int, sender: Actor) -> None:
        self.time += 1
        chunks = self.chunks[owner.column or 0]
        chunks.extend((end_bytes, self.time, self.effects))
        chunks.frombytes(sender.parts[_DATA].tobytes())
        if sender.column is not None and sender is not owner:
            raise self.doubt("two channels of the sequence are connected directly", sender.process.origin)

    def kernel_writes(self, core: CoreProcess, buffers: Sequence[SharedBuffer]) -> bool:
        return True

    def on_race(self, buffer: SharedBuffer, later: tuple[Site, int], earlier: tuple[Site, int]) -> None:
        this, other = (site.actor.process for site, _ in (later, earlier))
        message = f"{this.name or 'this DMA'} shares memory with {other.name or 'a DMA'}, and no lock orders them"
        self._unguarded = self._unguarded or Diagnostic(message, self.locate(this.origin))
        self.logs.clear()

    def require_one_outcome(self, findings: list[Finding]) -> None:
        if fatal := next((each for each in findings if each.severity != "warning"), None):
            raise StopError(fatal)
        if self.has_slack:
            raise self.doubt("a wait ends only because a stream buffers a few bytes", None)
        if self.has_contention or self.sends_to_unmodelled:
            raise self.doubt("parts of the design contend for a lock or a port, or send control packets", None)
        for task in (task for each in self._pushed for task in self.channels[Port.of(each)].tasks):
            if task.length_bytes == inf or any(loaded.header_sinks for loaded in task.bds):
                raise self.doubt("this task never ends, or its packet header counts as data", task.origin)
        for effect in kernel_reach.kernel_effects(self, also_unlikely=True):
            raise self.doubt(effect.message, effect.op.origin)
        for message, origin in kernel_reach.kernel_buffers(self):
            self._unguarded = self._unguarded or Diagnostic(message, self.locate(origin))

    def trace(self, names: Sequence[AnyChannel]) -> Trace:
        columns, channels = len(self._pushed), []
        if len(names) != columns:
            raise self.doubt("the sequence has two names for one channel", None)
        for chunks, repeats in zip(self.chunks, self.repeats, strict=True):
            chunks.extend((*(NEVER,) * CHUNK_HEAD, *(0,) * columns, *(NEVER,) * columns))
            channels.append(Progress(np.frombuffer(chunks, np.int64).reshape(-1, CHUNK_HEAD + 2 * columns), repeats))
        return Trace(names, channels, self._unguarded)


class _TracedHost(UnboundedHost):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__(tracer)
        self._tracer = tracer

    def _do(self, step: Step) -> None:
        super()._do(step)
        self._tracer.effects += is_effect(step, self._tracer.machine.device)
