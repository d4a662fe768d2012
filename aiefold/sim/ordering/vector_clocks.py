"""What happens before what: a run without data, in which each core and DMA channel carries a vector clock.

A clock starts with a count for each actor, which that actor raises when it releases a lock. A use of memory happens
before all whose clock has reached the count that it was made at.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from aiefold.model.bd import Bd, Memory
from aiefold.model.core_code import Op, ValueType
from aiefold.model.machine import Machine
from aiefold.model.op_kinds import Kind
from aiefold.sim.core import CoreProcess
from aiefold.sim.core_slice import Watch
from aiefold.sim.memory import Array
from aiefold.sim.ordering.access_log import ALL_BYTES, AccessLog, Site, byte_mask
from aiefold.sim.ordering.shared_buffers import SEQUENCE, SharedBuffer, bytes_of_bd, places_of
from aiefold.sim.ordering.trace import Integers
from aiefold.sim.semaphores import Counts, Process, Semaphore, Steps
from aiefold.sim.tile_array import TileArray

# Every acquire and release uses these, and a global is found much faster than an attribute.
_LOCK, _ROOM, _maximum = Counts.LOCK, Counts.ROOM, np.maximum
#: A buffer, and some of its bytes.
Part = tuple[SharedBuffer, int]


class Actor:
    """A core, a DMA channel or the sequence, with its clock."""

    def __init__(self, process: Process, index: int, clock: Integers, starts: Sequence[int]) -> None:
        self.process = process
        self.index = index
        #: A memoryview reads and writes single entries several times faster than numpy does.
        self.clock = clock.data
        #: The end of the clock that each kind of semaphore passes on.
        self.parts = [clock[start:] for start in starts]
        #: For a channel whose bytes are counted in the clocks.
        self.column: int | None = None
        clock[index] = 1

    def published(self) -> Integers:
        """Its clock, for others to learn. What it does from here on is not in that."""
        clock = self.parts[_LOCK].copy()
        self.clock[self.index] += 1
        return clock

    def before_its_bd(self) -> Integers:
        """For a channel that raises its count at each BD: its clock, without the BD that is not yet done."""
        clock = self.parts[_LOCK].copy()
        clock[self.index] -= 1
        return clock

    def learn(self, clock: Integers) -> None:
        _maximum(self.parts[_LOCK], clock, out=self.parts[_LOCK])


class ClockedSemaphore(Semaphore):
    """An acquire comes after the releases that have given its units."""

    __slots__ = ("_array", "_counts", "acquired", "clocks", "released", "was_set")

    def __init__(self, array: "ClockedArray", counts: Counts, what: str, level: int, most: int | None) -> None:
        super().__init__(what, level, most)
        self._array = array
        self._counts = counts
        self.released, self.acquired, self.was_set = level, 0, False
        #: For each release: the total released before it, and the releaser's clock.
        self.clocks: deque[tuple[int, Integers]] = deque()

    def release(self, amount: int) -> bool:
        releaser, counts = self._array.running, self._counts
        clock = releaser.published() if counts is _LOCK else self._passed_on(releaser, amount)
        self.clocks.append((self.released, clock))
        self.released += amount
        return Semaphore.release(self, amount)

    def acquire(self, amount: int) -> bool:
        if not Semaphore.acquire(self, amount):
            return False
        self.acquired += amount
        self._learn(self.acquired)
        return True

    def set(self, value: int) -> None:
        self.clocks.clear()
        self.released, self.was_set = self.acquired + value, True
        super().set(value)

    def join_clocks(self) -> None:
        """For a stream's data, all of which one acquire will take."""
        if len(self.clocks) > 1:
            self.clocks = deque([(self.clocks[0][0], _maximum.reduce([clock for _, clock in self.clocks]))])

    def _passed_on(self, releaser: Actor, amount: int) -> Integers:
        return releaser.parts[self._counts].copy()

    def _is_shared(self) -> bool:
        """Whether the units might have come from other releases."""
        return len(self.producers) > 1

    def _learn(self, units: float) -> None:
        clocks = self.clocks
        if clocks and clocks[0][0] < units:
            is_shared = self._is_shared()
            part = self._array.running.parts[_ROOM if is_shared else self._counts]
            while clocks and clocks[0][0] < units:
                clock = clocks.popleft()[1]
                _maximum(part, clock[len(clock) - len(part) :] if is_shared else clock, out=part)


class ClockedArray(TileArray):
    """It logs the uses of some buffers, each as if it were of the whole memref or of all between a BD's ends."""

    running: Actor

    def __init__(self, machine: Machine, watched: Iterable[SharedBuffer]) -> None:
        self.touch = self._touch_bd
        self.actors: dict[Process, Actor] = {}
        #: A buffer is no longer watched once it is taken out.
        self.logs = {buffer: AccessLog() for buffer in watched}
        self._watched: dict[Memory, list[SharedBuffer]] = defaultdict(list)
        for buffer in self.logs:
            self._watched[buffer.memory].append(buffer)
        #: By the `id` of a memref or a BD, which is kept alive with it.
        self._parts: dict[int, tuple[Part | None, object]] = {}
        self._memories: dict[int, Memory] = {}
        self._sites: dict[tuple[int, int], Site] = {}
        super().__init__(machine, None, {})

    def on_race(self, buffer: SharedBuffer, later: tuple[Site, int], earlier: tuple[Site, int]) -> None:
        raise NotImplementedError

    def clock_parts(self, actors: int) -> Sequence[int]:
        """Where the part starts that each kind of semaphore passes on, and then the length of a clock."""
        return 0, actors, actors, actors

    def start_clocks(self) -> None:
        """It starts the cores too."""
        self.cores = [CoreProcess(core, self) for core in self.machine.cores]
        processes = [*self.channels.values(), *self.cores, Process(SEQUENCE, None)]
        *starts, length = self.clock_parts(len(processes))
        for index, process in enumerate(processes):
            self.running = self.actors[process] = Actor(process, index, np.zeros(length, np.int64), starts)
        self.start_cores()
        for process in processes[:-1]:
            process.wrapped_steps, process.steps = process.steps, self._steps_of(self.actors[process], process.steps)

    def restart(self, process: Process, steps: Steps) -> None:
        actor = self.actors[process]
        self.running.learn(actor.published())
        actor.learn(self.running.published())
        super().restart(process, self._steps_of(actor, steps))

    def _steps_of(self, actor: Actor, steps: Steps) -> Steps:
        while True:
            caller, self.running = self.running, actor
            try:
                has_released = next(steps, False)
            finally:
                self.running = caller
            yield has_released

    def view(self, memory: Memory, offset_bytes: int, type_: ValueType) -> Array:
        view = super().view(memory, offset_bytes, type_)
        self._memories[id(_owner(view))] = memory
        self._parts[id(view)] = self.part_of_view(view), view
        return view

    def part(self, memory: Memory, start: int, end: int, mask: int | None = None) -> Part | None:
        """`mask` counts from the start."""
        for buffer in self._watched.get(memory, ()):
            if buffer.start <= start < buffer.end:
                if mask is None and (start, end) == (buffer.start, buffer.end):
                    return buffer, ALL_BYTES
                return buffer, (byte_mask(end - start) if mask is None else mask) << start - buffer.start
        return None

    def part_of_view(self, view: Array) -> Part | None:
        if (memory := self._memories.get(id(owner := _owner(view)))) is None or not view.size:
            return None
        start = view.ctypes.data - owner.ctypes.data
        mask = None if view.flags.c_contiguous else byte_mask(view.itemsize, zip(view.shape, view.strides, strict=True))
        return self.part(memory, start, start + view.nbytes, mask)

    def watches(self, core: CoreProcess, needs_data: Callable[[Sequence[Watch]], bool]) -> Sequence[Watch]:
        watches = []
        for site, op, memref in self.sites_of(core):
            watches.append(Watch(op, partial(self.touch_view, site), (core.slicer.root(memref),), site.writes))
        return watches

    def sites_of(self, core: CoreProcess) -> Iterator[tuple[Site, Op, int]]:
        """Each with its op and its memref."""
        for op, memref, writes in core.slicer.accesses():
            sources = core.slicer.memories(memref)
            parts = (self.part(*at) for each in sources for at in places_of(self.machine, core.description, each))
            if buffers := [each[0] for each in parts if each]:
                writes = self.kernel_writes(core, buffers) if op.kind is Kind.CALL else writes
                yield Site(self.actors[core], op.origin, writes, op), op, memref

    def kernel_writes(self, core: CoreProcess, buffers: Sequence[SharedBuffer]) -> bool:
        return any(buffer.is_output_of(core.tile) for buffer in buffers)

    def touch_view(self, site: Site, view: Any) -> None:
        known = self._parts.get(id(view))
        self.log(site, known[0] if known else self.part_of_view(view))

    def site_of_bd(self, bd: Bd, writes: bool) -> Site:
        key = id(bd), self.running.index
        return self._sites.get(key) or self._sites.setdefault(key, Site(self.running, bd.origin, writes))

    def _touch_bd(self, bd: Bd, writes: bool) -> None:
        if bd.memory in self._watched:
            known = self._parts.get(id(bd)) or self._parts.setdefault(id(bd), (self.part(*bytes_of_bd(bd)), bd))
            self.log(self.site_of_bd(bd, writes), known[0])

    def log(self, site: Site, part: Part | None) -> None:
        if part and (log := self.logs.get(part[0])):
            for earlier in log.add(site, part[1]):
                self.on_race(part[0], (site, part[1]), earlier)


def _owner(view: Array) -> Array:
    while isinstance(view.base, np.ndarray):
        view = view.base
    return view
