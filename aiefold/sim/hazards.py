"""What goes wrong when the sequence runs ahead of the array: full queues, rewritten BDs, and late parameters.

The array has run only as far as the waits force it, so a task that is still open here can be on hardware too. If it can
complete while the sequence stands still, the fault depends on timing, and is a warning. Otherwise it is an error.
"""

from collections.abc import Hashable, Mapping

from aiefold.model.bd import Bd, Memory, Origin
from aiefold.model.findings import Fault, Finding, StopError, undecided
from aiefold.model.machine import Machine, Port
from aiefold.model.queues import queue_depth
from aiefold.model.replay import BdWrite
from aiefold.model.task_holds import Taken
from aiefold.sim.dma_channel import DmaChannel, Pull
from aiefold.sim.hang_causes import Hang
from aiefold.sim.tile_array import TileArray

_BLOCKED = "the oldest of them cannot end until the sequence continues"


class Hazards:
    def __init__(self, array: TileArray, machine: Machine, pull: Pull) -> None:
        """`pull` runs the array under its best timing."""
        self._array = array
        self._steps, self._reuses = machine.steps, machine.risky_reuses
        self._pull = pull
        self.warnings: dict[Hashable, Finding] = {}
        self._static = {(slot[:2], slot[2]): bd for slot, bd in array.machine.static_bds.items()}

    def warn(self, key: Hashable, code: Fault, message: str, origin: Origin, note: str, other: Origin) -> None:
        """Once for each key."""
        if (code, key) not in self.warnings:
            self.warnings[code, key] = self._finding(code, message, origin, note, other)._replace(severity="warning")

    def _finding(self, code: Fault, message: str, origin: Origin, note: str, other: Origin) -> Finding:
        locate = self._array.locate
        return Finding(code, message, locate(origin)).with_note(note, locate(other))

    def before(self, at: int, earlier: Mapping[DmaChannel, int]) -> None:
        """`earlier` has the number of each channel's tasks from before this launch."""
        step, code = self._steps[at], Fault.DESCRIPTOR_REWRITTEN
        for _, what, name, task, write, holder, _ in self._reuses.get(at, ()):
            if write and what is Taken.STATIC_BD:
                self._clash(write)
                continue
            if write and what is Taken.STALE_BD:
                message = f"this starts BD {write.bd_id}, which has since been rewritten for another transfer"
                raise StopError(self._finding(code, message, step.origin, "here", write.origin))
            assert name
            channel = self._array.channel(Port.of(name))
            if (index := earlier[channel] + task) < channel.open_tasks.start:
                continue
            try:
                if write and holder:
                    self._rewritten(write, channel, index, is_first=holder.ids[0] == write.bd_id)
                else:
                    self._queue_is_full(channel, queue_depth(self._array.machine.device, name), step.origin)
            except StopError as stop:
                raise StopError(Hang(self._array, self._steps[at:]).behind(stop.finding, channel)) from None

    def _name(self, write: BdWrite) -> str:
        return f"BD {write.bd_id} of {self._array.machine.tile_name(write.tile)}"

    def _clash(self, write: BdWrite) -> None:
        static, what = self._static[write.tile, write.bd_id], self._name(write)
        if not static.is_certain:
            message = f"aiecc may give {what} to {static.user} too; use a higher id"
            self.warnings.setdefault(write.tile, undecided(message, self._array.locate(write.origin)))
            return
        message = f"this overwrites {what}"
        if isinstance(write.bd, Bd) and write.bd.bd_id is None:
            message += ": up to mlir-aie 1.4.3, a task gets the lowest id that no other task has. State a bd_id"
        note = f"{static.user} has that id" if static.is_stated else f"aiecc gives that id to {static.user}"
        raise StopError(self._finding(Fault.DESCRIPTOR_REWRITTEN, message, write.origin, note, static.origin))

    def _queue_is_full(self, channel: DmaChannel, depth: int, origin: Origin) -> None:
        code, tasks = Fault.QUEUE_OVERFLOW, channel.open_tasks
        what = (
            f"the queue of {channel.label} holds {depth} tasks, and a push onto a full one is silently dropped. "
            "From 1.4.4 on, aiecc makes it wait for room"
        )
        self._pull(channel.finished, tasks[-depth] + 1)
        oldest, tasks = channel.tasks[tasks[0]].origin, channel.open_tasks
        read = sum(channel.must_send(index) <= channel.moved for index in tasks)
        # 14 tasks of 1 KB were seen to overflow in every run, so a long backlog is not taken to be read far ahead.
        left = len(tasks) - (read if read == len(tasks) else min(read, depth))
        if left < depth:
            note = "no wait shows that the oldest of them has ended"
            self.warn(channel.port, code, f"this may be dropped: {what}", origin, note, oldest)
            return
        oldest = channel.tasks[tasks[0]].origin
        if left > depth:
            dropped = channel.tasks[tasks[depth]].origin
            raise StopError(self._finding(code, f"this is dropped: {what}", dropped, _BLOCKED, oldest))
        # The running task may have left the queue: designs that rely on that pass on hardware.
        finding = self._finding(code, f"this may be dropped: {what}", origin, _BLOCKED, oldest)
        self.warnings[code, channel.port] = finding._replace(severity="warning", is_disputed=True)

    def _rewritten(self, write: BdWrite, channel: DmaChannel, index: int, *, is_first: bool) -> None:
        """`is_first` says whether the BD opens the chain of the open task that holds it."""
        code, task, what = Fault.DESCRIPTOR_REWRITTEN, channel.tasks[index], self._name(write)

        def is_loaded(first_open: int) -> bool:
            """Whether the channel has read this BD for the last time."""
            in_last_run = task.runs == 1 or (channel.finished.level == index and channel.run == task.runs - 1)
            return is_first and in_last_run and first_open == index

        # A channel that has loaded a BD works on its copy, and here it is mlir-aie that picks the id.
        if isinstance(write.bd, Bd) and write.bd.bd_id is None and is_loaded(channel.open_tasks.start):
            return
        self._pull(channel.finished, index + 1)
        unread = (at for at in channel.open_tasks if channel.must_send(at) > channel.moved)
        if (first_open := next(unread, index + 1)) <= index and not is_loaded(first_open):
            message, note = f"this overwrites {what} while it waits in the queue", "its transfer is lost"
            raise StopError(self._finding(code, message, write.origin, note, task.origin))
        message, note = f"this may overwrite {what} while it is in use", "no wait shows that its transfer has ended"
        self.warn(channel.port, code, message, write.origin, note, task.origin)

    def before_write(self, origin: Origin, memory: Memory, offset_bytes: int, value: int, mask: int) -> None:
        if (memory, offset_bytes) not in self._array.unguarded:
            return
        load = self._array.unguarded.pop((memory, offset_bytes))
        if (self._array.storage.read_word(memory, offset_bytes) ^ value) & mask:
            message = "this may come too late: the core starts before the sequence, and can read the old value"
            note = "the core has waited for nothing when it reads it; acquire a lock or an input first"
            self.warn(load, Fault.HOST_RACE, message, origin, note, load)
