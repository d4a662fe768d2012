"""Races between two channels on the same host bytes.

Two open writes always race. A read and a write may be ordered by the flow of data, as in an in-place kernel. The first
run only collects such pairs. A further run lets the S2MM channel write as early as it can, and sees what has been read.
"""

from typing import NamedTuple

from aiefold.access.listing import TooLargeError
from aiefold.model.bd import Memory
from aiefold.model.findings import Fault
from aiefold.model.footprints import early_write, shared_byte
from aiefold.model.machine import Port
from aiefold.sim.hazards import Hazards, PushedTask
from aiefold.sim.semaphores import Semaphore
from aiefold.sim.tile_array import TileArray

_TaskId = tuple[Port, int]
#: For a task, the open ones before it that read what it writes, or write what it reads.
Overlaps = dict[_TaskId, list[tuple[_TaskId, Memory]]]


class _InPlace(NamedTuple):
    """A read and a write of the same bytes, which only the flow of data may keep in order."""

    reader: PushedTask
    writer: PushedTask
    memory: Memory
    log: list[tuple[float, float]]


class HostRaces:
    def __init__(self, array: TileArray, hazards: Hazards, early_writer: Overlaps | None) -> None:
        """`early_writer` has the overlaps of the one channel that this run advances, if it is such a further run."""
        #: What the first run finds, for each S2MM channel.
        self.overlaps: dict[Port, Overlaps] = {}
        self._array = array
        self._hazards = hazards
        self._early_writer = early_writer
        self._pushed: dict[_TaskId, PushedTask] = {}
        self._open: list[PushedTask] = []
        self._in_place: list[_InPlace] = []

    def after_push(self, pushed: PushedTask) -> None:
        channel = pushed.channel
        if self._early_writer is not None:
            self._track(pushed, self._early_writer)
            return
        self._open = [each for each in self._open if each.is_open]
        for earlier in self._open:
            if earlier.channel is not channel and not (earlier.channel.port.sends and channel.port.sends):
                self._compare(earlier, pushed)
        self._open.append(pushed)

    def _compare(self, earlier: PushedTask, later: PushedTask) -> None:
        try:
            shared = shared_byte(earlier.footprints, later.footprints)
        except TooLargeError:
            self._race(earlier, later, "too many scattered parts of one buffer to compare them")
            return
        if shared is None:
            return
        reader, writer = (earlier, later) if earlier.channel.port.sends else (later, earlier)
        if reader.channel.port.sends:
            overlaps = self.overlaps.setdefault(writer.channel.port, {})
            overlaps.setdefault(later.id, []).append((earlier.id, shared[0]))
        else:
            self._race(earlier, later, f"byte {shared[1]} of {shared[0]}")

    def _track(self, pushed: PushedTask, overlaps: Overlaps) -> None:
        self._pushed[pushed.id] = pushed
        for task_id, memory in overlaps.get(pushed.id, ()):
            earlier = self._pushed[task_id]
            reader, writer = (pushed, earlier) if pushed.channel.port.sends else (earlier, pushed)
            # What has arrived before the read starts may still be on its way to memory.
            arrived = self._array.sink(writer.channel.port).arrived - writer.start_bytes
            self._in_place.append(_InPlace(reader, writer, memory, [(arrived, 0)]))

    def advance_writer(self) -> None:
        """Lets each write of an in-place pair come as early as it can, and notes how little has been read by then."""
        if not (pairs := self._in_place):
            return
        writer = pairs[0].writer.channel
        sink, end = self._array.sink(writer.port), max(writer.ends[pair.writer.index] for pair in pairs)
        while sink.arrived < end and _pull_more(sink.data):
            for pair in pairs:
                sent = pair.reader.channel.moved - pair.reader.start_bytes
                pair.log.append((sink.arrived - pair.writer.start_bytes, sent))
        self._in_place = []
        for pair in pairs:
            if sink.arrived >= writer.ends[pair.writer.index] or not pair.reader.is_open:
                self._check_order(pair)
            else:
                self._in_place.append(pair)

    def _check_order(self, pair: _InPlace) -> None:
        try:
            byte = early_write(pair.reader.footprints, pair.writer.footprints, pair.memory, pair.log)
        except TooLargeError:
            self._race(pair.reader, pair.writer, f"too much of {pair.memory} to check the order")
            return
        if byte is not None:
            self._race(pair.reader, pair.writer, f"byte {byte} of {pair.memory}")

    def _race(self, other: PushedTask, this: PushedTask, what: str) -> None:
        does = ("writes", "reads")
        message = f"{this.channel.label} and {other.channel.label} both touch {what}, and nothing orders them"
        note = f"this {does[other.channel.port.sends]} there"
        key = frozenset((this.channel, other.channel))
        self._hazards.warn(key, Fault.HOST_RACE, message, this.task.origin, note, other.task.origin)


def _pull_more(data: Semaphore) -> bool:
    """Pulls until the next release. The level cannot tell, since the receiver may acquire meanwhile."""
    releases, data.wanted = data.releases, True
    while data.releases == releases and any(next(each.steps, False) for each in data.producers):
        pass
    data.wanted = False
    return data.releases > releases
