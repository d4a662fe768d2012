"""Explains a hang as a chain of causes: who waits for what, back to a producer that has ended or to a cycle."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby
from math import inf
from typing import NamedTuple

from aiefold.errors import Diagnostic, Position
from aiefold.model.bd import Origin
from aiefold.model.core_code import Op, every_op
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import PoolUse, Port, counts_room
from aiefold.model.op_kinds import Kind
from aiefold.model.replay import Step
from aiefold.model.sequence import Task, pushed_tasks
from aiefold.model.stall import NOWHERE, Stall, StalledPush
from aiefold.sim.core import CoreProcess
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.kernel_reach import locks_set_by
from aiefold.sim.semaphores import Process, Semaphore
from aiefold.sim.tile_array import TileArray
from aiefold.wording import counted, listed


def object_bytes(array: TileArray, channel: DmaChannel) -> int | None:
    sizes = {peer.object_bytes for peer in array.peers(channel.port)}
    return sizes.pop() if len(sizes) == 1 else None


def amount(array: TileArray, channel: DmaChannel, count_bytes: float) -> str:
    """In objects if the other end is an ObjectFifo, else in bytes."""
    size = object_bytes(array, channel)
    if count_bytes == inf:
        return "endless data"
    if not size:
        return f"{count_bytes} bytes"
    whole, rest = divmod(int(count_bytes), size)
    if 1000 * rest % size:
        part = Fraction(rest, size)
        return f"{whole} and {part} objects" if whole else f"{part} objects"
    return f"{count_bytes / size:.10g} object{'' if count_bytes == size else 's'}"


def progress(array: TileArray, channel: DmaChannel) -> int:
    return channel.moved if channel.port.sends else array.sink(channel.port).arrived


def partial_object(array: TileArray, channel: DmaChannel) -> Finding | None:
    """For a channel whose tasks are all pushed."""
    last, total = _stalled_push(array, channel, -1, channel.ends[-1]), channel.ends[-1]
    if not last.object_bytes or not total % last.object_bytes:
        return None
    moved = f"{amount(array, channel, total)} of {last.object_bytes} bytes"
    message = f"the transfers on {channel.label} end inside an object: they move {moved}"
    done = array.activity
    stall = Stall(array.machine.configuration, last.origin, awaited=last, last=last, activity=done, whole_activity=done)
    return Finding(Fault.PARTIAL_OBJECT, message, array.locate(last.origin), stall=stall)


def narrowly_ending(hang: Finding, message: str, wait: Position) -> Finding:
    """For a wait that would be this hang, but for what a stream or a shim buffers."""
    return hang._replace(code=Fault.STREAM_BUFFERING, severity="warning", notes=hang.notes[:-1]).with_note(
        message, wait
    )


def _stalled_push(array: TileArray, channel: DmaChannel, task: int, total_bytes: float) -> StalledPush:
    size = object_bytes(array, channel)
    return StalledPush(channel.tasks[task].origin, size, int(total_bytes // size) if size and total_bytes < inf else 0)


class _Cause(NamedTuple):
    code: Fault
    message: str
    origin: Origin


class Hang:
    def __init__(self, array: TileArray, later: Sequence[Step]) -> None:
        """`later` are the steps of the sequence that it has not reached."""
        self._array = array
        self._later = later
        self._pushes: dict[Port, list[Task]] = defaultdict(list)
        for task, channel in pushed_tasks(later):
            self._pushes[Port.of(channel)].append(task)
        #: The key of each lock. One that is not given when it should be is dropped, since its value is not at fault.
        self._keys = {array.lock(key): key for key in array.machine.locks}
        #: From the wait to the cause. Each but the last waits for the next.
        self._chain: list[Process] = []

    def finding(self, opening: str, origin: Origin, channel: DmaChannel, task: int) -> Finding:
        """For a wait on this task of the channel. It stands at the cause, and its notes lead to the wait."""
        array = self._array
        needed, moved = (amount(array, channel, each) for each in (channel.ends[task], progress(array, channel)))
        way = f"{channel.label} to take {needed}, and it takes" if channel.port.sends else None
        way = way or f"{needed} from {channel.label}, and gets"
        code, cause, place = self._follow(channel)
        effect, waits = f"{opening}: it needs {way} {moved}", self._waits()
        end = self._chain[-1]
        if (
            code is Fault.UNDRAINED
            and origin == channel.tasks[task].origin
            and isinstance(end, DmaChannel)
            and end.tasks
        ):
            # With no wait to say what is wanted, the input that is left over is the better suspect.
            waits += (self._note(cause, place),)
            cause, place = f"this sends more on {channel.label} than the design takes", origin
        if array.sends_to_unmodelled:
            code, cause = Fault.UNDECIDED, f"{cause}; but aiefold does not follow the control packets that it sends"
        elif code is Fault.DEADLOCK and any(len(each.consumers) > 1 for each in self._needed()):
            code, cause = Fault.UNDECIDED, f"{cause}; another order at a shared lock or port might avoid that"
        if code is Fault.UNDECIDED:
            return undecided(f"{effect}, because {cause}", array.locate(origin), waits)
        notes = (*reversed(waits), self._note(effect, origin))
        stall = self._stall(origin, channel, task)._replace(cause=place or origin)
        return Finding(code, cause, array.locate(stall.cause), notes=notes, stall=stall)

    def behind(self, hazard: Finding, channel: DmaChannel) -> Finding:
        """For a lost push or BD on a channel that is stuck. If no later push would free that, the hang is the fault."""
        task = channel.open_tasks.start
        hang = self.finding("this transfer never ends", channel.tasks[task].origin, channel, task)
        if hang.stall is None:
            return hazard
        if hang.stall.next_push:
            late = self._note(f"{channel.label} is held up until this transfer starts", hang.stall.next_push)
            return hazard._replace(notes=(*hazard.notes, late), stall=hang.stall)
        return hang.with_note(f"and so {hazard.message}", hazard.position)

    def without_token(self, origin: Origin, channel: DmaChannel, wait_number: int, earlier: int) -> Finding:
        """For a wait that finds no token left. So many of the channel's tasks are from `earlier` launches."""
        tasks = channel.tasks[earlier:]
        silent = next((task.origin for task in reversed(tasks) if not task.token), NOWHERE)
        later = next((task.origin for task in self._pushes[channel.port] if task.token), NOWHERE)
        effect = (
            f"this wait never ends: it is wait number {wait_number} on {channel.label}, "
            f"and comes after {counted(wait_number - 1, 'transfer')} with a token"
        )
        if silent:
            cause, place = f"this transfer on {channel.label} is waited for, but has no issue_token = true", silent
        elif later and not tasks:
            cause, place = f"this transfer on {channel.label} starts only after the wait for it", later
        else:
            cause, place = effect, origin
        done = self._array.activity
        stall = Stall(
            self._array.machine.configuration,
            origin,
            awaited=StalledPush(silent),
            lacks_token=True,
            next_push=later,
            activity=done,
            whole_activity=done,
        )
        notes = () if cause == effect else (self._note(effect, origin),)
        return Finding(Fault.WAIT_WITHOUT_TOKEN, cause, self._array.locate(place), notes=notes, stall=stall)

    def _note(self, message: str, origin: Origin) -> Diagnostic:
        return Diagnostic(message, self._array.locate(origin), "note")

    def _needed(self) -> list[Semaphore]:
        return [each.waiting.semaphore for each in self._chain if each.waiting]

    def _waits(self) -> tuple[Diagnostic, ...]:
        """The DMAs on both sides of a link have its name, and get one note."""
        named = (each for each in self._chain[1:] if each.name and each.waiting)
        firsts = ((name, next(group).waiting) for name, group in groupby(named, lambda each: each.name))
        return tuple(self._note(f"{name} waits for {at.semaphore.what}", at.origin) for name, at in firsts if at)

    def _follow(self, process: Process) -> _Cause:
        chain = self._chain = [process]
        while process.waiting is not None:
            semaphore = process.waiting.semaphore
            if semaphore.is_external:
                message = f"of a wait for {semaphore.what}, which comes from outside what aiefold models"
                return _Cause(Fault.UNDECIDED, message, None)
            if semaphore.kernel:
                message = f"of a wait for {semaphore.what}, unless {semaphore.kernel} gives that, which cannot be seen"
                return _Cause(Fault.UNDECIDED, message, None)
            if not semaphore.producers:
                return self._never_given(process, *process.waiting)
            # They run round robin, so the first has waited longest.
            others = [each for each in semaphore.producers if each not in chain]
            if not others:
                return self._cycle(chain[chain.index(semaphore.producers[0]) :])
            chain.append(process := others[0])
        if isinstance(process, DmaChannel) and (self._pushes[process.port] or not process.port.tile[1]):
            return self._idle_channel(process)
        return self._ended(process, self._needed()[-1] if self._needed() else None)

    def _uses(self, core: CoreProcess, lock: Semaphore, *, gives: bool) -> Iterator[Op]:
        """The core's releases of a lock, or else its acquires of a lock or of the objects that the lock counts."""
        key, ports = self._keys.get(lock), self._array.machine.fifo_ports
        for op in core.slicer.ops if key is not None else ():
            if op.kind is (Kind.FIFO_RELEASE if gives else Kind.FIFO_ACQUIRE):
                is_use = ports[op.facts["key"]].gives == key
            else:
                is_use = op.kind is Kind.USE_LOCK and (op.facts["action"] == "Release") == gives
                is_use = is_use and any(each.facts.get("key") == key for each in core.slicer.sources(op.operands[0]))
            if is_use:
                yield op

    def _never_given(self, process: Process, semaphore: Semaphore, origin: Origin) -> _Cause:
        machine, what, key = self._array.machine, semaphore.what, self._keys.get(semaphore)
        for step in self._later:
            if key in set(locks_set_by([step], machine.device)):
                del self._keys[semaphore]
                return _Cause(Fault.DEADLOCK, f"this sets {what}, but only after a wait that needs it", step.origin)
        ends = [end for end, port in machine.fifo_ports.items() if key is not None and port.gives == key]
        # Without an ObjectFifo, the other lock of a pair is the one that the waiting BD releases.
        bds = (bd for task in getattr(process, "tasks", ()) for bd in task.bds if bd.acquire is semaphore)
        taken = semaphore if ends else next((bd.release for bd in bds), None)
        for core in self._array.cores:
            for op in self._uses(core, taken, gives=False) if taken else ():
                assert taken
                self._chain.append(core)
                del self._keys[semaphore]
                did = (
                    f"from {op.facts['key'][0]}, and never releases it"
                    if ends
                    else f"{taken.what}, and never releases {what}"
                )
                return _Cause(Fault.STARVED, f"{core.name} acquires {did}", op.origin)
        for pool in self._pools([semaphore]) if ends else ():
            does = "consumes from" if counts_room(key) else "produces into"
            return _Cause(Fault.STARVED, f"no core {does} {pool.name} on {machine.tile_name(pool.tile)}", pool.origin)
        return _Cause(Fault.STARVED, f"this waits for {what}, and nothing gives that", origin)

    def _pools(self, locks: Sequence[Semaphore]) -> list[PoolUse]:
        return [pool for lock in locks if (pool := self._array.machine.pool_of(self._keys.get(lock)))]

    def _cycle(self, cycle: list[Process]) -> _Cause:
        names = list(dict.fromkeys(each.name for each in cycle if each.name))
        waits = [each.waiting for each in sorted(cycle, key=lambda each: not each.name) if each.waiting]
        if len(names) > 1:
            message = f"{listed(names)} wait for each other"
        else:
            message = f"{[*names, 'a DMA'][0]} waits for {waits[0].semaphore.what}, which only it can make possible"
        for_room = [each.semaphore for each in waits if counts_room(self._keys.get(each.semaphore))]
        for pool in self._pools(for_room)[-1:]:
            full = f"{pool.name} is full with {counted(len(pool.objects), 'object')}"
            return _Cause(
                Fault.DEADLOCK, f"{message}, and {full} on {self._array.machine.tile_name(pool.tile)}", pool.origin
            )
        return _Cause(Fault.DEADLOCK, message, waits[0].origin)

    def _ended(self, process: Process, needed: Semaphore | None) -> _Cause:
        what = needed.what if needed else "more"
        if isinstance(process, DmaChannel) and process.tasks:
            did = f"{'sent' if process.port.sends else 'received'} {process.moved} bytes"
            runs = counted(sum(task.runs for task in process.tasks), "run")
            message = f"the DMA of {process.label} stops after {runs} of its BD chain, when it has {did}"
            return _Cause(Fault.STARVED, f"{message}, too soon to give {what}", process.tasks[-1].origin)
        if isinstance(process, DmaChannel):
            return _Cause(Fault.STARVED, f"nothing starts the DMA of {process.label}", self._last_wait())
        if isinstance(process, CoreProcess) and needed:
            releases = set(map(id, self._uses(process, needed, gives=True)))
            loops = (op for op in process.slicer.ops if op.kind in (Kind.FOR, Kind.WHILE))
            for loop in (each for each in loops if not releases.isdisjoint(map(id, every_op([each])))):
                return _Cause(Fault.STARVED, f"this loop of {process.name} ends too soon to give {what}", loop.origin)
        return _Cause(Fault.STARVED, f"{process.name} ends too soon to give {what}", process.origin)

    def _last_wait(self) -> Origin:
        return next((each.waiting.origin for each in reversed(self._chain) if each.waiting), None)

    def _idle_channel(self, channel: DmaChannel) -> _Cause:
        label, sends, size = channel.label, channel.port.sends, object_bytes(self._array, channel)
        code, moved = Fault.STARVED if sends else Fault.UNDRAINED, amount(self._array, channel, channel.moved)
        did = f"{label} was sent {moved}" if sends else f"the host takes {moved} from {label}"
        if later := self._pushes[channel.port]:
            message = f"the first transfer on {label}" if not channel.tasks else f"so far {did}, and its next transfer"
            return _Cause(Fault.DEADLOCK, f"{message} starts only after a wait that needs it", later[0].origin)
        if not channel.tasks:
            return _Cause(code, f"nothing {'fills' if sends else 'drains'} {label}", self._last_wait())
        last = channel.tasks[-1].origin
        for task in channel.tasks:
            bd = task.bds[0].bd if task.bds else None
            if bd and task.runs < (steps := bd.shape.iteration.size):
                hint = (
                    f"a BD's iteration size is not a repeat count, and its task runs {task.runs} of these {steps} steps"
                )
                return _Cause(code, f"{did}: {hint}", bd.origin)
        if size and channel.moved % size:
            message = f"{did}, and only a whole one of {size} bytes moves on"
            bds = (
                loaded.bd
                for each in self._chain
                if isinstance(each, DmaChannel)
                for task in each.tasks
                for loaded in task.bds
            )
            if sends and any(bd.shape.padding for bd in bds):
                message += ". Padding is added as a link sends, so the objects that it receives need no room for it"
            return _Cause(Fault.PARTIAL_OBJECT, message, last)
        return _Cause(code, f"{did}, which is too little, and this is its last transfer", last)

    def _stall(self, origin: Origin, awaited: DmaChannel, task: int) -> Stall:
        array, chain, end = self._array, self._chain[::-1], self._chain[-1]

        def total(channel: DmaChannel) -> float:
            return sum(channel.ends[-1:]) + sum(task.length_bytes for task in self._pushes[channel.port])

        def share(channel: DmaChannel) -> Fraction | None:
            return Fraction(progress(array, channel), int(whole)) if 0 < (whole := total(channel)) < inf else None

        idle = end if isinstance(end, DmaChannel) and end.waiting is None else None
        done, used = share(awaited), (share(idle) if idle else None) or 1
        return Stall(
            array.machine.configuration,
            origin,
            parts=tuple(each.origin for each in chain if each.origin is not None),
            locks=tuple(self._keys[each] for each in reversed(self._needed()) if each in self._keys),
            awaited=_stalled_push(array, awaited, task, total(awaited)),
            last=_stalled_push(array, idle, -1, total(idle)) if idle and idle.tasks else StalledPush(),
            next_push=next((each.origin for each in self._pushes[idle.port]), NOWHERE) if idle else NOWHERE,
            demand=used / done if done else None,
            activity=array.activity,
            whole_activity=int(array.activity / (done or 1 / (1 + len(self._later)))),
        )
