"""Makes the event log of one launch, by a run without data."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf

from aiefold.errors import Diagnostic
from aiefold.model.bd import Bd, Origin
from aiefold.model.findings import Fault, Finding, StopError
from aiefold.model.machine import Machine
from aiefold.model.replay import BdWrite, Step
from aiefold.model.sequence import BlockWrite, Poll, Task, Wait, Write, words_of
from aiefold.sim.core import CoreProcess
from aiefold.sim.core_slice import Watch
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.host import Host
from aiefold.sim.kernel_reach import kernel_effects
from aiefold.sim.semaphores import Counts, Process, Semaphore, Steps
from aiefold.sim.tile_array import TileArray
from aiefold.sim.timing.core_work import CoreWork
from aiefold.sim.timing.event_log import (
    DRAM,
    GIVE,
    LATEST,
    SEQUENCE,
    TAKE,
    WORK,
    Event,
    EventLog,
    Signal,
    Track,
)
from aiefold.sim.timing.logged_periods import LoggedPeriods
from aiefold.sim.timing.work import (
    CoreOps,
    Dispatch,
    DramUse,
    Instruction,
    KernelCalls,
    Move,
    TaskStart,
    Walk,
    Work,
    walk_of,
)

_ROOM = Counts.ROOM
#: A shim channel with less than this share of the busiest one's bytes keeps few requests to DRAM in flight.
_BUSY_SHARE = 1 / 16


def record(machine: Machine) -> EventLog | Finding:
    """A finding says why the sequence does not end, or cannot be followed."""
    if machine.findings:
        return machine.findings[0]
    try:
        host = _LoggedHost(array := _LoggedArray(machine))
        host.run()
    except StopError as stop:
        return stop.finding
    array.log.assumptions += host.assumptions()
    return array.finished_log()


class _LoggedSemaphore(Semaphore):
    __slots__ = ("_array", "_counts", "index", "walk")

    def __init__(self, array: "_LoggedArray", kind: str, what: str, level: int = 0, most: int | None = None) -> None:
        super().__init__(what, level, most)
        self._array, self.index = array, array.signal(kind, what, level)
        self._counts = Counts.__members__.get(kind.upper())
        #: For the room in a stream, that of the BD which has made it.
        self.walk: Walk | None = None

    def acquire(self, amount: int) -> bool:
        if self.level < amount and not self.pull(amount):
            return False
        self.level -= amount
        array = self._array
        array.note((TAKE, array.running, self.index, amount))
        if self._counts is _ROOM:
            array.receivers += (self.walk,)
        return True

    def acquire_equal(self, value: int) -> bool:
        if has_value := super().acquire_equal(value):
            self._array.note((LATEST, self._array.running, self.index, 0))
        return has_value

    def release(self, amount: int) -> bool:
        array = self._array
        if self._counts is _ROOM:
            self.walk = array.walks[array.running]
        elif array.receivers:
            array.note_move(amount)
        array.note((GIVE, array.running, self.index, amount))
        return Semaphore.release(self, amount)

    def set(self, value: int) -> None:
        self._array.note((GIVE, self._array.running, self.index, value - self.level))
        super().set(value)


class _LoggedArray(TileArray):
    def __init__(self, machine: Machine) -> None:
        where = machine.locate(None)
        self.log = EventLog([Track("sequence", "the sequence", where), Track("dram", "DRAM", where)])
        self.note: Callable[[Event], None] = self.log.events.append
        self.running = SEQUENCE
        #: By actor, its process and the walk of the BD that it runs.
        self._processes: list[Process | None] = [None, None]
        self.walks: list[Walk | None] = [None, None]
        #: Those of the streams whose room a sender has just taken.
        self.receivers: tuple[Walk | None, ...] = ()
        #: For each channel, the signals by which it and DRAM learn of a push.
        self.queues: dict[Process | None, tuple[int, int]] = {}
        self._works: dict[Work, int] = {}
        self._moves: dict[Hashable, list[Event]] = {}
        self.touch = self._start_bd
        super().__init__(machine, None, {})
        self.periods = LoggedPeriods(self, self.log.events) if self.skips else None

    def signal(self, kind: str, name: str, initial: int = 0) -> int:
        self.log.signals.append(Signal(kind, name, initial))
        return len(self.log.signals) - 1

    def work(self, actor: int, work: Work) -> Event:
        return WORK, actor, self._works.setdefault(work, len(self._works)), 0

    def semaphore(self, counts: Counts, what: str, level: int = 0, most: int | None = None) -> Semaphore:
        return _LoggedSemaphore(self, counts.name.lower(), what, level, most)

    def start_cores(self) -> None:
        self.cores = [CoreProcess(core, self) for core in self.machine.cores]
        for port, channel in self.channels.items():
            self._add(
                channel,
                Track("channel", channel.label, self.locate(channel.origin), port.tile, port.sends, port.number),
            )
            self._log_tasks_of(channel)
        for core in self.cores:
            self._add(core, Track("core", str(core.name), self.locate(core.origin), core.tile))
        super().start_cores()
        for process in filter(None, self._processes):
            process.wrapped_steps = process.steps
            self.restart(process, process.steps)

    def _add(self, process: Process, track: Track) -> None:
        self.log.tracks.append(track)
        self._processes.append(process)
        self.walks.append(None)

    def _log_tasks_of(self, channel: DmaChannel) -> None:
        channel.finished = _LoggedSemaphore(self, "token", channel.finished.what)
        channel.tokens = _LoggedSemaphore(self, "token", channel.tokens.what)
        channel.finished.producers = channel.tokens.producers = (channel,)
        name, static = f"a task on {channel.label}", len(channel.tasks)
        self.queues[channel] = self.signal("queue", name, static), self.signal("queue", name, static)

    def restart(self, process: Process, steps: Steps) -> None:
        super().restart(process, self._steps_of(self._processes.index(process), steps))

    def _steps_of(self, actor: int, steps: Steps) -> Steps:
        while True:
            caller, self.running = self.running, actor
            has_released = next(steps, False)
            self.running = caller
            yield has_released

    def watches(self, core: CoreProcess, needs_data: Callable[[Sequence[Watch]], bool]) -> Sequence[Watch]:
        actor, program = self._processes.index(core), CoreWork(core.description.code, core.slicer, needs_data)
        watches = []
        for op, computing in program.stretches(core.description.code.ops):
            works = (
                KernelCalls(self.machine.kernels[name], n) if name else CoreOps(n) for name, n in computing.items()
            )
            watches.append(Watch(op, partial(self.log.events.extend, [self.work(actor, each) for each in works]), ()))
        message = "data decides this, so the time takes one turn of a loop, and the longest branch of a choice"
        self.log.assumptions += (Diagnostic(message, self.locate(op.origin), "warning") for op in program.guessed)
        return watches

    def _start_bd(self, bd: Bd, writes: bool) -> None:
        actor = self.running
        channel = self._processes[actor]
        assert isinstance(channel, DmaChannel)
        tile = self.machine.device.kind_of_row(channel.port.tile[1])
        self.walks[actor] = walk_of(bd.shape, tile, writes, bd.hints)
        if channel.moved == (channel.ends[channel.finished.level - 1] if channel.finished.level else 0):
            own, of_dram = self.queues[channel]
            if isinstance(self.periods, LoggedPeriods):
                self.periods.starts[actor] += 1
            self.log.events += (TAKE, actor, own, 1), self.work(actor, TaskStart(tile, writes))
            self.log.events += [(TAKE, DRAM, of_dram, 1)] * (not channel.port.tile[1])

    def note_move(self, amount: int) -> None:
        key = self.running, amount, self.walks[self.running], self.receivers
        if key not in self._moves:
            ends = [each for each in (key[2], *self.receivers) if each]
            on_shims = (each for each in ends if each.tile is self.machine.device.kind_of_row(0))
            # A cascade has no walk at either end, and its cost is in the kernel's.
            moves = [self.work(self.running, Move(amount, tuple(dict.fromkeys(ends))))] if ends else []
            self._moves[key] = [*moves, *(self.work(DRAM, DramUse(amount, each)) for each in on_shims)]
        self.log.events += self._moves[key]
        self.receivers = ()

    def finished_log(self) -> EventLog:
        moved = [each.moved for port, each in self.channels.items() if not port.tile[1]]
        channels = sum(min(1, each / (_BUSY_SHARE * max(moved))) for each in moved if each)
        self.log.works = [
            replace(each, channels=channels) if isinstance(each, DramUse) else each for each in self._works
        ]
        for key, lock in self._locks.items():
            assert isinstance(lock, _LoggedSemaphore)
            self.log.signals[lock.index] = self.log.signals[lock.index]._replace(key=key)
        return self.log


class _LoggedHost(Host):
    """Like the firmware, it ends with its last instruction, whatever is still on its way."""

    _array: _LoggedArray

    def __init__(self, array: _LoggedArray) -> None:
        super().__init__(array)
        self._dram = array.signal("dram", "DRAM")
        array.note(array.work(SEQUENCE, Dispatch()))

    def _do(self, step: Step) -> None:
        array = self._array
        array.note(array.work(SEQUENCE, _instruction_of(step)))
        if isinstance(step, Task):
            array.log.events += ((GIVE, SEQUENCE, each, 1) for each in array.queues[self._channel(step.channel)])
        elif isinstance(step, Write | BlockWrite) and isinstance(array.periods, LoggedPeriods):
            array.periods.known.clear()
        super()._do(step)

    def _await(self, semaphore: Semaphore, level: int, origin: Origin, channel: DmaChannel, task: int) -> None:
        super()._await(semaphore, level, origin, channel, task)
        assert isinstance(semaphore, _LoggedSemaphore)
        # Only what this wait needs has moved, so DRAM must have served all of that.
        self._array.log.events += (
            (TAKE if semaphore is channel.tokens else LATEST, SEQUENCE, semaphore.index, 1),
            (GIVE, DRAM, self._dram, 1),
            (TAKE, SEQUENCE, self._dram, 1),
        )

    def _finish(self) -> None:
        pass

    def run_ahead(self) -> None:
        pass

    def assumptions(self) -> Iterator[Diagnostic]:
        """What the time of a run that has ended leaves out, or takes for granted. One of each kind."""
        locate = self._array.locate
        for finding in [each for each in self.findings if each.code is Fault.STREAM_BUFFERING][:1]:
            message = "the design may hang here, as `aiefold check` explains; the time is that of a launch that ends"
            yield Diagnostic(message, finding.position, "warning")
        for effect in [*kernel_effects(self._array)][:1]:
            message = f"a kernel on {effect.core.name} may use {effect.what}, and the time has no wait for that"
            yield Diagnostic(message, locate(effect.core.origin), "warning")
        for channel in [each for each in self.channels if self._is_still_writing(each)][:1]:
            message = f"the sequence does not wait for all of {channel.label}, so the time leaves out the rest"
            yield Diagnostic(message, locate(channel.tasks[-1].origin), "warning")

    def _is_still_writing(self, channel: DmaChannel) -> bool:
        """To the host. A trace has no end to wait for."""
        port = channel.port
        is_output = not (port.sends or port.tile[1] or self._array.sink(port).data.is_external)
        return is_output and channel.finished.level < len(channel.tasks) and channel.moved < channel.ends[-1] < inf


def _instruction_of(step: Step) -> Instruction:
    if isinstance(step, BlockWrite):
        return Instruction("write", len(list(words_of(step))))
    kinds = {Task: "push", BdWrite: "bd", Wait: "wait", Poll: "wait"}
    return Instruction(kinds.get(type(step), "write"))
