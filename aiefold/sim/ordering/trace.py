"""What each byte of a runtime sequence's channels depends on inside the array, whatever the sequence waits for.

Where no two parts contend for a lock or a port, every timing of the array gives these same dependencies. So one run
answers for every schedule of the same transfers.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiefold.access.listing import TooLargeError
from aiefold.errors import Diagnostic
from aiefold.model.sequence import AnyChannel

Integers = NDArray[np.int64]
#: The time of a byte that never moves, and what it needs.
NEVER = 2**62
#: In the tracer's rows, a chunk's end, time and count of effects come before its clock.
CHUNK_HEAD = 3


class Chunks(NamedTuple):
    """Parallel arrays."""

    ends_bytes: Integers
    #: When the chunk moved in the traced run, and how many ops besides transfers and waits had run by then.
    times: Integers
    effects: Integers
    #: A column for each channel: its bytes that have moved before this chunk, by the flow of data and locks.
    follows: Integers
    #: And its bytes that must have been pushed for this chunk to move, if no stream holds anything.
    needs: Integers


class Repeat(NamedTuple):
    """The period that ends at `start_bytes` happens `turns` more times. It may hold repeats itself."""

    start_bytes: int
    turns: int
    #: What each entry of a row gains in a period, if it is above `standing`. The first is the period's length.
    step: Integers
    standing: Integers


class Progress:
    """One channel's bytes in chunks. Those that no repeat gives have a row each, and the last never moves."""

    def __init__(self, rows: Integers, repeats: Sequence[Repeat]) -> None:
        self._rows, self._ends = rows, rows[:, 0].copy()
        fields = (np.array([each[at] for each in repeats], np.int64) for at in range(len(Repeat._fields)))
        self._starts, self._counts, self._steps, self._standing = fields

    def at(self, ends_bytes: Integers) -> Chunks:
        """The chunk that has the last of so many bytes."""
        rows = self._look_up(self._rows, ends_bytes)
        middle = (CHUNK_HEAD + rows.shape[1]) // 2
        return Chunks(rows[:, 0], rows[:, 1], rows[:, 2], rows[:, CHUNK_HEAD:middle], rows[:, middle:])

    def distinct(self, ends_bytes: Integers) -> tuple[Chunks, Integers]:
        """For many bytes in few chunks: those chunks, and which of them each byte is in."""
        ends, which = np.unique(self._look_up(self._rows[:, :1], ends_bytes)[:, 0], return_inverse=True)
        return self.at(ends), which

    def times(self, ends_bytes: Integers) -> Integers:
        return self._look_up(self._rows[:, :2], ends_bytes)[:, 1]

    def cuts_bytes(self, start: int, end: int, most: int) -> Integers:
        """Where chunks end between two positions. Raises TooLargeError if there are more than `most`."""
        parts = [self._ends[slice(*np.searchsorted(self._ends, [start, end], "right"))]]
        after, last = np.searchsorted(self._starts, [start, end]).tolist()
        for at in range(max(0, after - 1), last):
            first, period = int(self._starts[at]), int(self._steps[at, 0])
            turns = range(max(0, (start - first) // period), min(self._counts[at], -((first - end) // period)))
            if turns:
                # Of a single turn, only a part may be wanted.
                shift, is_part = (turns[0] + 1) * period, len(turns) == 1
                low, high = (start - shift, end - shift) if is_part else (0, first)
                cuts = self.cuts_bytes(max(low, first - period), min(high, first), most // len(turns))
                parts.append(np.add.outer(shift + np.arange(len(turns)) * period, cuts).ravel())
            if sum(map(len, parts)) > most:
                raise TooLargeError
        cuts = np.concatenate(parts)
        return cuts[(start < cuts) & (cuts <= end)]

    def _look_up(self, table: Integers, ends: Integers) -> Integers:
        if len(self._starts):
            at = np.searchsorted(self._starts, ends) - 1
            turns = -((self._starts[at] - ends) // self._steps[at, 0])
            turns *= (at >= 0) & (turns <= self._counts[at])
            if len(inside := np.flatnonzero(turns)):
                rows, at, turns = table[np.searchsorted(self._ends, ends)], at[inside], turns[inside]
                step, standing = (each[:, : table.shape[1]][at] for each in (self._steps, self._standing))
                first = self._look_up(table, ends[inside] - turns * step[:, 0])
                rows[inside] = first + turns[:, None] * step * (first > standing)
                return rows
        return table[np.searchsorted(self._ends, ends)]


class Trace:
    def __init__(self, names: Sequence[AnyChannel], channels: list[Progress], unguarded: Diagnostic | None) -> None:
        #: Both in the order of the channels' first pushes.
        self.columns = {name: column for column, name in enumerate(names)}
        self.channels = channels
        #: A use of tile memory that no lock orders, so that the sequence's waits may be all that does.
        self.unguarded = unguarded
        self._chunk = cache(lambda channel, end: channels[self.columns[channel]].at(np.array([end])))

    def rank(self, channel: AnyChannel, end_bytes: int) -> int:
        """Never below that of a byte that this one needs. Unlike a time, it is the same in every schedule's trace."""
        needs = self.needs(channel, end_bytes)
        return NEVER if needs[channel] == NEVER else sum(needs.values())

    def follows(self, channel: AnyChannel, end_bytes: int) -> dict[AnyChannel, int]:
        return dict(zip(self.columns, self._chunk(channel, end_bytes).follows[0].tolist(), strict=True))

    def needs(self, channel: AnyChannel, end_bytes: int) -> dict[AnyChannel, int]:
        needs = dict(zip(self.columns, self._chunk(channel, end_bytes).needs[0].tolist(), strict=True))
        return needs if needs[channel] == NEVER else needs | {channel: end_bytes}
