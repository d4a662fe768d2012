"""What each byte of a runtime sequence's channels depends on inside the array, whatever the sequence waits for.

Where no two parts contend for a lock or a port, every timing of the array gives these same dependencies. So one run
answers for every schedule of the same transfers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiefold.errors import Diagnostic
from aiefold.model.sequence import AnyChannel

Integers = NDArray[np.int64]
#: The time of a byte that never moves, and what it needs.
NEVER = 2**62
#: In the tracer's rows, a chunk's end, time and count of effects come before its clock.
CHUNK_HEAD = 3


class Progress(NamedTuple):
    """One channel's bytes in chunks, a row each. The last row stands for the bytes that never move."""

    ends_bytes: Integers
    #: When the chunk moved in the traced run, and how many ops besides transfers and waits had run by then.
    times: Integers
    effects: Integers
    #: A column for each channel: its bytes that have moved before this chunk, by the flow of data and locks.
    follows: Integers
    #: And its bytes that must have been pushed for this chunk to move, if no stream holds anything.
    needs: Integers

    def rows(self, ends_bytes: Integers | int) -> Integers:
        """The chunk that has the last of so many bytes."""
        return np.asarray(np.searchsorted(self.ends_bytes, ends_bytes))


class Trace(NamedTuple):
    #: Both in the order of the channels' first pushes.
    columns: dict[AnyChannel, int]
    channels: list[Progress]
    #: A use of tile memory that no lock orders, so that the sequence's waits may be all that does.
    unguarded: Diagnostic | None

    def time(self, channel: AnyChannel, end_bytes: int) -> int:
        progress = self.channels[self.columns[channel]]
        return int(progress.times[progress.rows(end_bytes)])

    def follows(self, channel: AnyChannel, end_bytes: int) -> dict[AnyChannel, int]:
        progress = self.channels[self.columns[channel]]
        return dict(zip(self.columns, progress.follows[progress.rows(end_bytes)].tolist(), strict=True))
