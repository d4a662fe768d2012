"""Lists the pairs of accesses to host memory whose order matters: one after the other on the same bytes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import gcd
from typing import NamedTuple

import numpy as np

from aiefold.access import Dim, Dims, Pattern
from aiefold.access.coverage import overlap
from aiefold.access.listing import TooLargeError, listed, split_run
from aiefold.sim.ordering.trace import Integers

MOST_ACCESSES = 2**22
#: Above this many runs, the rows of a tile of a matrix count as one access.
_MOST_SINGLE_RUNS = 2**17


class Sweep(NamedTuple):
    """A piece of what one channel moves: runs of consecutive bytes."""

    column: int
    writes: bool
    position_bytes: int
    run_bytes: int
    starts: Pattern

    @classmethod
    def of(cls, column: int, writes: bool, position_bytes: int, offset_bits: int, bits: Pattern) -> "Sweep":
        run_bytes, starts = split_run(bits)
        return cls(column, writes, position_bytes, run_bytes, Pattern(starts.dims, starts.offset + offset_bits // 8))

    @property
    def pattern(self) -> Pattern:
        return Pattern((*self.starts.dims, Dim(self.run_bytes, 1)), self.starts.offset)

    def shifted(self, shift_bytes: int) -> "Sweep":
        return self._replace(starts=Pattern(self.starts.dims, self.starts.offset + shift_bytes))


class Accesses(NamedTuple):
    """Parallel arrays. Positions count the bytes of a channel, and addresses those of a buffer."""

    columns: Integers
    writes: Integers
    starts: Integers
    ends: Integers
    addresses: Integers
    end_addresses: Integers

    def at(self, indices: Integers) -> "Accesses":
        return Accesses(*(each[indices] for each in self))

    def by_channel(self, function: Callable[[int, Integers], Integers]) -> Integers:
        """Calls it with each column and the indices of that channel's accesses, and joins the answers."""
        result = np.zeros(len(self.columns), np.int64)
        for column in np.flatnonzero(np.bincount(self.columns)).tolist():
            own = np.flatnonzero(self.columns == column)
            result[own] = function(column, own)
        return result


def may_share_bytes(sweeps: Sequence[Sweep]) -> bool:
    """Whether one channel may write what another reads or writes."""
    # Those that only read count as one.
    by_user: dict[int | None, list[Pattern]] = defaultdict(list)
    for sweep in sweeps:
        by_user[sweep.column if sweep.writes else None].append(sweep.pattern)
    with suppress(TooLargeError):
        return overlap(*by_user.values())
    return True


def opening(sweeps: Sequence[Sweep], runs_each: int) -> list[Sweep]:
    """The first runs of each channel."""
    left: dict[int, int] = defaultdict(lambda: runs_each)
    found = []
    for sweep in sweeps:
        position, count = sweep.position_bytes, min(left[sweep.column], sweep.starts.length)
        left[sweep.column] -= count
        for part in sweep.starts.take(count) if count else ():
            found.append(sweep._replace(position_bytes=position, starts=part))
            position += part.length * sweep.run_bytes
    return found


def accesses_of(
    sweeps: Sequence[Sweep], cuts: Callable[[int, int, int], Integers], *, as_tiles: bool = True
) -> Accesses:
    """`cuts` gives the positions in a span of a channel that no run may straddle. Raises TooLargeError."""
    if as_tiles and sum(sweep.starts.length for sweep in sweeps) > _MOST_SINGLE_RUNS and (tiles := _tiles(sweeps)):
        return tiles
    runs = _listed(sweeps, 1)
    parts = []
    for column in np.unique(runs.columns).tolist():
        own = runs.at(np.flatnonzero(runs.columns == column))
        own = own.at(np.argsort(own.starts, kind="stable"))
        edges = np.unique(np.concatenate([own.starts, own.ends, cuts(column, int(own.starts[0]), int(own.ends[-1]))]))
        indices = np.searchsorted(own.starts, edges[:-1], "right") - 1
        inside = (indices >= 0) & (edges[:-1] < own.ends[indices])
        own, starts, ends = own.at(indices[inside]), edges[:-1][inside], edges[1:][inside]
        shift = own.addresses - own.starts
        parts.append(Accesses(own.columns, own.writes, starts, ends, starts + shift, ends + shift))
    return _joined(parts)


def _tiles(sweeps: Sequence[Sweep]) -> Accesses | None:
    """Where all cut one matrix into bands of equal height, two tiles overlap just if their first rows do."""
    rows = {sweep.starts.dims[-1] if sweep.starts.dims else Dim(1, 0) for sweep in sweeps}
    (pitch, *others), height = {stride for _, stride in rows}, gcd(*(size for size, _ in rows))
    if others or not pitch:
        return None
    tiles = _listed(sweeps, height)
    row, within = np.divmod(tiles.addresses, pitch)
    is_aligned = not (row % height).any() and (within + tiles.end_addresses - tiles.addresses <= pitch).all()
    return tiles if is_aligned else None


def _listed(sweeps: Sequence[Sweep], height: int) -> Accesses:
    if sum(sweep.starts.length for sweep in sweeps) // height > MOST_ACCESSES:
        raise TooLargeError
    alike: dict[tuple[int, bool, int, Dims], list[tuple[int, int]]] = defaultdict(list)
    for column, writes, position, run_bytes, starts in sweeps:
        alike[column, writes, run_bytes, starts.dims].append((position, starts.offset))
    parts = []
    for (column, writes, run_bytes, dims), places in alike.items():
        bands = (*dims[:-1], *(Dim(size // height, stride * height) for size, stride in dims[-1:]))
        steps, (positions, offsets) = listed(Pattern(bands)), np.array(places, np.int64).T
        addresses = np.add.outer(offsets, steps).ravel()
        first = np.add.outer(positions, np.arange(len(steps)) * run_bytes * height).ravel()
        columns, kinds = np.full_like(first, column), np.full_like(first, writes)
        parts.append(Accesses(columns, kinds, first, first + run_bytes * height, addresses, addresses + run_bytes))
    return _joined(parts)


def _joined(parts: list[Accesses]) -> Accesses:
    return Accesses(*map(np.concatenate, zip(*parts, strict=True)))


def cells_of(accesses: Accesses, by_time: Integers) -> tuple[Integers, Integers, Integers]:
    """The edges between cells, and each use of a cell, by cell and then by time: the cell, and the access."""
    edges = np.unique(np.concatenate([accesses.addresses, accesses.end_addresses]))
    first, last = (np.searchsorted(edges, each[by_time]) for each in (accesses.addresses, accesses.end_addresses))
    if (total := int((counts := last - first).sum())) > 4 * MOST_ACCESSES:
        raise TooLargeError
    # A cell lies between two edges, so an access has all of it or nothing.
    cells = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(total)
    by_cell = np.argsort(cells, kind="stable")
    return edges, cells[by_cell], np.repeat(by_time, counts)[by_cell]


def conflicts(accesses: Accesses, by_time: Integers) -> Iterator[tuple[Accesses, Accesses]]:
    """Each write with the accesses just before and after it, on other channels. The order of all others follows."""
    _, cells, who = cells_of(accesses, by_time)
    writes, here = accesses.writes[who].astype(bool), np.arange(total := len(who))
    write_before = np.concatenate([[-1], np.maximum.accumulate(np.where(writes, here, -1))[:-1]])
    write_after = np.minimum.accumulate(np.where(writes, here, total)[::-1])[::-1]
    for earlier, later in ((write_before, here), (here, write_after)):
        valid = np.flatnonzero((earlier >= 0) & (later < total))
        earlier, later = earlier[valid], later[valid]
        kept = (cells[earlier] == cells[later]) & (accesses.columns[who[earlier]] != accesses.columns[who[later]])
        if kept.any():
            yield accesses.at(who[earlier[kept]]), accesses.at(who[later[kept]])
