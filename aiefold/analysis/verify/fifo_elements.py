"""Whether two ObjectFifos put the same element in the same place."""

from itertools import accumulate
from math import gcd, lcm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiefold.access import Dim, Pattern, TileKind
from aiefold.access.listing import listed
from aiefold.analysis.verify.first_mismatch import first_mismatch
from aiefold.model.bd import Memory, Unreadable, static_dims
from aiefold.model.device import DeviceModel, Fifo, Link
from aiefold.model.pieces import Piece

#: Objects live in tile memory, so they are small enough to list where their patterns do not settle it.
_MOST_LISTED = 2**22
_NOTHING = -1


class EndOrder(NamedTuple):
    element_bits: int
    #: The elements of the object, and the order in which this end's DMA visits them.
    elements: int
    order: tuple[Pattern, ...]


Ends = tuple[EndOrder | Unreadable, EndOrder | Unreadable]


class Misplaced(NamedTuple):
    """A place in the consumer's objects, and which of the producer's each side puts there, if any."""

    place_bits: int
    first_bits: int | None
    second_bits: int | None


def settings_of(device: DeviceModel, fifo: Fifo) -> dict[str, object]:
    """How often objects are sent, and where they go on: what must simply be equal."""

    def text(link: Link) -> str:
        # Offsets mean nothing between two fifos.
        offsets = [link.src_offsets, link.dst_offsets] if len(link.inputs + link.outputs) > 2 else []
        others = [f"{name} = {value}" for name, value in link.unknown.items()] + ["in turns"] * link.takes_turns
        return " ".join([*link.inputs, "->", *link.outputs, *map(str, offsets), *others])

    return {
        "consumers:": len(fifo.ends) - 1,
        "initValues": ", ".join(fifo.initial) or None,
        "iter_count": fifo.iter_count,
        "padValue": fifo.pad_value,
        "repeat_count": fifo.repeat_count,
        "the links": ", ".join(sorted(map(text, device.links_of(fifo)))) or None,
    }


def order_at(device: DeviceModel, fifo: Fifo, at: int) -> EndOrder | Unreadable:
    """Where the order of addresses is not all that the dimensions say, only the same ones surely do the same."""
    end = fifo.ends[at]
    walk, why = Pattern(end.dims), None
    if fifo.flaw:
        return Unreadable(fifo.origin, "its tiles, type or dimensions are not of the usual form", fifo.flaw)
    if fifo.unknown:
        why = f"its attribute '{min(fifo.unknown)}' may bear on its dimensions"
    elif not end.lengths:
        why = "it is padded, cuts windows, or is linked in a way that leaves its lengths open"
    elif (
        not at
        and max(walk.length, walk.extent) > max(end.lengths)
        and any(len(link.inputs) == 1 and link.outputs == (fifo.name,) for link in device.links)
    ):
        why = "its dimensions go past its link's object, so they may cut windows out of a stream"
    if why:
        return Unreadable(
            fifo.origin, why, (tuple((each.type, each.shape) for each in fifo.ends), fifo.padding, end.dims)
        )
    order, dimensions = [], device.target.dmas[device.tiles[end.tile].kind or TileKind.CORE].dimensions
    for start, length in zip(accumulate(end.lengths, initial=0), end.lengths, strict=False):
        dims = static_dims(end.dims, end.element_bits, length, dimensions) or (Dim(length, 1),)
        order += [piece.normalized() for piece in Pattern(dims, start).take(length)]
    return EndOrder(end.element_bits, sum(end.lengths), tuple(order))


def other_sizes(first: Ends, second: Ends) -> tuple[int, int] | None:
    """The bits of the two sides' objects, where they differ: then the same elements are in other objects."""
    for one, other in zip(first, second, strict=True):
        if isinstance(one, EndOrder) and isinstance(other, EndOrder):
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


def _same_order(one: EndOrder | Unreadable, other: EndOrder | Unreadable) -> bool:
    if isinstance(one, Unreadable) or isinstance(other, Unreadable):
        return one[1:] == other[1:]
    if one == other:
        return True
    pieces = [
        [Piece(Memory("object"), 0, each.subdivided(end.element_bits), None) for each in end.order]
        for end in (one, other)
    ]
    return one.elements * one.element_bits == other.elements * other.element_bits and not first_mismatch(*pieces)


def _is_copy(producer: EndOrder, consumer: EndOrder) -> bool:
    """Whether both visit each element once, in the same order."""
    start = 0
    for pattern in producer.order:
        if pattern.offset != start or Pattern(pattern.dims).inverse() is None:
            return False
        start += pattern.length
    return start == producer.elements and _same_order(producer, consumer)


def _addresses(end: EndOrder, unit_bits: int, count: int) -> NDArray[np.int64]:
    """The first `count` places that an end visits, counted through one object after another."""
    one_object = np.concatenate([listed(each.subdivided(end.element_bits // unit_bits)) for each in end.order])
    starts = np.arange(count // len(one_object)) * (end.elements * end.element_bits // unit_bits)
    return (starts[:, None] + one_object).ravel()
