"""Does a new order of a sequence's transfers keep each read and write of host memory on its side of the others?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiefold.access.listing import TooLargeError
from aiefold.analysis.verify.host_accesses import (
    MOST_ACCESSES,
    Accesses,
    Sweep,
    accesses_of,
    conflicts,
    may_share_bytes,
    opening,
)
from aiefold.analysis.verify.order import SequenceOrder
from aiefold.model.bd import Memory
from aiefold.model.program import Alias, Surroundings
from aiefold.model.sequence import S2MM, Channel, Task
from aiefold.sim.dma_channel import READ_AHEAD_BYTES
from aiefold.sim.ordering.trace import Chunks, Integers, Trace

#: A race that one buffer in two places brings mostly shows within so many runs of each channel.
_OPENING_RUNS = 2**14
#: Listing so many runs costs less than reading their transfer did.
_FEW_RUNS = 16
_UNKNOWN = -1

Truths = NDArray[np.bool_]


class Conflict(NamedTuple):
    """Two transfers, by their channels' columns and a position on each, that the new order leaves to chance."""

    earlier: tuple[int, int]
    later: tuple[int, int]
    #: Such as "byte 64 of argument 1".
    place: str
    #: Whether the old order surely had one before the other.
    was_ordered: bool


class Precedence:
    """What comes before a byte: through the array, through a wait before its push, or through both."""

    def __init__(self, order: SequenceOrder, trace: Trace, *, at_most: bool = False) -> None:
        """With `at_most` it is all that may come first: also by back-pressure, and through the sequence's writes."""
        self._order = order
        self._trace = trace
        self._at_most = at_most
        self._implied = order.implied(trace, by_back_pressure=at_most)

    def _latest_steps(self, column: int, chunks: Chunks, rows: Integers, ends: Integers) -> Integers:
        """For each of these bytes, the last step of the sequence that it depends on."""
        order, clocks = self._order, chunks.needs if self._at_most else chunks.follows
        steps = np.zeros(len(clocks), np.int64)
        for other in (each for each in np.flatnonzero(clocks.any(axis=0)).tolist() if each != column):
            np.maximum(steps, order.step_of(other, clocks[:, other] - 1) * (clocks[:, other] > 0), out=steps)
        if self._at_most:
            counted = np.take(order.effects_by_engine, chunks.effects, mode="clip")
            np.maximum(steps, np.concatenate([[0], order.effect_steps])[counted], out=steps)
        return np.maximum(steps[rows], order.step_of(column, ends - 1))

    def turns(self, accesses: Accesses) -> Integers:
        """An order in which they can happen. The traced run's own need not be one, as it may have other waits."""

        def of_channel(column: int, own: Integers) -> Integers:
            ends = accesses.ends[own]
            return self._latest_steps(column, *self._trace.channels[column].distinct(ends), ends)

        return np.lexsort((times_of(accesses, self._trace), accesses.by_channel(of_channel)))

    def moved_before(self, later: Accesses, ends: Integers, columns: Integers, *, by_waits: bool = True) -> Integers:
        """The bytes of `columns` that come before the byte of `later` which ends at `ends`."""

        def of_channel(column: int, own: Integers) -> Integers:
            chunks, rows = self._trace.channels[column].distinct(ends[own])
            clocks = chunks.needs if self._at_most else chunks.follows
            moved: Integers = clocks[rows, columns[own]]
            if by_waits:
                steps = self._latest_steps(column, chunks, rows, ends[own])
                moved = np.maximum(moved, self._implied[steps, columns[own]])
            return moved * (ends[own] > 0)

        return later.by_channel(of_channel)

    def awaits(self, earlier: Accesses, later: Accesses) -> Truths:
        """Whether the waits before the push of `later` show that `earlier` has begun."""
        steps = later.by_channel(lambda column, own: self._order.step_of(column, later.starts[own]))
        return np.asarray(self._implied[steps, earlier.columns] > earlier.starts)

    def orders(self, earlier: Accesses, later: Accesses, *, by_waits: bool = True) -> Truths:
        ends, needed = (later.ends, earlier.starts + 1) if self._at_most else (later.starts + 1, earlier.ends)
        return self.moved_before(later, ends, earlier.columns, by_waits=by_waits) >= needed


class HostMemory:
    def __init__(self, old: SequenceOrder, new: SequenceOrder, trace: Trace) -> None:
        self._orders = old, new
        self._trace = trace
        self._old, self._new = Precedence(old, trace), Precedence(new, trace)
        self._old_at_most = Precedence(old, trace, at_most=True)
        self._sweeps = sweeps_by_argument(old)

    def first_conflict(self, surroundings: Surroundings) -> Conflict | None:
        """Raises TooLargeError where the accesses cannot be listed."""
        if _UNKNOWN in self._sweeps:
            raise TooLargeError
        for number, sweeps in self._sweeps.items():
            if found := self._conflict(sweeps, f"argument {number}", is_supposed=False):
                return found
        for alias in buffers_passed_twice(self._sweeps, surroundings):
            sweeps = sweeps_if_one(self._sweeps, alias)
            name = f"a buffer that is passed as both argument {alias.first} and argument {alias.second}"
            if found := self._conflict(sweeps, name, is_supposed=not alias.is_shown):
                return found
        return None

    def races_soon(self, sweeps: Sequence[Sweep]) -> bool:
        """Whether the old order leaves two uses of a byte to chance within the first runs."""
        return any(self._race(*pair).any() for pair in self._pairs(opening(sweeps, _OPENING_RUNS)))

    def _conflict(self, sweeps: Sequence[Sweep], name: str, *, is_supposed: bool) -> Conflict | None:
        """No host may pass one buffer twice to a sequence that races if it does. So then any order will do."""
        if not may_share_bytes(sweeps) or self._are_ordered_whole(sweeps):
            return None
        if is_supposed and self.races_soon(sweeps):
            return None
        pairs = list(self._pairs(sweeps))
        if is_supposed and any(self._race(*pair).any() for pair in pairs):
            return None
        for earlier, later in pairs:
            was_ordered = self._old.orders(earlier, later)
            most, early = self._old_at_most, later.starts - READ_AHEAD_BYTES
            is_far = most.moved_before(later, early, earlier.columns, by_waits=False) >= earlier.ends + READ_AHEAD_BYTES
            # Back-pressure alone keeps near accesses apart only if no shim buffers them, so there a wait may matter.
            is_unaided = ~most.awaits(earlier, later) & ~self._old.orders(later, earlier)
            kept = most.orders(earlier, later, by_waits=False) & ~was_ordered & (is_far | is_unaided)
            kept |= (self._new.orders(earlier, later) & was_ordered) | (is_far & is_supposed)
            if not kept.all():
                at = int(np.argmin(kept))
                sides = [(int(side.columns[at]), int(side.starts[at])) for side in (earlier, later)]
                place = f"byte {max(earlier.addresses[at], later.addresses[at])} of {name}"
                return Conflict(sides[0], sides[1], place, bool(was_ordered[at]))
        return None

    def _are_ordered_whole(self, sweeps: Sequence[Sweep]) -> bool:
        """Whether both have each run done before the next on its bytes starts. Then its chunks need no listing."""
        if sum(sweep.starts.length for sweep in sweeps) > _FEW_RUNS * len(sweeps):
            return False
        runs = accesses_of(sweeps, lambda column, *_: self._orders[1].cuts_bytes[column])
        pairs = conflicts(runs, self._old_at_most.turns(runs))
        return all(self._old.orders(*pair).all() and self._new.orders(*pair).all() for pair in pairs)

    def _race(self, one: Accesses, other: Accesses) -> Truths:
        return ~(self._old_at_most.orders(one, other) | self._old_at_most.orders(other, one))

    def _pairs(self, sweeps: Sequence[Sweep]) -> Iterator[tuple[Accesses, Accesses]]:
        accesses = accesses_in_trace(sweeps, self._trace, self._orders)
        return conflicts(accesses, self._old_at_most.turns(accesses))


def buffers_passed_twice(sweeps: Mapping[int, Sequence[Sweep]], surroundings: Surroundings) -> Iterator[Alias]:
    types = surroundings.element_types
    kinds = {number: {sweep.writes for sweep in own} for number, own in sweeps.items()}
    for first, second in combinations(sorted(sweeps.keys() & types.keys()), 2):
        if types[first] == types[second] and len(kinds[first] | kinds[second]) == 2:
            yield Alias(first, second, 0, is_shown=False)
    for alias in surroundings.aliases:
        if {alias.first, alias.second} <= sweeps.keys() and True in kinds[alias.first] | kinds[alias.second]:
            yield alias


def sweeps_if_one(sweeps: Mapping[int, Sequence[Sweep]], alias: Alias) -> list[Sweep]:
    """Raises TooLargeError if it is not known how the two lie."""
    if (shift := alias.shift_bytes) is None:
        raise TooLargeError
    parts = (alias.first, max(0, -shift)), (alias.second, max(0, shift))
    return [each.shifted(by) if by else each for number, by in parts for each in sweeps[number]]


def accesses_in_trace(
    sweeps: Sequence[Sweep], trace: Trace, orders: Sequence[SequenceOrder], *, as_tiles: bool = True
) -> Accesses:
    """Cut where chunks and pushes end. Raises TooLargeError."""

    def cuts(column: int, start: int, end: int) -> Integers:
        of_chunks = trace.channels[column].cuts_bytes(start, end, 4 * MOST_ACCESSES)
        return np.concatenate([of_chunks, *(order.cuts_bytes[column] for order in orders)])

    return accesses_of(sweeps, cuts, as_tiles=as_tiles)


def times_of(accesses: Accesses, trace: Trace) -> Integers:
    return accesses.by_channel(lambda column, own: trace.channels[column].times(accesses.ends[own]))


def sweeps_by_argument(order: SequenceOrder) -> dict[int, list[Sweep]]:
    """In the order of their pushes. It has the key `_UNKNOWN` if some bytes may be anywhere."""
    sweeps: dict[int, list[Sweep]] = defaultdict(list)
    for at, step in enumerate(order.steps):
        if isinstance(step, Task) and isinstance(step.channel, Channel) and not step.channel.row:
            column = order.columns[step.channel]
            position = int(order.pushed[at, column])
            for source, offset_bits, pattern, _ in step.pieces:
                if not isinstance(source, Memory) or not isinstance(source.which, int):
                    sweeps[_UNKNOWN] = []
                    break
                sweeps[source.which].append(
                    Sweep.of(column, step.channel.direction == S2MM, position, offset_bits, pattern)
                )
                position += pattern.length // 8
    return dict(sweeps)
