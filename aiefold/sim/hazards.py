"""What goes wrong when the sequence runs ahead of the array: full queues, rewritten descriptors, and races.

The engine has run no further than it must, so a task that is still open may really be. If the task can end with no more
help from the sequence, the fault depends on timing, and is a warning. If it cannot, it happens every time.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

from aiefold.errors import Diagnostic
from aiefold.model.bd import Bd, Memory, Origin
from aiefold.model.core_code import ValueType
from aiefold.model.findings import Fault, Finding, StopError
from aiefold.model.machine import Port
from aiefold.model.replay import BdWrite
from aiefold.model.sequence import Task
from aiefold.sim import races
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.semaphores import Semaphore
from aiefold.sim.tile_array import TileArray

_STUCK = "the oldest of them cannot end until the sequence has gone on"
_Slot = tuple[tuple[int, int], int]
_WORD = ValueType("memref", "uint32")
_TaskId = tuple[Port, int]
#: For a task, the open ones before it that read what it writes, or write what it reads.
Overlaps = dict[_TaskId, list[tuple[_TaskId, Memory]]]


class _Pushed(NamedTuple):
    channel: DmaChannel
    index: int  # type: ignore[assignment]  # among the channel's tasks
    transfer: Task
    footprints: list[races.Footprint]

    @property
    def id(self) -> _TaskId:
        return self.channel.port, self.index

    @property
    def is_open(self) -> bool:
        return self.index in self.channel.open_tasks

    @property
    def start(self) -> float:
        return self.channel.ends[self.index - 1] if self.index else 0


class _InPlace(NamedTuple):
    """A read and a write of the same bytes, which only the flow of data may keep in order."""

    reader: _Pushed
    writer: _Pushed
    memory: Memory
    log: list[tuple[float, float]]


class Hazards:
    def __init__(self, array: TileArray, pull: Callable[[Semaphore, int], bool], early_writer: Overlaps | None) -> None:
        """`pull` runs the array under its best timing. `early_writer` has the overlaps of the channel to run early."""
        #: Those of each channel that writes. Only a run that hurries that channel can judge them.
        self.overlaps: dict[Port, Overlaps] = {}
        self._early_writer = early_writer
        self._pushed: dict[_TaskId, _Pushed] = {}
        self._array = array
        self._pull = pull
        self.warnings: dict[Hashable, Finding] = {}
        self._open: list[_Pushed] = []
        self._users: dict[_Slot, list[_Pushed]] = {}
        self._contents: dict[_Slot, BdWrite] = {}
        self._in_place: list[_InPlace] = []
        self._static = {(dma.port.tile, each.bd_id): each.origin for dma in array.machine.dmas for each in dma.chain}

    def _finding(self, code: Fault, message: str, origin: Origin, severity: str, note: str, other: Origin) -> Finding:
        locate = self._array.locate
        return Finding(code, message, locate(origin), severity, (Diagnostic(note, locate(other), "note"),))

    def _warn(self, key: Hashable, code: Fault, message: str, origin: Origin, note: str, other: Origin) -> None:
        if (code, key) not in self.warnings:
            self.warnings[code, key] = self._finding(code, message, origin, "warning", note, other)

    def before_push(self, channel: DmaChannel, transfer: Task) -> None:
        depth = self._array.machine.device.dmas[
            self._array.machine.device.kind_of_row(channel.port.tile[1])
        ].queue_depth
        if len(tasks := channel.open_tasks) >= depth:
            oldest = channel.tasks[tasks[0]].origin
            what = f"the queue of {channel.label} holds {depth} tasks, and a push onto a full one is silently dropped"
            finding = partial(self._finding, Fault.QUEUE_OVERFLOW, other=oldest)
            if self._pull(channel.finished, tasks[0] + 1):
                note = "no wait shows that the oldest of them has ended"
                self._warn(channel, Fault.QUEUE_OVERFLOW, f"this may be dropped: {what}", transfer.origin, note, oldest)
            elif len(tasks) > depth:
                raise StopError(
                    finding(f"this is dropped: {what}", channel.tasks[tasks[depth]].origin, "error", _STUCK)
                )
            else:
                # The running task may have left the queue: designs that count on that pass on hardware.
                fifth = finding(f"this may be dropped: {what}", transfer.origin, "warning", _STUCK)
                self.warnings[Fault.QUEUE_OVERFLOW, channel] = fifth._replace(is_disputed=True)
        for bd_id, descriptor in zip(transfer.ids, transfer.chain, strict=False):
            last = self._contents.get((channel.port.tile, bd_id))
            if last and last.displaces(descriptor):
                message = f"this starts BD {bd_id}, which has since been set for another transfer"
                raise StopError(
                    self._finding(Fault.DESCRIPTOR_REWRITTEN, message, transfer.origin, "error", "here", last.origin)
                )

    def after_push(self, channel: DmaChannel, transfer: Task) -> None:
        pushed = _Pushed(channel, len(channel.tasks) - 1, transfer, races.footprints(transfer.pieces))
        for bd_id in transfer.ids:
            users = self._users.get((channel.port.tile, bd_id), [])
            self._users[channel.port.tile, bd_id] = [*(each for each in users if each.is_open), pushed]
        if self._early_writer is not None:
            self._follow(pushed, self._early_writer)
            return
        self._open = [each for each in self._open if each.is_open]
        for earlier in self._open:
            if earlier.channel is not channel and not (earlier.channel.port.sends and channel.port.sends):
                self._compare(earlier, pushed)
        self._open.append(pushed)

    def before_set(self, step: BdWrite) -> None:
        slot = (step.tile, step.bd_id)
        last, self._contents[slot] = self._contents.get(slot), step
        what = f"BD {step.bd_id} of tile {step.tile}"
        if slot in self._static and step.bd:
            message, note = f"this overwrites {what}", "a static DMA has that id"
            raise StopError(
                self._finding(Fault.DESCRIPTOR_REWRITTEN, message, step.origin, "error", note, self._static[slot])
            )
        new = step.bd
        old = last and last.bd
        if old and isinstance(new, Bd) and new.shape.iteration.size == 1 and old.contents == new.contents:
            return
        for user in self._users.pop(slot, ()):
            channel, other = user.channel, user.transfer.origin
            if not user.is_open or user.transfer.loops_to is not None:
                continue
            # A channel that has loaded a descriptor works on its copy, and here it is mlir-aie that picks the id.
            if isinstance(new, Bd) and new.bd_id is None and _has_loaded(user, step.bd_id):
                continue
            if not self._pull(channel.finished, user.index + 1) and user.is_open and not _has_loaded(user, step.bd_id):
                message, note = f"this overwrites {what} while it waits in the queue", "its transfer is lost"
                raise StopError(self._finding(Fault.DESCRIPTOR_REWRITTEN, message, step.origin, "error", note, other))
            message, note = f"this may overwrite {what} while it is in use", "no wait shows that its transfer has ended"
            self._warn(channel, Fault.DESCRIPTOR_REWRITTEN, message, step.origin, note, other)

    def before_write(self, origin: Origin, memory: Memory, offset_bytes: int, value: int, mask: int) -> None:
        if (memory, offset_bytes) not in self._array.unguarded:
            return
        load = self._array.unguarded.pop((memory, offset_bytes))
        if (int(self._array.storage.view(memory, offset_bytes, _WORD)) ^ value) & mask:
            message = "this may come too late: the core starts before the sequence, and can read the old value"
            note = "the core has waited for nothing when it reads it; acquire a lock or an input first"
            self._warn(load, Fault.HOST_RACE, message, origin, note, load)

    def _compare(self, earlier: _Pushed, later: _Pushed) -> None:
        try:
            shared = races.shared_byte(earlier.footprints, later.footprints)
        except races.TooLargeError:
            self._race(earlier, later, "too many runs of one buffer to tell them apart")
            return
        if shared is None:
            return
        reader, writer = (earlier, later) if earlier.channel.port.sends else (later, earlier)
        if reader.channel.port.sends:
            overlaps = self.overlaps.setdefault(writer.channel.port, {})
            overlaps.setdefault(later.id, []).append((earlier.id, shared[0]))
        else:
            self._race(earlier, later, f"byte {shared[1]} of {shared[0]}")

    def _follow(self, pushed: _Pushed, overlaps: Overlaps) -> None:
        self._pushed[pushed.id] = pushed
        for task_id, memory in overlaps.get(pushed.id, ()):
            earlier = self._pushed[task_id]
            reader, writer = (pushed, earlier) if pushed.channel.port.sends else (earlier, pushed)
            # What has arrived before the read starts may still be on its way to memory.
            arrived = self._array.sink(writer.channel.port).arrived - writer.start
            self._in_place.append(_InPlace(reader, writer, memory, [(arrived, 0)]))

    def advance_writer(self) -> None:
        """Lets each write of an in-place pair come as early as it can, and notes how little has been read by then."""
        if not (pairs := self._in_place):
            return
        writer = pairs[0].writer.channel
        sink, end = self._array.sink(writer.port), max(writer.ends[pair.writer.index] for pair in pairs)
        while sink.arrived < end and _arrives(sink.data):
            for pair in pairs:
                pair.log.append((sink.arrived - pair.writer.start, pair.reader.channel.moved - pair.reader.start))
        self._in_place = []
        for pair in pairs:
            if sink.arrived >= writer.ends[pair.writer.index] or not pair.reader.is_open:
                self._judge(pair)
            else:
                self._in_place.append(pair)

    def _judge(self, pair: _InPlace) -> None:
        try:
            byte = races.early_write(pair.reader.footprints, pair.writer.footprints, pair.memory, pair.log)
        except races.TooLargeError:
            self._race(pair.reader, pair.writer, f"too much of {pair.memory} to follow its order")
            return
        if byte is not None:
            self._race(pair.reader, pair.writer, f"byte {byte} of {pair.memory}")

    def _race(self, other: _Pushed, this: _Pushed, what: str) -> None:
        does = ("writes", "reads")
        message = f"{this.channel.label} and {other.channel.label} both touch {what}, and nothing orders them"
        note = f"this {does[other.channel.port.sends]} there"
        key = frozenset((this.channel, other.channel))
        self._warn(key, Fault.HOST_RACE, message, this.transfer.origin, note, other.transfer.origin)


def _arrives(data: Semaphore) -> bool:
    """Pulls until more has come, though the receiver may take some away meanwhile."""
    given, data.wanted = data.releases, True
    while data.releases == given and any(next(each.steps, False) for each in data.producers):
        pass
    data.wanted = False
    return data.releases > given


def _has_loaded(user: _Pushed, bd_id: int) -> bool:
    """Whether the channel has read this descriptor for the last time."""
    channel, transfer = user.channel, user.transfer
    in_last_run = transfer.runs == 1 or (channel.finished.level == user.index and channel.run == transfer.runs - 1)
    return in_last_run and channel.open_tasks[0] == user.index and bd_id == transfer.ids[0]
