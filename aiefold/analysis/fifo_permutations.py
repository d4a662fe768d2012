"""Follows ObjectFifos from a shim to the cores, and gathers their dimensions into one order for the host to apply."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from mlir import ir

from aiefold.access import Dims, Pattern
from aiefold.access.composing import IrregularError, gathered, repeated
from aiefold.access.nesting import nested
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.machine import placing
from aiefold.dialect_ext.to_model.machine.context import Reading
from aiefold.dialect_ext.to_model.machine.links import Fifo, Link
from aiefold.dialect_ext.to_model.machine.object_fifos import ObjectFifos
from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.device import DeviceView

EndKey = tuple[str, int]


class FifoPermutation(NamedTuple):
    """If each block of a stream comes in this order, the cores get the same with these ends' dimensions gone."""

    order: tuple[Pattern, ...] = (Pattern(),)
    ends: frozenset[EndKey] = frozenset()

    @property
    def period(self) -> int:
        return sum(each.length for each in self.order)


class FifoPermutations:
    def __init__(self, design: Design, device: DeviceView, element_bits: dict[str, int]) -> None:
        """`element_bits` has the fifos on which the host sends nothing but weights."""
        copy = DeviceView(device.op.clone(ip=False).operation, device.model, device.releases)
        with design.context, ir.Location.unknown():
            reading = Reading(design, copy)
            placing.place(copy, reading.ops)
            fifos = ObjectFifos(reading)
            links = fifos.read_links()
        self._fifos = {} if reading.machine.findings else fifos.fifos
        self._links = {(fifo.name, at): link for link in links for fifo, at in link.inputs}
        self._open = {link.op for link in links if not _is_settled(link, device)}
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
            placed = _inverse(end.dims, end.elements) if end.tile[1] and end.dims else None
            return FifoPermutation((placed,), frozenset({(fifo.name, at)})) if placed else FifoPermutation()
        if link.op in self._open:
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

    def _of_output(self, link: Link, fifo: Fifo, length: int, bits: int, above: tuple[str, ...]) -> FifoPermutation:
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


def _is_settled(link: Link, device: DeviceView) -> bool:
    """Whether every release moves the same lengths through it, so that it is known what its dimensions apply to."""
    for fifo, at in (*link.inputs, *link.outputs):
        op = device.symbols[fifo.name.removeprefix("@")]
        ends = fifo_view.ends_of(op, [end.dims for end in fifo.ends], device)
        if not ends or not (ends[at].lengths or (not at and fifo.padding)):
            return False
    return True


def _inverse(dims: Dims, length: int) -> Pattern | None:
    """None unless the dimensions visit each of so many elements once."""
    pattern = Pattern(dims) if dims else Pattern.of([length], [1])
    return pattern.inverse() if pattern.length == length else None


def _simplest(order: list[Pattern], ends: Iterable[EndKey]) -> FifoPermutation:
    joined = tuple(pattern for pattern, _ in nested(order))
    return FifoPermutation((Pattern(),) if len(joined) == 1 and joined[0].is_contiguous else joined, frozenset(ends))


def remove_dimensions(device: DeviceView, ends: Collection[EndKey]) -> None:
    for name in sorted({name for name, _ in ends}):
        if view := fifo_view.FifoView.of(device.symbols[name.removeprefix("@")], device):
            view.respell([() if (name, at) in ends else end.dims for at, end in enumerate(view.ends)])
