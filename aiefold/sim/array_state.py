"""The state in which a launch leaves the array, as far as it decides what the next launch does."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from aiefold.model.machine import Port
from aiefold.sim.core_state import CoreInspector, CoreState, Countdown
from aiefold.sim.dma_channel import DmaChannel, period_of
from aiefold.sim.semaphores import Process
from aiefold.sim.tile_array import TileArray

_MOST_ITERATIONS_BETWEEN_LAUNCHES = 1_000_000


class ArrayState(NamedTuple):
    #: The locks, the streams, and where each DMA stands.
    levels: Hashable
    cores: Sequence[CoreState]
    countdowns: Sequence[Countdown]
    #: The shim channels at which data waits for a task.
    backed_up: frozenset[Port]
    #: Which BD of each ring is next. Among BDs with the same locks that decides only the data.
    phases: Sequence[Hashable]

    def is_like(self, earlier: "ArrayState") -> bool:
        """Whether the two differ only in countdowns."""
        return self.levels == earlier.levels and all(
            now.line == then.line and all(then.values.get(key, value) == value for key, value in now.values.items())
            for now, then in zip(self.cores, earlier.cores, strict=True)
        )

    def repeats(self, earlier: "ArrayState") -> bool:
        """Whether, besides, none of those has gone up."""
        pairs = zip(self.countdowns, earlier.countdowns, strict=True)
        return self.is_like(earlier) and all(now.left <= then.left for now, then in pairs)


def settle(array: TileArray) -> None:
    """Lets all happen that no wait needed, as it does between two launches."""
    before, array.iterations_left = None, _MOST_ITERATIONS_BETWEEN_LAUNCHES
    while before != (before := array.activity):
        for process in (*array.channels.values(), *array.cores):
            next(process.steps, False)
    array.iterations_left = inf


def state_of(array: TileArray) -> ArrayState:
    """Of a settled array."""
    cores = [CoreInspector(core).state() for core in array.cores]
    channels = {port: each for port, each in array.channels.items() if not _is_traced(array, each)}
    places = {port: _place(array, channel) for port, channel in channels.items()}
    sinks = (array.sink(route.target) for route in array.machine.routes)
    levels = (
        tuple(array.lock(key).level for key in array.machine.locks),
        frozenset((lock.what, lock.level) for lock in array.physical_locks if lock.level),
        tuple(array.cascade(tile)[1].level for tile in array.machine.cascades.values()),
        tuple(sink.data.level for sink in sinks if not (sink.room.is_external or sink.data.is_external)),
        frozenset((port, place) for port, (place, _) in places.items() if place),
    )
    countdowns = [each for core in cores for each in core.countdowns] + [each for _, each in places.values() if each]
    wanted = {each.waiting.semaphore for each in (*array.channels.values(), *array.cores) if each.waiting}
    outputs = (port for port, channel in channels.items() if not (port.sends or port.tile[1] or channel.open_tasks))
    backed_up = frozenset(port for port in outputs if array.sink(port).room in wanted or array.sink(port).data.level)
    rings = (each for port, each in channels.items() if isinstance(port.number, int) and inf in each.ends)
    return ArrayState(levels, cores, countdowns, backed_up, [_place(array, each, is_exact=True) for each in rings])


def awaited_by(processes: Iterable[Process]) -> Iterator[Process]:
    """The cores and DMAs that these wait for, at any remove."""
    seen = set(found := list(processes))
    for process in found:
        for other in process.waiting.semaphore.producers if process.waiting else ():
            if other not in seen:
                seen.add(other)
                found.append(other)
                yield other


def _is_traced(array: TileArray, channel: DmaChannel) -> bool:
    return not channel.port.sends and array.sink(channel.port).data.is_external


def _place(array: TileArray, channel: DmaChannel, *, is_exact: bool = False) -> tuple[Hashable, Countdown | None]:
    first = channel.finished.level
    if first == len(channel.tasks):
        return None, None
    task, moved = channel.tasks[first], array.progress(channel)
    done = int(moved - (channel.ends[first - 1] if first else 0))
    lengths, waits_for = [each.length_bytes for each in task.bds], channel.waiting and channel.waiting.semaphore.what
    if channel.ends[first] != inf:
        runs, within = divmod(done, sum(lengths) or 1)
        is_last = first + 1 == len(channel.tasks)
        countdown = Countdown(task.runs - runs, f"the DMA of {channel.label}", task.origin, is_last, False)
        return (tuple(lengths), within, waits_for, len(channel.tasks) - first), countdown
    opening, ring = sum(lengths[: task.loops_to]), task.bds[task.loops_to :]
    period = len(ring) if is_exact else period_of([each[1:] for each in ring])
    cycle = sum(each.length_bytes for each in ring[:period]) or 1
    return (done if done < opening else opening + (done - opening) % cycle, waits_for), None
