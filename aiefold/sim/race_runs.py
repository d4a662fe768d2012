"""Runs on vector clocks that look for races on tile memory: a quick one that clears most buffers, and an exact one."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from aiefold.access import Pattern
from aiefold.access.listing import split_run
from aiefold.access.registers import WORD_MASK
from aiefold.model.bd import Bd, Origin, runs_of
from aiefold.model.core_code import ValueType
from aiefold.model.findings import Finding, StopError
from aiefold.model.machine import Machine
from aiefold.model.op_kinds import MemoryOp
from aiefold.model.replay import Step
from aiefold.model.sequence import BlockWrite, Task, Write, words_of
from aiefold.sim.access_log import Site, byte_mask
from aiefold.sim.bd_turns import BdRing, bd_rings
from aiefold.sim.core import CoreProcess
from aiefold.sim.core_slice import Watch
from aiefold.sim.dma_channel import READ_AHEAD_BYTES, DmaChannel
from aiefold.sim.host import Host
from aiefold.sim.kernel_reach import locks_set_by
from aiefold.sim.memory import Array
from aiefold.sim.semaphores import Counts, Process, Semaphore, Steps
from aiefold.sim.shared_buffers import SEQUENCE, SharedBuffer, word_in_memory
from aiefold.sim.shared_locks import Releases, SharedLock
from aiefold.sim.tile_array import STREAM_SLACK_BYTES
from aiefold.sim.trace import Integers
from aiefold.sim.vector_clocks import Actor, ClockedArray, ClockedSemaphore, Part

_WORD = ValueType("memref", "uint32")


class Race(NamedTuple):
    buffer: SharedBuffer
    #: Each with its bytes.
    later: tuple[Site, int]
    earlier: tuple[Site, int]
    #: Whether one is a kernel that is given all the buffers of a ring.
    has_choice: bool


def sets_a_lock_twice(machine: Machine) -> bool:
    locks = list(locks_set_by(machine.steps, machine.device))
    return len(set(locks)) < len(locks)


class _AllSettledError(Exception):
    """No buffer is left to watch."""


class _QuickLock(ClockedSemaphore):
    __slots__ = ()

    def _is_shared(self) -> bool:
        return len(self.producers) > 1 or len(self.consumers) > 1


class QuickRun(ClockedArray):
    """Only locks between two order anything, and an op uses all of its memref. It takes out the buffers in doubt."""

    def __init__(self, machine: Machine, watched: Iterable[SharedBuffer]) -> None:
        self._rings: dict[SharedBuffer, list[BdRing]] = defaultdict(list)
        self._watches_locks = False
        super().__init__(machine, watched)

    def play(self, launches: int) -> Finding | None:
        """Says why it has stopped early, if it has."""
        try:
            self.host = self._host(launches)
            self.start_clocks()
            for ring in bd_rings(self):
                for buffer in filter(None, ring.buffers):
                    self._rings[buffer].append(ring)
            for _ in range(launches):
                self.host.run()
                self._between_launches()
        except StopError as stop:
            return stop.finding
        except _AllSettledError:
            return None
        return self.host.cut_short

    def _host(self, launches: int) -> Host:
        return Host(self)

    def _between_launches(self) -> None:
        pass

    def semaphore(self, counts: Counts, what: str, level: int = 0, most: int | None = None) -> Semaphore:
        return _QuickLock(self, counts, what, level, most) if counts is Counts.LOCK else Semaphore(what, level, most)

    def restart(self, process: Process, steps: Steps) -> None:
        self._rings.clear()
        super().restart(process, steps)

    def log(self, site: Site, part: Part | None) -> None:
        if site.op and part and part[0] in self._rings:
            for ring in self._rings[part[0]]:
                if ring.core is site.actor.process and (bd := ring.other_turn(part[0])):
                    self.on_wrong_turn(part[0], site, ring, bd)
        super().log(site, part)

    def on_race(self, buffer: SharedBuffer, later: tuple[Site, int], earlier: tuple[Site, int]) -> None:
        self.drop([buffer, *(each for ring in self._rings.get(buffer, ()) for each in ring.buffers if each)])

    def on_wrong_turn(self, buffer: SharedBuffer, site: Site, ring: BdRing, turn: Bd) -> None:
        self.drop(filter(None, ring.buffers))

    def drop(self, buffers: Iterable[SharedBuffer]) -> None:
        for buffer in buffers:
            self.logs.pop(buffer, None)
            self._rings.pop(buffer, None)
        if not (self.logs or self._watches_locks):
            raise _AllSettledError


class _ExactLock(ClockedSemaphore):
    __slots__ = ("_setting", "_taker", "shared")
    _array: "ExactRun"

    def __init__(self, run: "ExactRun", what: str, level: int, most: int | None) -> None:
        super().__init__(run, Counts.LOCK, what, level, most)
        self.shared: SharedLock | None = None
        #: The sequence's clock when it last set this, and who has first taken that value, at which count.
        self._setting: Integers | None = None
        self._taker: tuple[Actor, int] | None = None

    @property
    def is_mutex(self) -> bool:
        """Cores that hold it in turn. Any order keeps them apart, so that of the run will do."""
        are_cores = all(isinstance(each, CoreProcess) for each in self.producers)
        return (
            are_cores
            and len(self.consumers) > 1
            and self.consumers == set(self.producers)
            and self.released - self.acquired <= 1
        )

    def _is_shared(self) -> bool:
        return False

    def release(self, amount: int) -> bool:
        if self.shared is None:
            return super().release(amount)
        self.shared.release(self._array.running, amount)
        return Semaphore.release(self, amount)

    def acquire(self, amount: int) -> bool:
        if not (Semaphore.acquire(self, amount) if self.shared else super().acquire(amount)):
            return False
        self._learn_of_sequence()
        run = self._array
        if self.shared and (loser := self.shared.acquire(run.running, amount)) is not None:
            run.taken_turns.setdefault(self, (run.running.process, list(run.actors)[loser]))
        return True

    def acquire_equal(self, value: int) -> bool:
        if not super().acquire_equal(value):
            return False
        self._learn_of_sequence()
        self._learn(inf)
        for releases in self.shared.releases.values() if self.shared else ():
            self._array.running.learn(releases.clocks[-1])
        return True

    def set(self, value: int) -> None:
        run, (taker, count) = self._array, self._taker or (None, 0)
        if taker and value != self.level and run.running.clock[taker.index] < count:
            run.early_sets.setdefault(self, (run.setter, taker.process))
        self._taker = None
        super().set(value)
        self._setting, self.shared = self._array.running.published(), self.shared and SharedLock(value, {})

    def _learn_of_sequence(self) -> None:
        actor = self._array.running
        if self._setting is not None:
            actor.learn(self._setting)
            self._taker = self._taker or (actor, actor.clock[actor.index])
        if self.shared:
            self._array.learn_of_push()


class _ExactStream(ClockedSemaphore):
    """Data comes after what its sender has done. Room does after its receiver, less what the stream holds."""

    __slots__ = ("_slack",)
    _array: "ExactRun"

    def __init__(self, run: "ExactRun", counts: Counts, what: str, level: int) -> None:
        super().__init__(run, counts, what, level, None)
        self._slack = 0 if level else STREAM_SLACK_BYTES

    def _is_shared(self) -> bool:
        return False

    def _passed_on(self, releaser: Actor, amount: int) -> Integers:
        channel = releaser.process
        if not isinstance(channel, DmaChannel) or channel.moved + amount >= self._array.sends_until.get(releaser, inf):
            return releaser.published()
        clock = super()._passed_on(releaser, amount)
        clock[releaser.index] -= 1  # Its BD is not done.
        return clock

    def acquire(self, amount: int) -> bool:
        run, has_acquired = self._array, Semaphore.acquire(self, amount)
        if self._counts is Counts.ROOM:
            self.acquired += amount * has_acquired
            ahead = READ_AHEAD_BYTES * getattr(run.running.process, "reads_ahead", False)
            self._learn(self.acquired - self._slack - ahead)
        elif has_acquired or self.level:
            # A BD starts to write when its first data comes.
            self._learn(self.acquired + 1)
            if write := run.awaiting_data.pop(run.running, None):
                run.log(*write)
            self.acquired += amount * has_acquired
            self._learn(self.acquired)
        return has_acquired


class _TaskEnds(Semaphore):
    __slots__ = ("_channel", "_run", "clocks")

    def __init__(self, run: "ExactRun", channel: DmaChannel) -> None:
        super().__init__(channel.finished.what)
        self.producers, self._run, self._channel = (channel,), run, channel
        #: By the task's index.
        self.clocks: dict[int, Integers] = {}

    def release(self, amount: int) -> bool:
        self.clocks[self.level] = self._run.actors[self._channel].published()
        return super().release(amount)


class ExactRun(QuickRun):
    """Locks, streams and the sequence order things, and each use is of the very bytes that the design shows.

    `is_sure` says whether a race settles its buffer. `foreseen` is the `shared_releases` of an earlier run.
    """

    def __init__(
        self,
        machine: Machine,
        watched: Iterable[SharedBuffer],
        is_sure: Callable[[Race], bool],
        foreseen: Mapping[Hashable, Mapping[int, Releases]],
    ) -> None:
        #: By the two sites, which are once in it.
        self.races: dict[frozenset[Site], Race] = {}
        self.wrong_turns: list[tuple[SharedBuffer, Site, BdRing, Bd]] = []
        self.mutexes: list[Semaphore] = []
        #: For a lock: one that may take another's turn, and that other.
        self.taken_turns: dict[Semaphore, tuple[Process, Process]] = {}
        #: For a lock: an op that sets it when its last value may not have been taken, and who is to take that.
        self.early_sets: dict[Semaphore, tuple[Origin, Process]] = {}
        self.setter: Origin = None
        #: For a channel in a BD: the bytes that it will have sent at its end, or else the write that it is to make.
        self.sends_until: dict[Actor, int] = {}
        self.awaiting_data: dict[Actor, tuple[Site, Part | None]] = {}
        #: The sequence's clock at the push of each task that has yet to start, by its `id`.
        self.pushes: dict[int, Integers] = {}
        #: For a parameter that is written for the last time: the sequence's count then, and who is yet to learn of it.
        self.unaware: dict[SharedBuffer, tuple[int, set[Hashable]]] = {}
        self._is_sure, self._foreseen = is_sure, foreseen
        self._runs_of_bds: dict[tuple[int, int], Part | None] = {}
        super().__init__(machine, watched)
        self._watches_locks = sets_a_lock_twice(machine)

    @property
    def shared_releases(self) -> dict[Hashable, Mapping[int, Releases]]:
        """Of the locks that several release."""
        locks = ((key, lock) for key, lock in self._locks.items() if isinstance(lock, _ExactLock))
        return {
            key: lock.shared.releases for key, lock in locks if lock.shared and lock.producers[1:] and not lock.was_set
        }

    def _host(self, launches: int) -> Host:
        return _ClockedHost(self, launches)

    def clock_parts(self, actors: int) -> Sequence[int]:
        return 0, 0, 0, actors

    def semaphore(self, counts: Counts, what: str, level: int = 0, most: int | None = None) -> Semaphore:
        return _ExactLock(self, what, level, most) if counts is Counts.LOCK else _ExactStream(self, counts, what, level)

    def start_cores(self) -> None:
        super().start_cores()
        for channel in self.channels.values():
            channel.finished = _TaskEnds(self, channel)
        for key, lock in self._locks.items():
            assert isinstance(lock, _ExactLock)
            if lock.is_mutex:
                self.mutexes.append(lock)
            elif len(lock.producers) > 1 or len(lock.consumers) > 1:
                lock.shared = SharedLock(lock.level, self._foreseen.get(key, {}))

    def _between_launches(self) -> None:
        """The array has long been still when the next starts."""
        for actor in self.actors.values():
            is_in_bd = isinstance(actor.process, DmaChannel) and actor.process.moved < self.sends_until.get(actor, 0)
            if not (is_in_bd or actor in self.awaiting_data):
                self.running.learn(actor.published())

    def learn_of_push(self) -> None:
        channel = self.running.process
        if (
            isinstance(channel, DmaChannel)
            and (clock := self.pushes.pop(id(channel.tasks[channel.finished.level]), None)) is not None
        ):
            self.running.learn(clock)

    def watches(self, core: CoreProcess, needs_data: Callable[[Sequence[Watch]], bool]) -> Sequence[Watch]:
        exact, coarse, sites = [], [], []
        for site, op, memref in self.sites_of(core):
            sites.append(site)
            coarse.append(Watch(op, partial(self.touch_view, site), (core.slicer.root(memref),), site))
            if op.kind in (MemoryOp.LOAD, MemoryOp.STORE, MemoryOp.VECTOR_LOAD, MemoryOp.VECTOR_STORE):
                types, at = core.description.code.types, op.operands.index(memref)
                shape = types[op.results[0] if op.results and not at else op.operands[0]].shape
                values = op.operands[at : at + 1 + len(types[memref].shape)]
                exact.append(Watch(op, partial(self._touch_elements, site, shape), values))
            else:
                exact.append(Watch(op, partial(self.touch_view, site), (memref,)))
        if not needs_data(exact):
            return exact
        for at, watch in enumerate(exact):
            if needs_data([watch]):
                exact[at], sites[at].is_exact = coarse[at], False
        return exact

    def _touch_elements(self, site: Site, shape: tuple[int, ...], view: Array, *starts: int) -> None:
        sides = (1,) * (len(starts) - len(shape)) + shape
        known = self._parts.get(id(view))
        if known is None or (known[0] and known[0][0] in self.logs):
            window = (slice(start, start + side) for start, side in zip(starts, sides, strict=True))
            self.log(site, self.part_of_view(view[tuple(window)] if starts else view))

    def log(self, site: Site, part: Part | None) -> None:
        if not (part and SEQUENCE in part[0].users and isinstance(core := site.actor.process, CoreProcess)):
            return super().log(site, part)
        buffer, known = part[0], site.actor.clock[len(self.actors) - 1]
        # Cores start long before the sequence, so one may store a default in its parameter.
        if known or not site.writes or len(buffer.users) > 2:
            super().log(site, part)
        count, readers = self.unaware.get(buffer, (inf, set()))
        if known >= count:
            readers.discard(core.tile)
            self.drop([] if readers else [buffer])
        return None

    def _touch_bd(self, bd: Bd, writes: bool) -> None:
        actor, channel = self.running, self.running.process
        assert isinstance(channel, DmaChannel)
        self.learn_of_push()
        actor.clock[actor.index] += 1
        key = id(bd), (bd.first_iteration + channel.run) % bd.shape.iteration.size
        if key not in self._runs_of_bds:
            self._runs_of_bds[key] = self._part_of_run(bd, key[1]) if bd.memory in self._watched else None
        if writes:
            self.awaiting_data[actor] = self.site_of_bd(bd, writes), self._runs_of_bds[key]
        else:
            self.sends_until[actor] = channel.moved + bd.length_bits // 8
            self.log(self.site_of_bd(bd, writes), self._runs_of_bds[key])

    def _part_of_run(self, bd: Bd, iteration: int) -> Part | None:
        shape = bd.shape._replace(length=Pattern(bd.shape.dims).length, padding=()) if bd.shape.padding else bd.shape
        mask, start = 0, bd.offset_bits // 8
        for run_bytes, starts in map(split_run, runs_of(shape, iteration, 1)):
            mask |= byte_mask(run_bytes, starts.dims) << starts.offset
        return self.part(bd.memory, start, start, mask)

    def on_race(self, buffer: SharedBuffer, later: tuple[Site, int], earlier: tuple[Site, int]) -> None:
        if buffer in self.logs:
            sites = frozenset((later[0], earlier[0]))
            has_choice = any(ring.is_given_to(site.op) for ring in self._rings.get(buffer, ()) for site in sites)
            race = Race(buffer, later, earlier, has_choice)
            if self._is_sure(race):
                self.races[sites] = race
                self.drop([buffer])
            self.races.setdefault(sites, race)

    def on_wrong_turn(self, buffer: SharedBuffer, site: Site, ring: BdRing, turn: Bd) -> None:
        if site.is_exact and not ring.is_given_to(site.op):
            self.wrong_turns.append((buffer, site, ring, turn))
            self.drop(filter(None, ring.buffers))


class _ClockedHost(Host):
    """A push comes before its task, and a task before the wait for it. A write that changes nothing is no use."""

    _array: ExactRun

    def __init__(self, run: ExactRun, launches: int) -> None:
        super().__init__(run)
        #: For each write of a word, its part of a watched buffer, unless it changes nothing.
        self._uses = deque(_changed_parts(run, launches))
        self._left = Counter(part[0] for part in self._uses if part)
        run.drop([each for each in run.logs if each.writers == {SEQUENCE} and not self._left[each]])

    def _do(self, step: Step) -> None:
        if isinstance(step, Task):
            self._array.pushes[id(self._tasks[self._at])] = self._array.running.published()
        super()._do(step)

    def _await(self, semaphore: Semaphore, level: int, origin: Origin, channel: DmaChannel, task: int) -> None:
        super()._await(semaphore, level, origin, channel, task)
        ends = channel.finished
        assert isinstance(ends, _TaskEnds)
        if task < ends.level and task in ends.clocks:
            self._array.running.learn(ends.clocks[task])

    def _write(self, origin: Origin, address: int, value: int, mask: int) -> None:
        run = self._array
        run.setter = origin
        super()._write(origin, address, value, mask)
        if part := self._uses.popleft():
            run.log(Site(run.running, origin, writes=True), part)
            self._left[buffer := part[0]] -= 1
            if not self._left[buffer] and buffer.writers == {SEQUENCE}:
                run.unaware[buffer] = run.running.clock[run.running.index], buffer.users - {SEQUENCE}


def _changed_parts(run: ExactRun, launches: int) -> Iterator[Part | None]:
    words = [word for step in run.machine.steps if isinstance(step, Write | BlockWrite) for word in words_of(step)]
    values: dict[int, int] = {}
    for address, value, mask in words * launches:
        place = word_in_memory(run.machine, address)
        if part := place and run.part(*place):
            assert place
            old = values[address] if address in values else int(run.storage.view(place[0], place[1], _WORD))
            values[address] = (old & ~mask | value & mask) & WORD_MASK
            part = part if values[address] != old or part[0].writers != {SEQUENCE} else None
        yield part
