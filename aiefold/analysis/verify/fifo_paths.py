"""Follows data through one link, or one ObjectFifo without a link, by composing the patterns of its BDs.

An ObjectFifo is in at most one link, so that is a whole way from a core or a shim to another. All patterns count bits.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from math import gcd, lcm
from typing import NamedTuple

from aiefold.access import Dim, Pattern, TileKind
from aiefold.access.composing import MAX_PIECES, gathered, permuted
from aiefold.access.nesting import nested
from aiefold.errors import UndecidedError
from aiefold.model.bd import Bd, runs_of
from aiefold.model.device import DeviceModel, Fifo
from aiefold.model.machine import Dma, Machine

#: Where each bit comes from, or goes to, in the order in which it moves.
Stream = list[Pattern]


class End(NamedTuple):
    """Where a path starts or ends. It is equal in two designs that have the same cores, however they are placed."""

    fifo: str
    sends: bool
    #: Its index among the cores; None for a shim, and for a tile without a core.
    core: int | None


def length_of(stream: Sequence[Pattern]) -> int:
    return sum(each.length for each in stream)


def run(length: int, start: int = 0) -> Pattern:
    return Pattern((Dim(length, 1),), start)


class Path:
    def __init__(self, device: DeviceModel, machine: Machine, names: Sequence[Sequence[str]]) -> None:
        """`names` are a link's inputs and outputs, or one ObjectFifo and nothing."""
        self._device, self.machine = device, machine
        self._inputs, self._outputs = ([device.fifos[name] for name in side] for side in names)
        self.fifos = [*self._inputs, *self._outputs]
        self.name = " and ".join(side[0] for side in names if side)
        self._links = device.links_of(self.fifos[0])
        own = {(fifo.name, at) for fifo in self.fifos for at in range(len(fifo.ends))}
        self._rings = {dma.port.number: dma for dma in machine.dmas if dma.port.number in own}
        self._pools = {(each.name, each.at): each for each in machine.pools if (each.name, each.at) in own}
        link_tiles = {fifo.ends[0].tile for fifo in self._outputs}
        self._fillers = [
            (fifo, at) for fifo in self._inputs for at, end in enumerate(fifo.ends) if at and end.tile in link_tiles
        ]
        inner = {(fifo.name, at) for fifo, at in self._fillers} | {(fifo.name, 0) for fifo in self._outputs}
        self._cores = {core.tile: index for index, core in enumerate(device.cores)}
        self._outer = [(device.fifos[name], at) for name, at in sorted(own - inner)]
        self.ends = {self._end(fifo, at): (fifo, at) for fifo, at in self._outer}
        self.shims = {
            End(name, port.sends, None): port
            for port, name in machine.names.items()
            if not port.tile[1] and (name, 0) in own
        }

    def doubt(self, why: str) -> UndecidedError:
        return UndecidedError(f"cannot follow {self.name}: {why}", self.machine.locate(self.fifos[0].origin))

    def outline(self, *, with_depths: bool) -> Hashable:
        """Equal for two paths that do the same to their streams."""

        def of_end(fifo: Fifo, at: int) -> Hashable:
            end, ring = fifo.ends[at], self._rings.get((fifo.name, at))
            bds = ring and (ring.runs, *((bd.offset_bits, bd.shape) for bd in self._one_object(ring)))
            kind, core = self._device.tiles[end.tile].kind, self._cores.get(end.tile)
            return kind, core, end._replace(tile=0, depth=0, channel=None), bds

        fifos = [
            (
                fifo._replace(origin=None, ends=(), has_own_depths=False),
                [of_end(fifo, at) for at in range(len(fifo.ends))],
            )
            for fifo in self.fifos
        ]
        depths = {key: len(pool.objects) for key, pool in self._pools.items()} if with_depths else None
        return repr((fifos, [link[1:] for link in self._links], depths))

    @property
    def room_bytes(self) -> Counter[Hashable]:
        """What it holds at each core, and in its link."""
        cores = {(fifo.name, at): end for end, (fifo, at) in self.ends.items()}
        return Counter({cores.get(key): len(each.objects) * each.object_bytes for key, each in self._pools.items()})

    def objects_at(self, end: End) -> tuple[Hashable, int | None]:
        """Their type, and their number if the core can tell it: what it does not write is what the object last held."""
        fifo, at = self.ends[end]
        port = self.machine.fifo_ports.get((fifo.name, at))
        if port is None:
            return None, None
        is_shared = (fifo.name, at) not in self._rings
        return (fifo.ends[at].type, fifo.ends[at].shape, is_shared), len(port.objects) if end.sends else None

    def require_whole_objects(self) -> None:
        """Raises UndecidedError unless each object is filled anew, for ever, so that depths do not bear on data."""
        for fifo in self.fifos:
            if fifo.iter_count or fifo.initial or not fifo.has_locks:
                raise self.doubt(f"{fifo.name} has an iter_count, initial objects or no locks")
            for at in range(1, len(fifo.ends)):
                if (fifo.name, at) in self._rings:
                    self._placed(fifo, at)
        if self._links and sum(length_of(self._placed(*each)) for each in self._fillers) != self._object_bits:
            raise self.doubt("its inputs do not fill the link's objects in equal turns")

    def require_plain(self) -> None:
        """Raises UndecidedError unless `received` and `sent` can follow it."""
        self.require_whole_objects()
        if len(self._links) > 1 or any(link.takes_turns for link in self._links) or len(self.ends) < len(self._outer):
            raise self.doubt("it takes turns, or has a second link or two shims")
        for fifo in self.fifos:
            if fifo.is_packet or fifo.stream_ports != (None, None) or any(map(any, fifo.padding)):
                raise self.doubt(f"{fifo.name} has packets, padding or a stream port")
        for end, (fifo, at) in self.ends.items():
            is_shim = self._device.tiles[fifo.ends[at].tile].kind is TileKind.SHIM
            if not (end in self.shims if is_shim else end.core is not None):
                raise self.doubt(f"no core and no shim has an end of {fifo.name}")

    @cached_property
    def turn_bits(self) -> dict[End, int]:
        """What each end's stream moves in the shortest turn after which no object is half used or half repeated."""
        rates = {end: self._rate(fifo) for end, (fifo, _) in self.ends.items()}
        objects = [(rates[end], self._stream_bits(*self.ends[end])) for end in self.ends if end.core is not None]
        turn = lcm(*(size // gcd(rate, size) for rate, size in objects))
        return {end: rate * turn for end, rate in rates.items()}

    def received(self, end: End, sources: Mapping[End, Stream]) -> Stream:
        """For a core, place after place of its objects. `sources` has whole turns, for a core of its objects."""
        fifo, at = self.ends[end]
        if fifo in self._inputs:
            stream = self._from_producer(fifo, sources)
        else:
            parts = [self._stored(self._from_producer(each, sources), each, index) for each, index in self._fillers]
            stream = self._drained(parts, fifo)
        return self._stored(stream, fifo, at)

    @property
    def is_reversible(self) -> bool:
        """Whether all that its cores make goes, once, to one shim."""
        sinks = [end for end in self.ends if not end.sends]
        drains = (self._order(fifo, 0) for fifo in self.fifos if (fifo.name, 0) in self._rings)
        return (
            list(self.shims) == sinks
            and len(sinks) == 1
            and all(fifo.repeat == 1 for fifo in self.fifos)
            and all(_inverse(order) for order in drains)
        )

    def sent(self, end: End, stream: Stream) -> Stream:
        """Where each place of a core's objects goes, if the shim of a reversible path writes `stream`."""
        fifo, _ = self.ends[end]
        for output in self._outputs:
            stream = permuted(stream, _inverse(self._order(output, 0)))
            stream = permuted(stream, self._order(*self._fillers[self._inputs.index(fifo)]), self._object_bits)
        return permuted(stream, _inverse(self._order(fifo, 0)))

    def _end(self, fifo: Fifo, at: int) -> End:
        return End(fifo.name, not at, self._cores.get(fifo.ends[at].tile))

    def _one_object(self, ring: Dma) -> Sequence[Bd]:
        return [bd for bd in ring.chain if bd.memory == ring.chain[0].memory]

    def _order(self, fifo: Fifo, at: int) -> Stream:
        """The places of an object that an end's DMA visits, with its repeats."""
        if (ring := self._rings.get((fifo.name, at))) is None:
            raise self.doubt(f"{fifo.name} shares memory with a link")
        bds = self._one_object(ring)
        return [Pattern(each.dims, each.offset + bd.offset_bits) for bd in bds for each in runs_of(bd.shape, 0, 1)]

    def _placed(self, fifo: Fifo, at: int) -> Stream:
        """For each place that an end fills, its position in the stream."""
        order = self._order(fifo, at)
        start = min(each.offset for each in order)
        inverse = _inverse([Pattern(each.dims, each.offset - start) for each in order])
        if not inverse or ((fifo, at) not in self._fillers and length_of(order) != self._stream_bits(fifo, at)):
            raise self.doubt(f"the dimensions of {fifo.name} do not fill each place of an object once")
        return inverse

    @cached_property
    def _object_bits(self) -> int:
        """Of the link."""
        memory = self._rings[self._fillers[0][0].name, self._fillers[0][1]].chain[0].memory
        return 8 * self.machine.memories[memory]

    def _stream_bits(self, fifo: Fifo, at: int) -> int:
        """What a core's end moves for one object."""
        return fifo.ends[at].elements * fifo.ends[at].element_bits * (1 if at else fifo.repeat)

    def _rate(self, fifo: Fifo) -> int:
        """What an ObjectFifo moves for one object of the link."""
        if not self._links:
            return 8
        return length_of(self._order(*(self._fillers[self._inputs.index(fifo)] if fifo in self._inputs else (fifo, 0))))

    def _from_producer(self, fifo: Fifo, sources: Mapping[End, Stream]) -> Stream:
        stream, end = sources[self._end(fifo, 0)], fifo.ends[0]
        if (fifo.name, 0) not in self._rings:
            return stream
        return permuted(stream, self._order(fifo, 0), end.elements * end.element_bits)

    def _stored(self, stream: Stream, fifo: Fifo, at: int) -> Stream:
        return permuted(stream, self._placed(fifo, at)) if (fifo.name, at) in self._rings else stream

    def _drained(self, parts: list[Stream], output: Fifo) -> Stream:
        order = self._order(output, 0)
        if len(parts) == 1:
            return permuted(parts[0], order, self._object_bits)
        sizes = [length_of(self._order(*each)) for each in self._fillers]
        if (count := length_of(parts[0]) // sizes[0]) * len(parts) > MAX_PIECES:
            raise self.doubt(f"it joins over {MAX_PIECES:,} segments")
        # The parts lie one after the other, and each object takes the next segment of each.
        starts = list(zip(sizes, accumulate(sizes, initial=0), strict=False))
        segments = [run(size, start * count + turn * size) for turn in range(count) for size, start in starts]
        return permuted(gathered([each for part in parts for each in part], segments), order, self._object_bits)


def _inverse(order: Stream) -> Stream:
    """Empty unless it visits one segment after the other, and each place of those once."""
    inverse, start = [], 0
    for pattern, _ in nested(order):
        if pattern.offset != start or (own := Pattern(pattern.dims).inverse()) is None:
            return []
        inverse.append(Pattern(own.dims, start))
        start += pattern.length
    return inverse


def paths_of(device: DeviceModel, machine: Machine) -> list[Path]:
    linked = {name for link in device.links for name in (*link.inputs, *link.outputs)}
    alone = (((name,), ()) for name in device.fifos if name not in linked)
    return [Path(device, machine, names) for names in (*((link.inputs, link.outputs) for link in device.links), *alone)]
