"""Explains a hang as a chain of causes: who waits for what, back to a producer that has ended or to a cycle."""

from collections.abc import Mapping
from fractions import Fraction
from math import inf

from aiefold.errors import Diagnostic
from aiefold.model.bd import Origin
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Port
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.semaphores import Process, Semaphore
from aiefold.sim.tile_array import TileArray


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


class Hang:
    def __init__(self, array: TileArray, later_pushes: Mapping[Port, Origin]) -> None:
        """`later_pushes` has each channel's next push, if the sequence has one."""
        self._array = array
        self._later = later_pushes
        self._notes: list[Diagnostic] = []
        self._has_contention = False

    def finding(self, opening: str, origin: Origin, channel: DmaChannel, task: int) -> Finding:
        """For a wait on this task of the channel."""
        array, position = self._array, self._array.locate(origin)
        needed, moved = (amount(array, channel, each) for each in (channel.ends[task], progress(array, channel)))
        way = f"{channel.label} to take {needed}, and it takes" if channel.port.sends else None
        way = way or f"{needed} from {channel.label}, and gets"
        code, cause = self._follow(channel)
        if array.sends_to_unmodelled:
            code, cause = Fault.UNDECIDED, f"{cause}; but aiefold does not follow the control packets that it sends"
        elif code is Fault.DEADLOCK and self._has_contention:
            code, cause = Fault.UNDECIDED, f"{cause}; another order at a shared lock or port might avoid that"
        message, notes = f"{opening}: it needs {way} {moved}, because {cause}", tuple(self._notes)
        return (
            undecided(message, position, notes)
            if code is Fault.UNDECIDED
            else Finding(code, message, position, notes=notes)
        )

    def _note(self, message: str, origin: Origin) -> None:
        self._notes.append(Diagnostic(message, self._array.locate(origin), "note"))

    def _follow(self, process: Process) -> tuple[Fault, str]:
        seen = [process]
        semaphore: Semaphore | None = None
        while process.waiting is not None:
            semaphore = process.waiting.semaphore
            self._has_contention |= len(semaphore.consumers) > 1
            if process.name and process is not seen[0]:
                self._note(f"{process.name} waits for {semaphore.what}", process.waiting.origin)
            if semaphore.is_external:
                return Fault.UNDECIDED, f"of a wait for {semaphore.what}, which comes from outside what aiefold models"
            if not semaphore.producers:
                return Fault.STARVED, f"nothing before this point gives {semaphore.what}"
            # They run round robin, so the first has waited longest.
            others = [each for each in semaphore.producers if each not in seen]
            if not others:
                cycle = [each.name for each in seen[seen.index(semaphore.producers[0]) :] if each.name]
                if len(cycle) == 1:
                    return Fault.DEADLOCK, f"{cycle[0]} waits for {semaphore.what}, which only it can give"
                return Fault.DEADLOCK, f"{', '.join(cycle[:-1])} and {cycle[-1]} wait for each other"
            process = others[0]
            seen.append(process)
        if isinstance(process, DmaChannel) and (process.port in self._later or not process.port.tile[1]):
            return self._idle_channel(process)
        ended = process.name or f"the DMA of {getattr(process, 'label', '')}"
        if isinstance(process, DmaChannel) and process.tasks:
            did = f"{'sent' if process.port.sends else 'received'} {process.moved} bytes"
            runs = sum(task.runs for task in process.tasks)
            limit = f"{runs} run{'s' * (runs != 1)} of its BD chain"
            self._note(f"{ended} has {did}, and stops after {limit}", process.tasks[-1].origin)
        else:
            self._note(f"{ended} has ended", process.origin)
        return Fault.STARVED, f"{ended} ends too soon to give {semaphore.what if semaphore else 'more'}"

    def _idle_channel(self, channel: DmaChannel) -> tuple[Fault, str]:
        label, sends, size = channel.label, channel.port.sends, object_bytes(self._array, channel)
        moved = amount(self._array, channel, channel.moved)
        did = f"{label} was sent {moved}" if sends else f"the host takes {moved} from {label}"
        if channel.port in self._later:
            self._note(f"this transfer on {label} would end the wait, but comes after it", self._later[channel.port])
            if not channel.tasks:
                return Fault.DEADLOCK, f"the first transfer on {label} starts only after this"
            return Fault.DEADLOCK, f"so far {did}, and its next transfer starts only after this"
        if not channel.tasks:
            return (Fault.STARVED, f"nothing fills {label}") if sends else (Fault.UNDRAINED, f"nothing drains {label}")
        self._note(f"{did} in all; this is its last transfer", channel.tasks[-1].origin)
        for task in channel.tasks:
            bd = task.bds[0].bd if task.bds else None
            if bd and task.runs < (steps := bd.shape.iteration.size):
                hint = f"a BD's iteration size is not a repeat count: its task runs {task.runs} of these {steps} steps"
                self._note(f"{hint}. To run all, set repeat_count = {steps - 1}", bd.origin)
                break
        if size and channel.moved % size:
            return Fault.PARTIAL_OBJECT, f"{did}, and only a whole one of {size} bytes moves on"
        return Fault.STARVED if sends else Fault.UNDRAINED, did
