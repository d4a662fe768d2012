"""The finding for a hang. It stands at the cause, and its notes lead from there to the wait."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import groupby
from math import inf

from aiefold.errors import Diagnostic, Position
from aiefold.model.bd import Origin
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.replay import Step
from aiefold.model.stall import NOWHERE, Stall, StalledPush
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.tile_array import TileArray
from aiefold.sim.wait_chain import WaitChain, amount, object_bytes
from aiefold.wording import counted


def partial_object(array: TileArray, channel: DmaChannel) -> Finding | None:
    """For a channel whose tasks are all pushed."""
    last, total = _stalled_push(array, channel, -1, channel.ends[-1]), channel.ends[-1]
    if not last.object_bytes or not total % last.object_bytes:
        return None
    moved = f"{amount(array, channel, total)} of {last.object_bytes} bytes"
    message = f"the transfers on {channel.label} end inside an object: they move {moved}"
    stall = stall_at(array, last.origin)._replace(awaited=last, last=last)
    return Finding(Fault.PARTIAL_OBJECT, message, array.locate(last.origin), stall=stall)


def narrowly_ending(hang: Finding, message: str, wait: Position) -> Finding:
    """For a wait that would be this hang, but for what a stream or a shim buffers."""
    warning = hang._replace(code=Fault.STREAM_BUFFERING, severity="warning", notes=hang.notes[:-1])
    return warning.with_note(message, wait)


def stall_at(array: TileArray, wait: Origin) -> Stall:
    return Stall(array.machine.configuration, wait, activity=array.activity, whole_activity=array.activity)


def _stalled_push(array: TileArray, channel: DmaChannel, task: int, total_bytes: float) -> StalledPush:
    size = object_bytes(array, channel)
    return StalledPush(channel.tasks[task].origin, size, int(total_bytes // size) if size and total_bytes < inf else 0)


class Hang:
    def __init__(self, array: TileArray, later: Sequence[Step]) -> None:
        """`later` are the steps of the sequence that it has not reached."""
        self._array, self._later, self._chain = array, later, WaitChain(array, later)

    def finding(self, opening: str, origin: Origin, channel: DmaChannel, task: int) -> Finding:
        """For a wait on this task of the channel. It stands at the cause, and its notes lead to the wait."""
        array = self._array
        needed, moved = (amount(array, channel, each) for each in (channel.ends[task], array.progress(channel)))
        label = channel.label
        way = f"{label} to take {needed}, and it takes" if channel.port.sends else f"{needed} from {label}, and gets"
        code, cause, place = self._chain.follow(channel)
        effect, waits = f"{opening}: it needs {way} {moved}", self._waits()
        end = self._chain.processes[-1]
        has_no_wait = origin == channel.tasks[task].origin
        if code is Fault.UNDRAINED and has_no_wait and isinstance(end, DmaChannel) and end.tasks:
            # With no wait to say what is wanted, the input that is left over is the better suspect.
            waits += (self._note(cause, place),)
            cause, place = f"this sends more on {channel.label} than the design takes", origin
        if array.sends_to_unmodelled:
            code, cause = Fault.UNDECIDED, f"{cause}; but aiefold does not follow the control packets that it sends"
        elif code is Fault.DEADLOCK and any(len(each.consumers) > 1 for each in self._chain.needed()):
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
        later = next((task.origin for task in self._chain.later_pushes[channel.port] if task.token), NOWHERE)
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
        stall = stall_at(self._array, origin)._replace(awaited=StalledPush(silent), lacks_token=True, next_push=later)
        notes = () if cause == effect else (self._note(effect, origin),)
        return Finding(Fault.WAIT_WITHOUT_TOKEN, cause, self._array.locate(place), notes=notes, stall=stall)

    def _note(self, message: str, origin: Origin) -> Diagnostic:
        return Diagnostic(message, self._array.locate(origin), "note")

    def _waits(self) -> tuple[Diagnostic, ...]:
        """The DMAs on both sides of a link have its name, and get one note."""
        named = (each for each in self._chain.processes[1:] if each.name and each.waiting)
        firsts = ((name, next(group).waiting) for name, group in groupby(named, lambda each: each.name))
        return tuple(self._note(f"{name} waits for {at.semaphore.what}", at.origin) for name, at in firsts if at)

    def _stall(self, origin: Origin, awaited: DmaChannel, task: int) -> Stall:
        array, chain, keys = self._array, self._chain.processes[::-1], self._chain.lock_keys

        def total(channel: DmaChannel) -> float:
            return sum(channel.ends[-1:]) + sum(task.length_bytes for task in self._chain.later_pushes[channel.port])

        def share(channel: DmaChannel) -> Fraction | None:
            return Fraction(array.progress(channel), int(whole)) if 0 < (whole := total(channel)) < inf else None

        idle = end if isinstance(end := chain[0], DmaChannel) and end.waiting is None else None
        done, used = share(awaited), (share(idle) if idle else None) or 1
        return stall_at(array, origin)._replace(
            parts=tuple(each.origin for each in chain if each.origin is not None),
            locks=tuple(keys[each] for each in reversed(self._chain.needed()) if each in keys),
            awaited=_stalled_push(array, awaited, task, total(awaited)),
            last=_stalled_push(array, idle, -1, total(idle)) if idle and idle.tasks else StalledPush(),
            next_push=next((each.origin for each in self._chain.later_pushes[idle.port]), NOWHERE) if idle else NOWHERE,
            demand=used / done if done else None,
            whole_activity=int(array.activity / (done or 1 / (1 + len(self._later)))),
        )
