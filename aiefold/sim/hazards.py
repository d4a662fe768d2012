"""What goes wrong when the sequence runs ahead of the array: full queues, rewritten BDs, and late parameters.

The array has run only as far as the waits force it, so a task that is still open here can be on hardware too. If it can
complete while the sequence stands still, the fault depends on timing, and is a warning. Otherwise it is an error.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, cached_property, partial

from aiefold.errors import Diagnostic
from aiefold.model.bd import Bd, Memory, Origin
from aiefold.model.bd_ids import usable_ids
from aiefold.model.core_code import ValueType
from aiefold.model.findings import Fault, Finding, StopError, undecided
from aiefold.model.footprints import Footprint, footprints
from aiefold.model.machine import Machine, Place, Port
from aiefold.model.replay import BdWrite
from aiefold.model.sequence import Task
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.semaphores import Semaphore
from aiefold.sim.tile_array import TileArray

_BLOCKED = "the oldest of them cannot end until the sequence continues"
_Slot = tuple[tuple[int, int], int]
_WORD = ValueType("memref", "uint32")


@dataclass
class PushedTask:
    channel: DmaChannel
    #: Among the channel's tasks.
    index: int
    task: Task

    @cached_property
    def footprints(self) -> list[Footprint]:
        return footprints(self.task.pieces)

    @property
    def id(self) -> tuple[Port, int]:
        return self.channel.port, self.index

    @property
    def is_open(self) -> bool:
        return self.index in self.channel.open_tasks

    @property
    def start_bytes(self) -> float:
        return self.channel.ends[self.index - 1] if self.index else 0


class Hazards:
    def __init__(self, array: TileArray, pull: Callable[[Semaphore, int], bool]) -> None:
        """`pull` runs the array under its best timing."""
        self._array = array
        self._pull = pull
        self.warnings: dict[Hashable, Finding] = {}
        self._users: dict[_Slot, list[PushedTask]] = {}
        self._contents: dict[_Slot, BdWrite] = {}
        self._static = {(dma.port.tile, each.bd_id): each.origin for dma in array.machine.dmas for each in dma.chain}
        self._unnumbered = cache(partial(_ids_of_unnumbered, array.machine))

    def warn(self, key: Hashable, code: Fault, message: str, origin: Origin, note: str, other: Origin) -> None:
        """Once for each key."""
        if (code, key) not in self.warnings:
            self.warnings[code, key] = self._finding(code, message, origin, note, other)._replace(severity="warning")

    def _finding(self, code: Fault, message: str, origin: Origin, note: str, other: Origin) -> Finding:
        locate = self._array.locate
        return Finding(code, message, locate(origin), notes=(Diagnostic(note, locate(other), "note"),))

    def _check_queue(self, channel: DmaChannel, origin: Origin) -> None:
        device, code = self._array.machine.device, Fault.QUEUE_OVERFLOW
        depth = device.dmas[device.kind_of_row(channel.port.tile[1])].queue_depth
        if len(tasks := channel.open_tasks) < depth:
            return
        oldest = channel.tasks[tasks[0]].origin
        what = f"the queue of {channel.label} holds {depth} tasks, and a push onto a full one is silently dropped"
        if self._pull(channel.finished, tasks[0] + 1):
            note = "no wait shows that the oldest of them has ended"
            self.warn(channel, code, f"this may be dropped: {what}", origin, note, oldest)
        elif len(tasks) > depth:
            dropped = channel.tasks[tasks[depth]].origin
            raise StopError(self._finding(code, f"this is dropped: {what}", dropped, _BLOCKED, oldest))
        else:
            # The running task may have left the queue: designs that rely on that pass on hardware.
            finding = self._finding(code, f"this may be dropped: {what}", origin, _BLOCKED, oldest)
            self.warnings[code, channel] = finding._replace(severity="warning", is_disputed=True)

    def before_push(self, channel: DmaChannel, task: Task) -> None:
        self._check_queue(channel, task.origin)
        for bd_id, bd in zip(task.ids, task.chain, strict=False):
            last = self._contents.get((channel.port.tile, bd_id))
            if last and last.displaces(bd):
                message = f"this starts BD {bd_id}, which has since been rewritten for another transfer"
                raise StopError(self._finding(Fault.DESCRIPTOR_REWRITTEN, message, task.origin, "here", last.origin))

    def after_push(self, channel: DmaChannel, task: Task) -> PushedTask:
        pushed = PushedTask(channel, len(channel.tasks) - 1, task)
        for bd_id in task.ids:
            users = self._users.get((channel.port.tile, bd_id), [])
            self._users[channel.port.tile, bd_id] = [*(each for each in users if each.is_open), pushed]
        return pushed

    def before_set(self, step: BdWrite) -> None:
        slot = (step.tile, step.bd_id)
        last, self._contents[slot] = self._contents.get(slot), step
        what = f"BD {step.bd_id} of tile {step.tile}"
        if slot in self._static and step.bd:
            message, note = f"this overwrites {what}", "a static DMA has that id"
            raise StopError(self._finding(Fault.DESCRIPTOR_REWRITTEN, message, step.origin, note, self._static[slot]))
        if step.bd and step.bd_id in self._unnumbered(step.tile):
            message = f"aiecc may give {what} to an ObjectFifo or a static DMA too; use a higher id"
            self.warnings.setdefault(step.tile, undecided(message, self._array.locate(step.origin)))
        new = step.bd
        old = last and last.bd
        if old and isinstance(new, Bd) and new.shape.iteration.size == 1 and old.contents == new.contents:
            return
        for user in self._users.pop(slot, ()):
            channel, other = user.channel, user.task.origin
            if not user.is_open or user.task.loops_to is not None:
                continue
            # A channel that has loaded a BD works on its copy, and here it is mlir-aie that picks the id.
            if isinstance(new, Bd) and new.bd_id is None and _has_loaded(user, step.bd_id):
                continue
            if not self._pull(channel.finished, user.index + 1) and user.is_open and not _has_loaded(user, step.bd_id):
                message, note = f"this overwrites {what} while it waits in the queue", "its transfer is lost"
                raise StopError(self._finding(Fault.DESCRIPTOR_REWRITTEN, message, step.origin, note, other))
            message, note = f"this may overwrite {what} while it is in use", "no wait shows that its transfer has ended"
            self.warn(channel, Fault.DESCRIPTOR_REWRITTEN, message, step.origin, note, other)

    def before_write(self, origin: Origin, memory: Memory, offset_bytes: int, value: int, mask: int) -> None:
        if (memory, offset_bytes) not in self._array.unguarded:
            return
        load = self._array.unguarded.pop((memory, offset_bytes))
        if (int(self._array.storage.view(memory, offset_bytes, _WORD)) ^ value) & mask:
            message = "this may come too late: the core starts before the sequence, and can read the old value"
            note = "the core has waited for nothing when it reads it; acquire a lock or an input first"
            self.warn(load, Fault.HOST_RACE, message, origin, note, load)


def _ids_of_unnumbered(machine: Machine, tile: Place) -> set[int]:
    """aiecc counts up from the first id that a channel can use. An ObjectFifo may get any channel."""
    kind, dmas = machine.device.kind_of_row(tile[1]), [dma for dma in machine.dmas if dma.port.tile == tile]
    stated, given = {bd.bd_id for dma in dmas for bd in dma.chain}, set[int]()
    for ids in (usable_ids(kind, 0), usable_ids(kind, 1)):
        rings = [dma for dma in dmas if not isinstance(at := dma.port.number, int) or usable_ids(kind, at) == ids]
        count = sum(bd.bd_id is None for dma in rings for bd in dma.chain)
        given.update([each for each in ids if each not in stated][:count])
    return given


def _has_loaded(user: PushedTask, bd_id: int) -> bool:
    """Whether the channel has read this BD for the last time."""
    channel, task = user.channel, user.task
    in_last_run = task.runs == 1 or (channel.finished.level == user.index and channel.run == task.runs - 1)
    return in_last_run and channel.open_tasks[0] == user.index and bd_id == task.ids[0]
