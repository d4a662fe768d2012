"""Skips whole periods of a run without data.

The engine is deterministic. If it stands twice at the same place, with only counters changed that decide nothing until
they run out, it does the same again until the first of them does. So those can be advanced at once, and every figure is
what stepping gives. The states of an inner loop's skips repeat in turn, which skips the loop around it.
"""

import sys
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import nlargest
from math import inf, lcm
from operator import attrgetter, itemgetter
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from aiefold.model.bd import PLAIN
from aiefold.sim.core_compiler import op_at
from aiefold.sim.core_state import CoreInspector
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.semaphores import Loop, Process, Semaphore
from aiefold.sim.streams import Sender, StreamSink

if TYPE_CHECKING:
    from aiefold.sim.tile_array import TileArray

#: A snapshot costs about as much as so many turns of each process.
_SNAPSHOT_TURNS = 3
#: So many snapshots are taken in a row before a pause, which grows to several times as long as they took.
_BURST, _PAUSE = 48, 8
#: Between the sequence's steps, the turns from one snapshot to the next cost so many times as much.
_ROUND_PAUSE = 2
#: Soon after a skip, there is no snapshot where so many have led to none.
_SOON, _TRIES = 24, 3
#: What a channel holds that decides what it does, besides its task.
_OF_NO_TASK = (int, bytes, memoryview, Semaphore, StreamSink)
_PACKAGE = __name__.rpartition(".")[0]
_BD_INDEX, _LEVEL, _PRODUCERS, _LEFT = map(attrgetter, ("bd_index", "level", "producers", "left"))


class Snapshot(NamedTuple):
    #: What must be equal.
    place: list[Any]
    #: Those of all processes, and the turns that each has left.
    loops: list[Loop]
    left: list[int]
    #: For those whose counter is yet to pass what it is compared with: the turns that are left just before.
    least_left: dict[Loop, int]
    counters: dict[str, list[Any]]
    #: In turns, each of which releases about twice.
    work: int
    #: What a subclass has to advance too.
    carried: Any


class Periods:
    #: Whether it matters which bytes of tile memory a core or a DMA uses.
    sees_addresses = False
    #: How many snapshots a period may span.
    most_snapshots = 2 * _BURST

    def __init__(self, array: "TileArray", *, joins_runs: bool = False) -> None:
        """With `joins_runs`, nothing is to tell where one run of a shim's BD ends and the next begins."""
        self._array, self._joins_runs = array, joins_runs
        #: Each with its `_outline`.
        self._history: deque[tuple[int, Snapshot]] = deque(maxlen=self.most_snapshots)
        self._failures: Counter[int] = Counter()
        self._inspectors: dict[object, CoreInspector] = {}
        self._processes: Sequence[Sender] = ()
        self._is_listed = False
        #: The process at whose turns snapshots are taken, the turns of others since its last, and its own since a skip.
        self._pacer: Process | None = None
        self._waited, self._since_skip = 0, _SOON
        #: In turns.
        self._pause, self._credit = _BURST * _PAUSE * _SNAPSHOT_TURNS, 0
        self._failed_bursts = self._turns_since_round = 0
        #: The channels whose tasks may differ between two snapshots.
        self._pushed: Collection[Process] = ()
        self._breaks = 0

    def forget(self) -> None:
        """The sequence has done something, so what has happened so far need not happen again."""
        self._history.clear()
        self._is_listed = False
        self._turns_since_round += 1

    def break_rounds(self) -> None:
        """No period of the sequence is to have this moment in it."""
        self._breaks += 1

    def is_snapshot_due(self) -> bool:
        processes = len(self._array.channels) + len(self._array.cores)
        return self._turns_since_round >= _ROUND_PAUSE * _SNAPSHOT_TURNS * processes

    def between_steps(self, pushed: Collection[Process], host_state: object) -> Snapshot:
        """`host_state` must tell what the tasks do that the `pushed` channels have yet to end."""
        self._pushed, self._turns_since_round = set(pushed), 0
        self._list_parts()
        now = self._snapshot(None)
        now.place.append((host_state, self._breaks, [(core.control, core.is_reset) for core in self._array.cores]))
        self._pushed, self._is_listed = (), False
        return now

    def skip(self, then: Snapshot, now: Snapshot, count: int) -> bool:
        if can_skip := self._carries(then, now):
            self._skip(then, now, count)
        return can_skip

    def turns(self, process: Process, start: int, end: int, step: int) -> Iterator[int]:
        """A `range`, whose turns can be skipped."""
        loop = Loop(start, end, step)
        last, every = loop.last, self._array.turns_per_idle_check(loop.left)
        (loops := process.loops).append(loop)
        try:
            while loop.left > 0:
                self._pause -= 1
                self._turns_since_round += 1
                if self._pause < 0:
                    self._waited += 1
                    if process is self._pacer or not self._pacer or self._waited > _PAUSE * len(self._processes):
                        self._look(process)
                loop.left -= 1
                yield last - loop.left * step
                if every and not loop.left % every:
                    self._array.check_idle()
        finally:
            loops.remove(loop)

    def _look(self, process: Process) -> None:
        if not self._is_listed:
            self._list_parts()
        cost = _SNAPSHOT_TURNS * len(self._processes)
        if self._pacer is None:
            self._credit = _BURST * cost
        self._pacer, self._waited, outline = process, 0, self._outline()
        self._since_skip += 1
        if self._since_skip < _SOON and self._failures[outline] >= _TRIES:
            return
        now = self._snapshot(sys._getframe(2))
        alike = [then for key, then in self._history if key == outline and then.place == now.place]
        alike += self._recalled(now)
        counts = ((self.periods_left(then, now, process.loops[-1]), then) for then in alike)
        skips = [(int(count) * (now.work - then.work), int(count), then) for count, then in counts if 0 < count < inf]
        self._history.append((outline, now))
        # What a subclass refuses, it mostly takes a few turns later.
        self._failures[outline] += not skips
        # A subclass may take long to refuse one. The latest is the least likely to be refused.
        skips = [*nlargest(2, skips[:-1], itemgetter(0)), *skips[-1:]]
        skips.sort(key=itemgetter(0), reverse=True)
        if saved := next((saved for saved, count, then in skips if self.skip(then, now, count)), 0):
            self._failures[outline] = self._since_skip = 0
        self._credit = min(self._credit + saved - cost, _BURST * cost)
        if self._credit < 0:
            self._failed_bursts += 1
            self._pacer, self._pause = None, _BURST * min(self._failed_bursts, _PAUSE) * cost

    def _list_parts(self) -> None:
        array = self._array
        self._channels, self._sinks = list(array.channels.values()), array.sinks
        self._processes = senders = [*self._channels, *array.cores]
        self._windows = [window for core in array.cores for window in core.windows.values()]
        streams = [each for sink in self._sinks for each in (sink.room, sink.data)]
        self._locks = array.locks_and_cascades
        self._exact = [*self._locks, *(each.finished for each in self._channels if each not in self._pushed)]
        self._contended = [each for each in (*self._locks, *streams) if len(each.producers) > 1]
        self._counted: dict[str, Sequence[Any]] = {
            "moved": senders,
            "unsent": senders,
            "run": self._channels,
            "arrived": self._sinks,
            "first": self._windows,
            "level": streams,
            "releases": [*streams, *self._exact],
        }
        self._is_listed = True

    def _outline(self) -> int:
        """Far cheaper than a snapshot, and equal where those are."""
        return hash((self._pacer, *map(_BD_INDEX, self._channels), *map(_LEVEL, self._locks)))

    def _snapshot(self, frame: FrameType | None) -> Snapshot:
        """`frame` is the pacer's. Those of all else that is running lie under it."""
        array = self._array
        place: list[Any] = [*map(_BD_INDEX, self._channels), *map(_LEVEL, self._exact)]
        place += map(_PRODUCERS, self._contended)
        place += [window.held for window in self._windows]
        place += [len(process.loops) for process in self._processes]
        while frame and frame.f_globals.get("__name__", _PACKAGE).startswith(_PACKAGE):
            place.append(self._place_of_running(frame))
            frame = frame.f_back
        for process in self._processes:
            steps, place_of = process.own_steps, place_in_any_task if process in self._pushed else _place_of
            while steps is not None and (frame := steps.gi_frame) and not steps.gi_running:
                place.append(place_of(frame))
                steps = steps.gi_yieldfrom
        least_left: dict[Loop, int] = {}
        for core in array.cores:
            if core.own_steps not in self._inspectors:
                self._inspectors[core.own_steps] = CoreInspector(core)
            place.append(self._inspectors[core.own_steps].deciding_values(least_left))
        if self.sees_addresses or array.known_headers:
            place += [id(window.object(0)) for window in self._windows]
            place += [_iteration(channel) for channel in self._channels if channel.port.tile[1]]
        if array.known_headers:
            # What a shim receives is never sent again, and what it sends is all unknown.
            place += [array.known_headers.contents(), [each.unsent for each in self._channels if each.port.tile[1]]]
            place += [tuple(sink.chunks) for port, sink in array.sinks_by_port.items() if port.tile[1]]
        loops = [loop for process in reversed(self._processes) for loop in process.loops]
        counters = {name: list(map(attrgetter(name), holders)) for name, holders in self._counted.items()}
        work = sum(counters["releases"]) // 2
        return Snapshot(place, loops, list(map(_LEFT, loops)), least_left, counters, work, self._carried())

    def _place_of_running(self, frame: FrameType) -> object:
        return _place_of(frame)

    def _recalled(self, now: Snapshot) -> Iterable[Snapshot]:
        """For a subclass that remembers periods: how the array would have stood one of them ago."""
        return ()

    def _carried(self) -> object:
        return None

    def _carries(self, then: Snapshot, now: Snapshot) -> bool:
        return True

    def periods_left(self, then: Snapshot, now: Snapshot, turning: Loop | None = None) -> float:
        """How often what lies between the two is sure to happen again. `turning` is about to begin a turn."""
        count = inf
        for earlier, loop, had, has in zip(then.loops, now.loops, then.left, now.left, strict=True):
            if had != has:
                # One that has been entered again must stand where it stood.
                if earlier is not loop:
                    return 0
                if (most := (has - (now.least_left.get(loop) or loop is turning)) // (had - has)) < count:
                    count = most
        old, new, sending = then.counters, now.counters, []
        for process, had, has, start, end in zip(
            self._processes, old["unsent"], new["unsent"], old["moved"], new["moved"], strict=True
        ):
            if had != has:
                if had - has != end - start:
                    return 0
                sending.append((process, has, had - has))
            if process.mark != inf and start != end:
                count = min(count, (process.mark - 1 - end) // (end - start))
        # Each sink has its room and then its data. Only a long receive may trade the one for the other.
        for at in range(0, len(old["level"]), 2) if old["level"] != new["level"] else ():
            taken, given = old["level"][at] - new["level"][at], new["level"][at + 1] - old["level"][at + 1]
            if taken or given:
                if taken != given or old["releases"][at] != new["releases"][at]:
                    return 0
                count = min(count, (new["level"][at] - 1 - self._array.slack_bytes) // taken)
        within_runs = min([count, *((has - 1) // sent for _, has, sent in sending)])
        if turning and self._joins_runs and 0 <= within_runs < count:
            runs = [(has, sent, *self._later_runs(process)) for process, has, sent in sending]
            most = int(min(count, *((has - 1 + later * length) // sent for has, sent, later, length in runs)))
            # At the very end of a run, a channel might or might not have begun the next.
            for count in range(most, max(int(within_runs), most - 4), -1):
                if all((has - count * sent) % length for has, sent, later, length in runs if later):
                    return count
        return max(0, within_runs)

    def _later_runs(self, sender: Sender) -> tuple[int, int]:
        """How many runs of its BD follow as if they were one transfer, and their length in bytes."""
        if not (isinstance(sender, DmaChannel) and sender.reads_ahead) or self._array.has_slack:
            return 0, 0
        task, peers = sender.tasks[sender.finished.level], self._array.peers(sender.port)
        first = task.bds[0]
        is_plain = len(task.bds) == 1 and task.loops_to is None and first.bd.locks_and_packet == PLAIN
        # Then the bytes go in pieces of one size, and no run ends within one.
        pieces = {bd.length_bytes for peer in peers for each in peer.tasks[peer.finished.level :] for bd in each.bds}
        if not (is_plain and len(peers) == len(first.sinks) and len(pieces) == 1 and (piece := pieces.pop())):
            return 0, 0
        is_in_step = not any(
            each % piece for each in (first.length_bytes, sender.unsent, *(s.room.level for s in first.sinks))
        )
        return sender.loops[-1].left * is_in_step, first.length_bytes

    def _skip(self, then: Snapshot, now: Snapshot, count: int) -> None:
        host_bytes = self._array.host_bytes
        for loop, had, has in zip(now.loops, then.left, now.left, strict=True):
            loop.left -= count * (had - has)
        for name, holders in self._counted.items():
            for holder, had, has in zip(holders, then.counters[name], now.counters[name], strict=True):
                if had != has:
                    setattr(holder, name, has + count * (has - had))
        for channel in (each for each in self._channels if each.unsent < 0):
            runs, channel.unsent = divmod(channel.unsent, channel.tasks[channel.finished.level].bds[0].length_bytes)
            channel.loops[-1].left += runs
            channel.run -= runs
        self._array.check_skip(count, has_moved=host_bytes != self._array.host_bytes)


def _place_of(frame: FrameType) -> object:
    """A core's values are compared apart."""
    return frame.f_lasti if op_at(frame, 1) else (frame.f_lasti, *frame.f_locals.values())


def place_in_any_task(frame: FrameType) -> object:
    return frame.f_lasti, [each for each in frame.f_locals.values() if isinstance(each, _OF_NO_TASK)]


def _iteration(channel: DmaChannel) -> int:
    tasks = channel.tasks[channel.finished.level :][:1]
    return channel.run % lcm(*(each.bd.shape.iteration.size for task in tasks for each in task.bds))
