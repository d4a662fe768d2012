"""Which write each access to a host byte comes after. Two reads of a byte get the same just if that is the same."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from aiefold.access.composing import MAX_PIECES
from aiefold.access.coverage import coverage
from aiefold.access.listing import TooLargeError
from aiefold.analysis.verify.host_accesses import Accesses, Sweep, cells_of, conflicts, may_share_bytes
from aiefold.analysis.verify.host_memory import Precedence, accesses_in_trace
from aiefold.analysis.verify.order import SequenceOrder
from aiefold.sim.ordering.trace import Integers, Trace

#: By a channel's column, the stretches of its bytes that follow a write: their start, their end, and how many writes.
Versions = dict[int, list[tuple[int, int, int]]]


def may_follow_a_write(sweeps: Sequence[Sweep]) -> bool:
    if not (writes := [each.pattern for each in sweeps if each.writes]):
        return False
    with suppress(TooLargeError):
        return may_share_bytes(sweeps) or coverage(writes).repeated is not None
    return True


def versions_of(sweeps: Sequence[Sweep], order: SequenceOrder, trace: Trace) -> Versions | None:
    """For the accesses to one buffer. None if timing decides. Raises TooLargeError."""
    precedence = Precedence(order, trace)
    # Whole tiles are quicker, and enough to show that nothing follows a write.
    for as_tiles in (True, False):
        accesses = accesses_in_trace(sweeps, trace, [order], as_tiles=as_tiles)
        turns = precedence.turns(accesses)
        if all(precedence.orders(*pair).all() for pair in conflicts(accesses, turns)):
            edges, cells, who = cells_of(accesses, turns)
            before = np.cumsum(writes := accesses.writes[who]) - writes
            before -= before[np.searchsorted(cells, cells)]
            if not before.any():
                return {}
            if not as_tiles:
                later = np.flatnonzero(before)
                return _stretches(accesses.at(who[later]), edges[cells[later]], edges[cells[later] + 1], before[later])
    return None


def _stretches(accesses: Accesses, addresses: Integers, end_addresses: Integers, versions: Integers) -> Versions:
    shift = accesses.starts - accesses.addresses
    rows = np.stack([accesses.columns, addresses + shift, end_addresses + shift, versions], axis=1)
    columns, starts, ends, versions = rows[np.lexsort((rows[:, 1], rows[:, 0]))].T
    cuts = np.flatnonzero((np.diff(columns) != 0) | (np.diff(versions) != 0) | (starts[1:] != ends[:-1]))
    if len(cuts) > MAX_PIECES:
        raise TooLargeError
    found: Versions = {}
    for first, last in zip([0, *(cuts + 1)], [*cuts, -1], strict=True):
        found.setdefault(int(columns[first]), []).append((int(starts[first]), int(ends[last]), int(versions[first])))
    return found
