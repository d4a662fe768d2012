"""Pools, endpoints and routes: what mlir-aie splits ObjectFifos into. From 1.4.3 on a design may state them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from aiefold.access import Dims
from aiefold.model.bd import Origin
from aiefold.model.core_code import ValueType

#: A name, and the index of an end under it: 0 where objects leave for the stream, or a core makes them.
EndKey = tuple[str, int]
Padding = tuple[tuple[int, int], ...]


class Segment(NamedTuple):
    """A part of each object that has locks of its own."""

    elements: range
    #: What messages call its two sides.
    filler: str
    drainer: str
    #: The names of the locks that count its free and its full copies, where the design gives them.
    locks: tuple[str, str] | None = None


class Pool(NamedTuple):
    origin: Origin
    key: EndKey
    tile: int
    #: Of an object.
    type: ValueType
    elements: int
    depth: int
    segments: tuple[Segment, ...]
    repeat: int = 1
    #: The first objects, as MLIR prints them.
    initial: tuple[str, ...] = ()
    has_locks: bool = True
    #: The names of its objects, where the design gives them.
    buffers: tuple[str, ...] | None = None


class Endpoint(NamedTuple):
    """A core or a DMA channel that fills or drains a pool, or an end of a route that has no pool."""

    origin: Origin
    key: EndKey
    tile: int
    #: That of its port, such as "DMA". None for a core that acquires and releases.
    bundle: str | None
    drains: bool
    pool: str | None = None
    #: Indices of the pool's segments, and for each of these the dimensions and the padding.
    segments: tuple[int, ...] = (0,)
    dims: tuple[Dims, ...] = ()
    padding: tuple[Padding, ...] = ()
    pad_value: int = 0
    #: The elements that a padded BD sends, if that is not what its dimensions and padding come to.
    padded_elements: int | None = None
    #: How often it goes through the pool; None for ever.
    rounds: int | None = None
    channel: int | None = None
    #: Once channels are allocated, flows take the place of routes, and a packet's header is stated.
    is_allocated: bool = False
    packet: tuple[int, int] | None = None
    #: The endpoints that get its objects in turn.
    turns: tuple[EndKey, ...] = ()
    #: The ObjectFifo that it comes from, which a sequence may name as well.
    fifo: str | None = None


class PoolRoute(NamedTuple):
    origin: Origin
    sources: tuple[str, ...]
    targets: tuple[str, ...]
    is_packet: bool


class StatedPools(NamedTuple):
    pools: Mapping[str, Pool]
    endpoints: Mapping[str, Endpoint]
    routes: tuple[PoolRoute, ...]

    def driven_by_host(self, name: str) -> Endpoint | None:
        """The end without a pool that a sequence means by this name."""
        ends = [end for end in self.endpoints.values() if not end.pool]
        by_fifo = (end for end in ends if end.bundle != "Core" and name in (end.fifo, f"{end.fifo}_shim_alloc"))
        return next((end for end in ends if end.key[0] == name), None) or next(by_fifo, None)

    def object_type(self, name: str) -> ValueType:
        """Of what a core acquires through this endpoint: an object, or the run of its segments."""
        end = self.endpoints[name]
        if self._misfit(end):
            return ValueType("other")
        pool = self.pools[end.pool or ""]
        elements = sum(len(pool.segments[each].elements) for each in end.segments)
        return pool.type if elements == pool.elements else pool.type._replace(shape=(elements,))

    def faults(self) -> Iterator[tuple[Origin, str]]:
        """What mlir-aie's verifiers refuse. With any of these, the pools cannot be lowered."""
        for name, pool in self.pools.items():
            bounds = [each.elements for each in pool.segments]
            if [0, *(each.stop for each in bounds)] != [*(each.start for each in bounds), pool.elements] or not all(
                bounds
            ):
                yield pool.origin, f"the segments of {name} must cover its {pool.elements} elements, in order"
            if pool.buffers is not None and len(pool.buffers) != pool.depth:
                yield pool.origin, f"{name} has a depth of {pool.depth}, and names {len(pool.buffers)} buffers"
        for name, end in self.endpoints.items():
            if end.pool and (why := self._misfit(end)):
                yield end.origin, f"{name} {why}"
        for route in self.routes:
            for names, sends in ((route.sources, True), (route.targets, False)):
                for name in names or ["nothing"]:
                    if name not in self.endpoints or not self.endpoints[name].bundle:
                        yield route.origin, f"this route names {name}, which is no endpoint with a port"
                    elif self.endpoints[name].drains != sends:
                        message = f"{name} {'receives' if sends else 'sends'}, and is on the wrong side of this route"
                        yield route.origin, message
            if len(route.sources) > 1 and not route.is_packet:
                yield route.origin, "a route with several sources must be packet-switched"
        routes = Counter(name for route in self.routes for name in (*route.sources, *route.targets))
        for name, end in self.endpoints.items():
            if end.bundle and not end.is_allocated and routes[name] != (needed := len({*end.turns}) or 1):
                yield end.origin, f"{name} is in {routes[name]} routes, and must be in {needed}"

    def _misfit(self, end: Endpoint) -> str | None:
        if (pool := self.pools.get(end.pool or "")) is None:
            return f"names {end.pool}, which is no pool"
        if not end.segments or not all(0 <= each < len(pool.segments) for each in end.segments):
            return f"must list which of the {len(pool.segments)} segments of {end.pool} it takes"
        if any(one >= other or (not end.bundle and one + 1 < other) for one, other in pairwise(end.segments)):
            return "must list its segments in order, and for a core with no gap"
        if any(len(each) not in (0, len(end.segments)) for each in (end.dims, end.padding)):
            return f"must have dimensions and padding for each of its {len(end.segments)} segments, or for none"
        if any(end.padding) and not end.drains:
            return "fills its pool, and so cannot pad"
        return None if end.rounds is None or 1 <= end.rounds <= 256 else "must have an iterCount from 1 to 256"

    def unserved(self) -> Iterator[tuple[Origin, str, bool]]:
        """Segments that have not just one filler and one drainer, and whether others may use their locks."""
        served = Counter((end.pool, each, end.drains) for end in self.endpoints.values() for each in end.segments)
        for name, pool in self.pools.items():
            for index, segment in enumerate(pool.segments):
                for drains, verb in enumerate(("fill", "drain")):
                    count = served[name, index, bool(drains)]
                    if count > 1 or not (count or (pool.initial and not drains)):
                        message = f"one endpoint must {verb} segment {index} of {name}, and {count} do"
                        yield pool.origin, message, bool(segment.locks and pool.buffers and not count)
