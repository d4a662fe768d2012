"""A run in which locks, streams and the sequence order things, so that what stays unordered is a race."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from aiefold.access import Pattern
from aiefold.access.listing import split_run
from aiefold.model.bd import Bd, Origin, runs_of
from aiefold.model.machine import Machine
from aiefold.model.op_kinds import MemoryOp
from aiefold.sim.core import CoreProcess
from aiefold.sim.core_slice import Watch
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.host import Host
from aiefold.sim.kernel_reach import locks_set_by
from aiefold.sim.memory import Array
from aiefold.sim.ordering.access_log import Site, byte_mask
from aiefold.sim.ordering.shared_buffers import SEQUENCE, SharedBuffer
from aiefold.sim.ordering.vector_clocks import Actor, Part
from aiefold.sim.races.bd_turns import BdRing
from aiefold.sim.races.clocked_host import ClockedHost
from aiefold.sim.races.exact_periods import ExactPeriods
from aiefold.sim.races.exact_semaphores import ExactLock, ExactStream, TaskEnds
from aiefold.sim.races.quick_run import QuickRun
from aiefold.sim.races.shared_locks import Releases, SharedLock
from aiefold.sim.semaphores import Counts, Process, Semaphore, Steps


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


class ExactRun(QuickRun):
    def __init__(
        self,
        machine: Machine,
        watched: Iterable[SharedBuffer],
        foreseen: Mapping[Hashable, Mapping[int, Releases]],
        is_sure: Callable[[Race], bool] | None,
    ) -> None:
        """`foreseen` is the `shared_releases` of an earlier run.

        With `is_sure`, cores run the loops that pick elements, and only a sure race settles its buffer.
        """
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
        #: The tasks whose tokens a wait takes, by their `id`.
        self.awaited: set[int] = set()
        #: For a parameter that is written for the last time: the sequence's count then, and who is yet to learn of it.
        self.unaware: dict[SharedBuffer, tuple[int, set[Hashable]]] = {}
        self._is_sure, self._foreseen = is_sure, foreseen
        self._runs_of_bds: dict[tuple[int, int], Part | None] = {}
        super().__init__(machine, watched)
        self.periods = ExactPeriods(self) if self.skips else None
        self._watches_locks = sets_a_lock_twice(machine)

    @property
    def shared_releases(self) -> dict[Hashable, Mapping[int, Releases]]:
        """Of the locks that several release."""
        locks = ((key, lock) for key, lock in self._locks.items() if isinstance(lock, ExactLock))
        return {
            key: lock.shared.releases for key, lock in locks if lock.shared and lock.producers[1:] and not lock.was_set
        }

    @property
    def suspects(self) -> set[SharedBuffer]:
        """With the other buffers of their rings, which may be the better place to tell of it."""
        raced = {*(race.buffer for race in self.races.values()), *(each[0] for each in self.wrong_turns)}
        return raced | {each for ring in self.rings if raced & {*ring.buffers} for each in ring.buffers if each}

    def _host(self, launches: int) -> Host:
        return ClockedHost(self, launches)

    def clock_parts(self, actors: int) -> Sequence[int]:
        return 0, 0, 0, actors

    def semaphore(self, counts: Counts, what: str, level: int = 0, most: int | None = None) -> Semaphore:
        return ExactLock(self, what, level, most) if counts is Counts.LOCK else ExactStream(self, counts, what, level)

    def start_clocks(self) -> None:
        super().start_clocks()
        for channel in self.channels.values():
            channel.finished = TaskEnds(self, channel)
        for key, lock in self._locks.items():
            assert isinstance(lock, ExactLock)
            if lock.is_mutex:
                self.mutexes.append(lock)
            elif len(lock.producers) > 1 or len(lock.consumers) > 1:
                lock.shared = SharedLock(lock.level, self._foreseen.get(key, {}))
                # It needs each of its releases.
                self.periods = None

    def _between_launches(self) -> None:
        """The array has long been still when the next starts."""
        for actor in self.actors.values():
            is_in_bd = isinstance(actor.process, DmaChannel) and actor.process.moved < self.sends_until.get(actor, 0)
            self.running.learn(actor.before_its_bd() if is_in_bd or actor in self.awaiting_data else actor.published())

    def restart(self, process: Process, steps: Steps) -> None:
        self.awaiting_data.pop(self.actors[process], None)
        super().restart(process, steps)

    def learn_of_push(self) -> None:
        ends = getattr(self.running.process, "finished", None)
        if isinstance(ends, TaskEnds) and (clock := ends.pushes.pop(ends.level, None)) is not None:
            self.running.learn(clock)

    def watches(self, core: CoreProcess, needs_data: Callable[[Sequence[Watch]], bool]) -> Sequence[Watch]:
        if self._is_sure is None:
            return super().watches(core, needs_data)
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
        # Without data, a loop that polls would never end.
        polls = set(map(id, core.slicer.polls()))
        if not (polls or needs_data(exact)):
            return exact
        for at, watch in enumerate(exact):
            if id(watch.op) in polls or needs_data([watch]):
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
            self.sends_until[actor] = channel.moved + bd.length_bytes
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
            if self._is_sure is None or self._is_sure(race):
                self.races[sites] = race
                self.drop([buffer])
            self.races.setdefault(sites, race)

    def on_wrong_turn(self, buffer: SharedBuffer, site: Site, ring: BdRing, turn: Bd) -> None:
        if site.is_exact and not ring.is_given_to(site.op):
            self.wrong_turns.append((buffer, site, ring, turn))
            self.drop(filter(None, ring.buffers))
