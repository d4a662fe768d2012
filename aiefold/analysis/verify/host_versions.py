"""Which write each access to a host byte comes after. Two reads of a byte get the same just if that is the same."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from aiefold.access.composing import MAX_PIECES
from aiefold.access.coverage import coverage
from aiefold.access.listing import TooLargeError
from aiefold.analysis.verify.host_accesses import Accesses, Sweep, cells_of, conflicts, may_share_bytes
from aiefold.analysis.verify.host_memory import (
    HostMemory,
    Precedence,
    accesses_in_trace,
    buffers_passed_twice,
    sweeps_by_argument,
    sweeps_if_one,
)
from aiefold.analysis.verify.lowered_design import LoweredDesign, Versions
from aiefold.errors import UndecidedError
from aiefold.sim.ordering.trace import Integers


def versions_by_case(old: LoweredDesign, new: LoweredDesign) -> Iterator[tuple[str, list[Versions]]]:
    """For buffers that lie apart, and for each two that a host may pass as one. Raises TooLargeError."""
    designs = old, new
    sweeps = [sweeps_by_argument(design.order) for design in designs]
    if any(number < 0 for own in sweeps for number in own):
        raise TooLargeError
    apart = [
        {number: _settled(_versions(each, design), design, f"argument {number}") for number, each in own.items()}
        for design, own in zip(designs, sweeps, strict=True)
    ]
    if old.order.effects or any(found for own in apart for found in own.values()):
        yield "", [_merged(own) for own in apart]
    first, second = (design.program.surroundings for design in designs)
    assert first and second
    # A weight that either has packed is in a buffer of its own.
    types = dict(first.element_types.items() & second.element_types.items())
    for alias in buffers_passed_twice(sweeps[0], first._replace(element_types=types)):
        together = [sweeps_if_one(defaultdict(list, own), alias) for own in sweeps]
        # No host may pass one buffer twice to a sequence that races if it does.
        is_scattered = sum(each.starts.length for each in together[0]) > len(together[0])
        if not alias.is_shown and is_scattered and HostMemory(old.order, old.order, old.trace).races_soon(together[0]):
            continue
        if (had := _versions(together[0], old)) is None and not alias.is_shown:
            continue
        name = f"one buffer as both argument {alias.first} and argument {alias.second}"
        found = [_settled(had, old, name), _settled(_versions(together[1], new), new, name)]
        if any(found):
            both = (own | {alias.first: each, alias.second: {}} for own, each in zip(apart, found, strict=True))
            yield f"with {name}, ", [_merged(own) for own in both]


def _settled(versions: Versions | None, design: LoweredDesign, name: str) -> Versions:
    if versions is None:
        message = f"no wait and no flow of data orders the reads and writes of {name}"
        raise UndecidedError(message, design.machine.locate(None))
    return versions


def _merged(by_buffer: Mapping[int, Versions]) -> Versions:
    columns = {column for own in by_buffer.values() for column in own}
    return {column: sorted(each for own in by_buffer.values() for each in own.get(column, ())) for column in columns}


def _may_follow_a_write(sweeps: Sequence[Sweep]) -> bool:
    if not (writes := [each.pattern for each in sweeps if each.writes]):
        return False
    with suppress(TooLargeError):
        return may_share_bytes(sweeps) or coverage(writes).repeated is not None
    return True


def _versions(sweeps: Sequence[Sweep], design: LoweredDesign) -> Versions | None:
    """For the accesses to one buffer. None if timing decides. Raises TooLargeError."""
    if not _may_follow_a_write(sweeps):
        return {}
    order, trace = design.order, design.trace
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
