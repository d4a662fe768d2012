"""Follows ObjectFifos from a shim to the cores, and gathers their dimensions into one order for the host to apply."""

from collections.abc import Iterable
from typing import NamedTuple

from aiefold.access import Dims, Pattern
from aiefold.access.composing import IrregularError, gathered, repeated
from aiefold.access.nesting import nested
from aiefold.model.device import DeviceModel, Fifo
from aiefold.model.links import LinkBuffers, build_links
from aiefold.model.placement import Placement

EndKey = tuple[str, int]


class FifoPermutation(NamedTuple):
    """If each block of a stream comes in this order, the cores get the same with these ends' dimensions gone."""

    order: tuple[Pattern, ...] = (Pattern(),)
    ends: frozenset[EndKey] = frozenset()

    @property
    def period(self) -> int:
        return sum(each.length for each in self.order)


class FifoPermutations:
    def __init__(self, device: DeviceModel, element_bits: dict[str, int]) -> None:
        """`element_bits` has the fifos on which the host sends nothing but weights."""
        self._tiles = Placement(device).tiles
        is_runnable = all(fifo.is_runnable for fifo in device.fifos.values())
        built = list(build_links(device, self._tiles)) if is_runnable else []
        links = [link for link in built if isinstance(link, LinkBuffers)]
        self._fifos = device.fifos if is_runnable and len(links) == len(built) else {}
        self._links = {(fifo.name, at): link for link in links for fifo, at in link.inputs}
        self._bits = element_bits
        self.by_fifo = {
            name: self._of_fifo(self._fifos[name], bits, ())
            for name, bits in element_bits.items()
            if name in self._fifos
        }

    def _of_fifo(self, fifo: Fifo, bits: int, above: tuple[str, ...]) -> FifoPermutation:
        if fifo.name in above or fifo.initial or any(end.element_bits != bits for end in fifo.ends):
            return FifoPermutation()
        ways = [self._of_consumer(fifo, at, bits, (*above, fifo.name)) for at in range(1, len(fifo.ends))]
        # Consumers that want different orders keep their own parts.
        if len({way.order for way in ways}) > 1:
            return FifoPermutation()
        return FifoPermutation(ways[0].order, frozenset().union(*(way.ends for way in ways)))

    def _of_consumer(self, fifo: Fifo, at: int, bits: int, above: tuple[str, ...]) -> FifoPermutation:
        end, link = fifo.ends[at], self._links.get((fifo.name, at))
        if link is None:
            placed = _inverse(end.dims, end.elements) if self._tiles[end.tile][1] and end.dims else None
            return FifoPermutation((placed,), frozenset({(fifo.name, at)})) if placed else FifoPermutation()
        if not _is_settled(link):
            return FifoPermutation()
        if any(each.initial or each.ends[index].element_bits != bits for each, index in (*link.inputs, *link.outputs)):
            return FifoPermutation()
        segments = link.segments if len(link.inputs) == 1 else [link.segments[link.inputs.index((fifo, at))]]
        order, ends, start = list[Pattern](), {(fifo.name, at)} if end.dims else set(), 0
        for index, segment in enumerate(segments):
            if (placed := _inverse(end.dims, len(segment))) is None:
                return FifoPermutation()
            onward = self._of_output(link, link.outputs[index][0], len(segment), bits, above)
            order += [Pattern(each.dims, each.offset + start) for each in gathered([placed], onward.order)]
            ends |= onward.ends
            start += len(segment)
        return _simplest(order, ends)

    def _of_output(
        self, link: LinkBuffers, fifo: Fifo, length: int, bits: int, above: tuple[str, ...]
    ) -> FifoPermutation:
        """The order of one segment, which is as long as the segment."""
        as_it_is, dims = FifoPermutation((Pattern.of([length], [1]),)), fifo.ends[0].dims
        lengths = [len(each) for each in link.segments] if len(link.inputs) > 1 else [length]
        # The dimensions of a join's output apply to every input, so each must be a weight that comes straight here.
        is_shared = len(link.inputs) > 1 and not all(map(self._comes_straight, link.inputs, lengths))
        if is_shared or fifo.padding or any(_inverse(dims, each) is None for each in lengths):
            return as_it_is
        onward = self._of_fifo(fifo, bits, above)
        if any(each % onward.period for each in lengths):
            onward = FifoPermutation()
        try:
            order = gathered(
                [Pattern(dims) if dims else as_it_is.order[0]], repeated(onward.order, length // onward.period)
            )
        except IrregularError:
            return as_it_is
        return FifoPermutation(tuple(order), onward.ends | ({(fifo.name, 0)} if dims else set()))

    def _comes_straight(self, end: tuple[Fifo, int], length: int) -> bool:
        fifo, at = end
        is_plain = len(fifo.ends) == 2 and _inverse(fifo.ends[at].dims, length) is not None and not fifo.initial
        return is_plain and all(end.element_bits == self._bits.get(fifo.name) for end in fifo.ends)


def _is_settled(link: LinkBuffers) -> bool:
    """Whether every release moves the same lengths through it, so that it is known what its dimensions apply to."""
    return all(fifo.ends[at].lengths or (not at and fifo.padding) for fifo, at in (*link.inputs, *link.outputs))


def _inverse(dims: Dims, length: int) -> Pattern | None:
    """None unless the dimensions visit each of so many elements once."""
    pattern = Pattern(dims) if dims else Pattern.of([length], [1])
    return pattern.inverse() if pattern.length == length else None


def _simplest(order: list[Pattern], ends: Iterable[EndKey]) -> FifoPermutation:
    joined = tuple(pattern for pattern, _ in nested(order))
    return FifoPermutation((Pattern(),) if len(joined) == 1 and joined[0].is_contiguous else joined, frozenset(ends))
