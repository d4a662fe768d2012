"""What mlir-aie refuses in ObjectFifos and links, and where its rewrite in 1.4.3 gave them another meaning."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from aiefold.access import Pattern, TileKind
from aiefold.model.bd import Origin
from aiefold.model.device import DeviceModel, Fifo, Tile
from aiefold.model.links import LinkBuffers
from aiefold.model.pools import EndKey

Reasons = Iterator[tuple[Origin, str]]

_MOST_ITERATIONS = 256


class FifoRules(NamedTuple):
    device: DeviceModel
    links: Sequence[LinkBuffers]
    #: For each end that a core acquires or releases on, its widest acquire and the op of that.
    uses: Mapping[EndKey, tuple[int, Origin]]

    def depth(self, fifo: Fifo, at: int, *, with_pools: bool) -> int:
        """By DMA a core gets one object more than it ever holds, unless a list of depths says otherwise."""
        stated, (widest, _) = fifo.ends[at].depth, self.uses.get((fifo.name, at), (0, None))
        # A list has no say over a consumer with dimensions up to 1.4, and none over the producer later.
        is_taken_as_stated = fifo.has_own_depths and (at > 0 if with_pools else not (at and fifo.ends[at].dims))
        if is_taken_as_stated or not widest or not stated or (fifo.initial and not at) or widest == stated == 1:
            return stated
        return widest + 1

    def flaws(self) -> Reasons:
        """What has no meaning in any release."""
        return ((fifo.origin, f"{fifo.name} {why}") for fifo in self._fifos() if (why := self._flaw(fifo)))

    def refused_by_all(self) -> Reasons:
        linked: set[str] = set()
        for link in self.links:
            names = {name for name, _ in link.ends}
            for name in sorted(names & linked)[:1]:
                yield link.origin, f"{name} is in another link too, and an ObjectFifo may be in only one"
            linked |= names
            if len({fifo.repeat_count for fifo, _ in link.outputs}) > 1:
                yield link.origin, "the outputs of a link must have the same repeat_count"

    def refused_before_pools(self) -> Reasons:
        for fifo in self._fifos():
            if fifo.iter_count and TileKind.MEM not in self._kinds(fifo):
                yield fifo.origin, f"{fifo.name} must have an end on a mem tile to have an iter_count"
        for link in self.links:
            if len(link.segments) > 1 and self._kinds(link.owner[0])[link.owner[1]] is TileKind.CORE:
                yield link.origin, "a join or a distribute must be on a mem tile"
            elif self._kinds(link.owner[0])[link.owner[1]] is TileKind.CORE and _has_two_depths(link):
                yield link.origin, "a link on a core needs one depth: each end's ring goes by its own"
            elif _repeats_a_join(link):
                yield link.origin, "a join's output cannot repeat: the lowering reads past the link's offsets"

    def refused_with_pools(self) -> Reasons:
        for (name, at), (widest, origin) in self.uses.items():
            if name in self.device.fifos and widest > (depth := self.device.fifos[name].ends[at].depth):
                message = f"a core cannot acquire {widest} objects of {name}, whose depth is {depth}; make it {widest}"
                yield origin, message
        for link in self.links:
            if link.segments[0].start:
                yield link.origin, f"a link's offsets must start at 0, not at {link.segments[0].start}"

    def overreaching(self) -> Reasons:
        """A fault in every release, but one that is refused only from 1.4.3 on."""
        for fifo in self._fifos():
            if any(end.dims and end.lengths and Pattern(end.dims).extent > min(end.lengths) for end in fifo.ends):
                yield fifo.origin, f"the dimensions of {fifo.name} leave its object or segment"

    def unserved(self) -> Reasons:
        """Ends whose objects nothing fills or drains, which aiecc refuses from 1.4.3 on."""
        if len(self.links) < len(self.device.links):
            return
        served = {*self.uses, *(end for link in self.links for end in link.ends)}
        for fifo in self._fifos():
            for at, kind in enumerate(self._kinds(fifo)):
                has_objects = kind is not TileKind.SHIM and fifo.stream_ports[min(at, 1)] is None
                if has_objects and (fifo.name, at) not in served and (at or not fifo.initial):
                    side = f"drain {fifo.name} at each consumer" if at else f"fill {fifo.name}"
                    yield fifo.origin, f"a core or a link must {side}"

    def changed_by_pools(self) -> Reasons:
        """What moves other data, or less of it, from 1.4.3 on."""
        for fifo in self._fifos():
            kinds = self._kinds(fifo)
            depths = {
                kind: min(self.depth(fifo, at, with_pools=True) for at, its in enumerate(kinds) if its is kind)
                for kind in kinds
            }
            if fifo.iter_count and depths.get(TileKind.CORE, _MOST_ITERATIONS) < depths.get(TileKind.MEM, 0):
                message = f"from 1.4.3 on the iter_count of {fifo.name} bounds a core's end too, to fewer objects"
                yield fifo.origin, message
            elif fifo.iter_count and fifo.repeat > 1 and TileKind.MEM in kinds[1:]:
                message = f"only from 1.4.3 on does a mem tile's iter_count allow for the repeats of {fifo.name}"
                yield fifo.origin, message
        for link in self.links:
            if _repeats_a_join(link):
                message = "from 1.4.3 on a join repeats each of its parts, and not its whole objects"
                yield link.origin, message

    def resized_by_pools(self) -> Reasons:
        for fifo in self._fifos():
            before, after = (self.depth(fifo, 0, with_pools=each) for each in (False, True))
            tiles = [self.device.tiles[end.tile] for end in fifo.ends]
            if before != after and (fifo.needs_dma or len(tiles) > 2 or not _are_neighbours(*tiles[:2])):
                message = f"the producer of {fifo.name} has {before} objects up to 1.4, and {after} from 1.4.3 on"
                yield fifo.origin, message

    def _fifos(self) -> Iterator[Fifo]:
        return (fifo for fifo in self.device.fifos.values() if fifo.is_runnable)

    def _kinds(self, fifo: Fifo) -> list[TileKind | None]:
        return [self.device.tiles[end.tile].kind for end in fifo.ends]

    def _flaw(self, fifo: Fifo) -> str | None:
        kinds, producer = self._kinds(fifo), fifo.ends[0]
        if fifo.iter_count is not None and not 1 <= fifo.iter_count <= _MOST_ITERATIONS:
            return f"has an iter_count of {fifo.iter_count}, which must be 1 to {_MOST_ITERATIONS}"
        if fifo.pad_value and not fifo.padding:
            return "has a padValue, and no padDimensions"
        if fifo.iter_count and fifo.stream_ports[0] is not None:
            return "is sent from a stream port, which has no iter_count"
        if fifo.initial and len(fifo.initial) != producer.depth:
            return f"has {len(fifo.initial)} initial values for {producer.depth} objects"
        if any(producer.elements % end.elements for end in fifo.ends):
            return "must have a whole number of the consumer's objects in one of the producer's"
        for at, (end, kind) in enumerate(zip(fifo.ends, kinds, strict=True)):
            is_stream = fifo.stream_ports[min(at, 1)] is not None
            if is_stream and (kind is not TileKind.CORE or len(kinds) > 2):
                return "can have a stream port only on a core, and only with one consumer"
            if (is_stream or kind is TileKind.SHIM) and (end.dims or (not at and (fifo.repeat_count or fifo.initial))):
                where = "a stream port" if is_stream else "a shim"
                return f"has no objects at {where}, so it cannot have dimensions, repeats or initial values there"
        return None


def _has_two_depths(link: LinkBuffers) -> bool:
    return len({fifo.ends[at].depth for fifo, at in (*link.inputs, *link.outputs)}) > 1


def _repeats_a_join(link: LinkBuffers) -> bool:
    return len(link.inputs) > 1 and link.outputs[0][0].repeat > 1 and not link.takes_turns


def _are_neighbours(one: Tile, other: Tile) -> bool:
    if one.column is None or one.row is None or other.column is None or other.row is None:
        return False
    return one.kind is other.kind and abs(one.column - other.column) + abs(one.row - other.row) <= 1
