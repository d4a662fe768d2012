"""Whether two ObjectFifos put the same element in the same place."""

from math import gcd, lcm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiefold.access import Pattern
from aiefold.access.listing import listed
from aiefold.analysis.verify.first_mismatch import first_mismatch
from aiefold.model.bd import Memory, Unreadable
from aiefold.model.pieces import Piece
from aiefold.model.program import FifoEnd

#: Objects live in tile memory, so they are small enough to list where their patterns do not settle it.
_MOST_LISTED = 2**22
_NOTHING = -1

Ends = tuple[FifoEnd | Unreadable, FifoEnd | Unreadable]


class Misplaced(NamedTuple):
    """A place in the consumer's objects, and which of the producer's each side puts there, if any."""

    place_bits: int
    first_bits: int | None
    second_bits: int | None


def other_sizes(first: Ends, second: Ends) -> tuple[int, int] | None:
    """The bits of the two sides' objects, where they differ: then the same elements are in other objects."""
    for one, other in zip(first, second, strict=True):
        if isinstance(one, FifoEnd) and isinstance(other, FifoEnd):
            sizes = one.elements * one.element_bits, other.elements * other.element_bits
            if sizes[0] != sizes[1]:
                return sizes
    return None


def compare(first: Ends, second: Ends) -> Misplaced | str | None:
    """Each side is a producer and one consumer. A string says why there is no answer."""
    if all(map(_same_order, first, second)):
        return None
    ends = []
    for end in (*first, *second):
        if isinstance(end, Unreadable):
            return end.why
        ends.append(end)
    if _is_copy(*ends[:2]) and _is_copy(*ends[2:]):
        return None
    unit = gcd(*(end.element_bits for end in ends))
    count = lcm(*(sum(pattern.length for pattern in end.order) * end.element_bits // unit for end in ends))
    if max(count, *(pattern.extent * end.element_bits // unit for end in ends for pattern in end.order)) > _MOST_LISTED:
        return "its objects are larger than any tile's memory"
    visited = [_addresses(end, unit, count) for end in ends]
    placed = np.full((2, max(visited[1].max(), visited[3].max()) + 1), _NOTHING)
    placed[0, visited[1]], placed[1, visited[3]] = visited[0], visited[2]
    differing = np.flatnonzero(placed[0] != placed[1])
    if not len(differing):
        return None
    sources = (None if source == _NOTHING else int(source) * unit for source in placed[:, differing[0]])
    return Misplaced(int(differing[0]) * unit, *sources)


def _same_order(one: FifoEnd | Unreadable, other: FifoEnd | Unreadable) -> bool:
    if isinstance(one, Unreadable) or isinstance(other, Unreadable):
        return one[1:] == other[1:]
    if one == other:
        return True
    pieces = [
        [Piece(Memory("object"), 0, each.subdivided(end.element_bits), None) for each in end.order]
        for end in (one, other)
    ]
    return one.elements * one.element_bits == other.elements * other.element_bits and not first_mismatch(*pieces)


def _is_copy(producer: FifoEnd, consumer: FifoEnd) -> bool:
    """Whether both visit each element once, in the same order."""
    start = 0
    for pattern in producer.order:
        if pattern.offset != start or Pattern(pattern.dims).inverse() is None:
            return False
        start += pattern.length
    return start == producer.elements and _same_order(producer, consumer)


def _addresses(end: FifoEnd, unit_bits: int, count: int) -> NDArray[np.int64]:
    """The first `count` places that an end visits, counted through one object after another."""
    one_object = np.concatenate([listed(each.subdivided(end.element_bits // unit_bits)) for each in end.order])
    starts = np.arange(count // len(one_object)) * (end.elements * end.element_bits // unit_bits)
    return (starts[:, None] + one_object).ravel()
