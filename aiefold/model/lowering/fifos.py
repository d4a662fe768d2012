"""Splits ObjectFifos and links into pools and endpoints as mlir-aie does, and lowers those."""

from collections.abc import Sequence

from aiefold.access import TileKind
from aiefold.model.bd import Origin
from aiefold.model.core_code import ValueType
from aiefold.model.device import Fifo, why_unknown
from aiefold.model.fifo_rules import FifoRules
from aiefold.model.findings import Fault
from aiefold.model.links import LinkBuffers, build_links
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.lowering.fifo_findings import check_pins, refuse_shared_memory, settle_release
from aiefold.model.lowering.pools import BuiltPool, add_pool, add_ring, core_port, port_of
from aiefold.model.lowering.stated_pools import add_stated_pools
from aiefold.model.lowering.window_links import add_window_link
from aiefold.model.machine import Place, Port, Route
from aiefold.model.pools import EndKey, Endpoint, Pool, Segment
from aiefold.model.switches import PACKET_ID_MASK


class FifoLowering:
    def __init__(self, builder: MachineBuilder) -> None:
        self._builder = builder
        self._device = device = builder.device
        self._machine = builder.machine
        self._tiles = builder.placement.tiles
        self.fifos = {name: fifo for name, fifo in device.fifos.items() if self._is_runnable(fifo)}
        self._links: list[LinkBuffers] = []
        # A fifo that cannot be run has its own finding.
        built = build_links(device, self._tiles) if len(self.fifos) == len(device.fifos) else ()
        for link, buffers in zip(device.links, built, strict=False):
            if link.unknown:
                builder.fault(Fault.UNDECIDED, link.origin, why_unknown(link.unknown))
            elif isinstance(buffers, str):
                builder.fault(Fault.MALFORMED, link.origin, f"this link cannot be built: {buffers}")
            else:
                self._links.append(buffers)
        self._linked = {end for link in self._links for end in link.ends}
        self._uses: dict[EndKey, tuple[int, Origin]] = {}
        self._rules = FifoRules(device, self._links, self._uses)
        #: For an end of a time link, the end whose channel it shares; and for an output of one, its turn.
        self._shared_ends: dict[EndKey, EndKey] = {}
        self._turns: dict[str, int] = {}
        #: The fifos whose two ends share their objects, and the pool of each fifo's link.
        self._shared: set[str] = set()
        self._link_pools: dict[str, BuiltPool] = {}
        self._with_pools = False

    def _is_runnable(self, fifo: Fifo) -> bool:
        if fifo.unknown:
            self._builder.fault(Fault.UNDECIDED, fifo.origin, why_unknown(fifo.unknown))
        elif fifo.flaw:
            self._builder.fault(Fault.MALFORMED, fifo.origin, fifo.flaw[0])
        elif fifo.is_plio:
            self._builder.fault(Fault.UNDECIDED, fifo.origin, "a PLIO is outside what aiefold models")
        return fifo.is_runnable

    def core_end(self, origin: Origin, name: str, port: int | None, tile: Place, acquired: int) -> EndKey | str:
        """The end that an acquire or a release on this tile's core works on, or why it has none."""
        stated = self._device.pools.endpoints.get(name)
        if stated and not stated.bundle and port is None and self._tiles[stated.tile] == tile:
            key = stated.key
        else:
            ends = enumerate(self.fifos[name].ends if name in self.fifos else ())
            own = (at for at, end in ends if self._tiles[end.tile] == tile and port in (None, min(at, 1)))
            key = name, next(own, -1)
        if not stated and name not in self._device.fifos:
            why = f"the design declares no ObjectFifo {name}"
        elif key[1] < 0:
            why = f"this core's tile is no {('producer', 'consumer', 'end')[2 if port is None else port]} of {name}"
        elif key in self._linked:
            why = f"this end of {name} is in a link, so a core cannot use it"
        elif not stated and self.fifos[name].stream_ports[min(key[1], 1)] is not None:
            why = f"this end of {name} is a stream port, and has no objects"
        else:
            self._uses[key] = max(self._uses.get(key, (-1, None)), (acquired, origin), key=lambda use: use[0])
            return key
        is_unread = name not in self.fifos and name in self._device.fifos
        self._builder.fault(Fault.UNDECIDED if is_unread else Fault.MALFORMED, origin, why)
        return why

    def further_segments(self, key: EndKey) -> list[EndKey]:
        """A core that takes several segments of a pool takes the locks of each, as if each were an end."""
        stated = self._device.pools.endpoints.get(key[0])
        return [(key[0], -index) for index in stated.segments[1:]] if stated else []

    def object_type(self, key: EndKey) -> ValueType:
        """Of what a core acquires at this end."""
        return self.fifos[key[0]].ends[key[1]].type if key[0] in self.fifos else self._device.pools.object_type(key[0])

    def lower(self) -> None:
        """Comes after every core's ends are looked up, since their acquires settle the depths."""
        self._with_pools = settle_release(self._builder, self._rules)
        self._shared = {name for name, fifo in self.fifos.items() if self._shares_memory(fifo)}
        add_stated_pools(self._builder)
        for link in self._links:
            self._lower_link(link)
        for fifo in self.fifos.values():
            if fifo.name in self._shared:
                built = self._link_pools.get(fifo.name) or add_pool(
                    self._builder, self._pool(fifo, 0, fifo.ends[0].depth, 1), is_shared=True
                )
                self._machine.fifo_ports |= {(fifo.name, at): core_port(built, drains=bool(at)) for at in (0, 1)}
                continue
            if fifo.needs_shared_memory:
                refuse_shared_memory(self._builder, fifo, self._obstacle_to_sharing(fifo))
            ports = [self._port(fifo, at) for at in range(len(fifo.ends))]
            packet = (self._turns[fifo.name], PACKET_ID_MASK) if fifo.name in self._turns else None
            self._machine.routes += [Route(ports[0], target, packet) for target in ports[1:]]
            for at, port in enumerate(ports):
                if port.bundle == "DMA" and port.tile[1] and (fifo.name, at) not in self._linked:
                    self._lower_end(fifo, at)
        ends = (
            (fifo, at) for name, fifo in self.fifos.items() if name not in self._shared for at in range(len(fifo.ends))
        )
        check_pins(self._builder, (end for end in ends if (end[0].name, end[1]) not in self._shared_ends))

    def _obstacle_to_sharing(self, fifo: Fifo) -> str | None:
        """Whatever the places of its cores."""
        if len(fifo.ends) > 2 or any(self._device.tiles[end.tile].kind is not TileKind.CORE for end in fifo.ends):
            return "it does not go from one core to one other"
        if fifo.needs_dma or any(end.dims for end in fifo.ends):
            return "its dimensions, repeats, consumer type or stream port need a DMA"
        is_linked = not self._linked.isdisjoint({(fifo.name, 0), (fifo.name, 1)})
        return "it is in a link" if is_linked and fifo.name not in self._device.delegates else None

    def _shares_memory(self, fifo: Fifo) -> bool:
        if self._obstacle_to_sharing(fifo):
            return False
        first, second = (self._tiles[end.tile] for end in fifo.ends)
        return abs(first[0] - second[0]) + abs(first[1] - second[1]) <= self._device.target.shares_memory

    def _port(self, fifo: Fifo, at: int) -> Port:
        end = self._endpoint(fifo, at)
        port = port_of(self._builder, end._replace(key=self._shared_ends.get(end.key, end.key)))
        known = self._machine.names.get(port) if end.key in self._shared_ends else None
        self._machine.names[port] = f"{known} or {fifo.name}" if known else fifo.name
        return port

    def _pool(self, fifo: Fifo, at: int, depth: int, repeat: int) -> Pool:
        end, initial = fifo.ends[at], () if at else fifo.initial
        whole = (Segment(range(end.elements), fifo.name, fifo.name),)
        pool = Pool(fifo.origin, (fifo.name, at), end.tile, end.type, end.elements, depth, whole, repeat, initial)
        return pool._replace(has_locks=fifo.has_locks)

    def _endpoint(self, fifo: Fifo, at: int, segments: Sequence[int] = (0,)) -> Endpoint:
        end, with_pools = fifo.ends[at], self._with_pools
        if (stream_port := fifo.stream_ports[min(at, 1)]) is not None:
            return Endpoint(fifo.origin, (fifo.name, at), end.tile, "Core", not at, channel=stream_port)
        rounds = fifo.iter_count if with_pools or self._builder.placement.kind(end.tile) is TileKind.MEM else None
        return Endpoint(
            fifo.origin,
            (fifo.name, at),
            end.tile,
            "DMA",
            drains=not at,
            segments=tuple(segments),
            dims=(end.dims,) * len(segments),
            padding=() if at else (fifo.padding,) * len(segments),
            pad_value=fifo.pad_value,
            padded_elements=None if with_pools else end.elements,
            # The sender makes its repeats within a round, and from 1.4.3 on the receiver has a round for each.
            rounds=rounds and rounds * (fifo.repeat if at and with_pools else 1),
        )

    def _lower_end(self, fifo: Fifo, at: int) -> None:
        with_pools = self._with_pools
        pool = self._pool(fifo, at, self._rules.depth(fifo, at, with_pools=with_pools), 1 if at else fifo.repeat)
        is_refilled = with_pools and pool.key in self._uses
        built = add_pool(
            self._builder, pool, is_constant=bool(pool.initial) and (fifo.iter_count or 0) > 1 and not is_refilled
        )
        self._machine.fifo_ports[pool.key] = core_port(built, drains=bool(at))
        add_ring(self._builder, built, self._endpoint(fifo, at))

    def _lower_link(self, link: LinkBuffers) -> None:
        (owner, owner_at), parts = link.owner, len(link.segments)
        fillers, drainers = ([fifo.name for fifo, _ in side] for side in (link.inputs, link.outputs))
        name = f"the link from {', '.join(fillers)} to {', '.join(drainers)}"
        segments = (
            Segment(elements, _served_by(fillers, at, parts), _served_by(drainers, at, parts))
            for at, elements in enumerate(link.segments)
        )
        pool = self._pool(owner, owner_at, owner.ends[owner_at].depth, max(fifo.repeat for fifo, _ in link.outputs))
        pool = pool._replace(segments=tuple(segments))
        if link.windows:
            add_window_link(
                self._builder, link, pool, [self._endpoint(*end) for end in (*link.inputs, *link.outputs)], name
            )
            return
        built = add_pool(self._builder, pool)
        for side in (link.inputs, link.outputs):
            if link.takes_turns and len(side) > 1:
                add_ring(self._builder, built, self._shared_endpoint(link, side), name)
                continue
            for index, (fifo, at) in enumerate(side):
                self._link_pools[fifo.name] = built
                if fifo.name not in self._shared:
                    end = self._endpoint(fifo, at, range(parts) if len(side) == 1 else [index])
                    add_ring(self._builder, built, end, name)
        sizes = {fifo.ends[at].elements for fifo, at in (*link.inputs, *link.outputs)}
        is_on_core = self._builder.placement.kind(pool.tile) is TileKind.CORE
        if self._shared.intersection(fillers + drainers) and (len(sizes) > 1 or len(fillers + drainers) > 2):
            message = "aiefold follows a link through shared memory only between two fifos of one size"
            self._builder.fault(Fault.UNDECIDED, link.origin, message)
        elif parts == 1 and len(sizes) > 1 and is_on_core and not self._with_pools:
            message = "what a link of two sizes moves on a core tile has changed between releases"
            self._builder.fault(Fault.UNDECIDED, link.origin, message)

    def _shared_endpoint(self, link: LinkBuffers, side: Sequence[tuple[Fifo, int]]) -> Endpoint:
        """The one channel of a time link's several inputs, or of its several outputs."""
        first, *_ = ends = [self._endpoint(*end) for end in side]
        self._shared_ends |= {end.key: first.key for end in ends}
        if any(
            end.dims != first.dims or any(end.padding) or end.rounds or fifo.repeat > 1 or fifo.initial
            for end, (fifo, _) in zip(ends, side, strict=True)
        ):
            message = (
                "aiefold does not know what turns do that have dimensions of their own, padding, repeats or a bound"
            )
            self._builder.fault(Fault.UNDECIDED, link.origin, message)
        if not first.drains:
            message = "this link merges its inputs as they arrive, so the order of its output depends on timing"
            self._builder.build_finding(Fault.ARRIVAL_ORDER, link.origin, message)
            return first._replace(origin=link.origin)
        self._turns |= {name: turn for turn, (name, _) in enumerate(end.key for end in ends)}
        return first._replace(origin=link.origin, turns=tuple(end.key for end in ends))


def _served_by(side: Sequence[str], segment: int, segments: int) -> str:
    return side[segment] if len(side) == segments else " or ".join(side)
