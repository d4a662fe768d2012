"""Splits ObjectFifos and links into pools and endpoints as mlir-aie does, and lowers those."""

from collections import defaultdict
from collections.abc import Sequence

from aiefold.access import TileKind
from aiefold.model.bd import Origin
from aiefold.model.core_code import ValueType
from aiefold.model.device import Fifo
from aiefold.model.fifo_rules import FifoRules, Reasons
from aiefold.model.findings import Fault, Finding
from aiefold.model.links import LinkBuffers, build_links
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.lowering.pools import add_pool, add_ring, core_port, port_of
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
                builder.fault(Fault.UNDECIDED, link.origin, _unknown(min(link.unknown)))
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

    def _is_runnable(self, fifo: Fifo) -> bool:
        if fifo.unknown:
            self._builder.fault(Fault.UNDECIDED, fifo.origin, _unknown(min(fifo.unknown)))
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
            key = (
                name,
                next((at for at, end in ends if self._tiles[end.tile] == tile and port in (None, min(at, 1))), -1),
            )
        if key[1] < 0 or key in self._linked:
            why = f"this core has no such end of {name}, or that end is in a link"
        elif not stated and self.fifos[name].stream_ports[min(key[1], 1)] is not None:
            why = f"this end of {name} is a stream port, and has no objects"
        else:
            self._uses[key] = max(self._uses.get(key, (-1, None)), (acquired, origin), key=lambda use: use[0])
            return key
        is_unread = name not in self.fifos and name in self._device.fifos
        self._builder.fault(Fault.UNDECIDED if is_unread else Fault.MALFORMED, origin, why)
        return why

    def object_type(self, key: EndKey) -> ValueType:
        """Of what a core acquires at this end."""
        return self.fifos[key[0]].ends[key[1]].type if key[0] in self.fifos else self._device.pools.object_type(key[0])

    def lower(self) -> None:
        """Comes after every core's ends are looked up, since their acquires settle the depths."""
        self._check_rules()
        self._check_pins()
        add_stated_pools(self._builder)
        for link in self._links:
            self._lower_link(link)
        for fifo in self.fifos.values():
            if self._shares_memory(fifo):
                built = add_pool(self._builder, self._pool(fifo, 0, fifo.ends[0].depth, 1), is_shared=True)
                self._machine.fifo_ports |= {(fifo.name, at): core_port(built, drains=bool(at)) for at in (0, 1)}
                continue
            ports = [self._port(fifo, at) for at in range(len(fifo.ends))]
            packet = (self._turns[fifo.name], PACKET_ID_MASK) if fifo.name in self._turns else None
            self._machine.routes += [Route(ports[0], target, packet) for target in ports[1:]]
            for at, port in enumerate(ports):
                if port.bundle == "DMA" and port.tile[1] and (fifo.name, at) not in self._linked:
                    self._lower_end(fifo, at)

    def _check_rules(self) -> None:
        def refuse(reasons: Reasons, when: str = "") -> None:
            for origin, message in reasons:
                self._builder.fault(Fault.MALFORMED, origin, when + message)

        rules, with_pools = self._rules, self._device.has_pools_lowering
        refuse(rules.refused_by_all())
        if with_pools:
            refuse(rules.refused_with_pools(), "from mlir-aie 1.4.3 on, ")
            if len(self._links) == len(self._device.links):
                refuse(rules.unserved(), "from mlir-aie 1.4.3 on, ")
        elif with_pools is not None:
            refuse(rules.refused_before_pools(), "up to mlir-aie 1.4, ")
        elif any(rules.refused_before_pools()):
            self._device = self._builder.device = self._device._replace(has_pools_lowering=True)
            self._rules = rules._replace(device=self._device)
            self._check_rules()
        else:
            for origin, change in rules.changed_by_pools():
                self._builder.fault(Fault.UNDECIDED, origin, f"this text suits releases that differ: {change}")

    def _check_pins(self) -> None:
        users: dict[Port, list[Fifo]] = defaultdict(list)
        for fifo in (each for each in self.fifos.values() if not self._can_share(each)):
            for at, end in enumerate(fifo.ends):
                if end.channel is not None and (fifo.name, at) not in self._turn_takers:
                    users[Port(self._tiles[end.tile], "DMA", end.channel, not at)].append(fifo)
        flows = (port for flow in self._device.flows if not flow.packet for port in (*flow.sources, *flow.targets))
        taken = set(map(self._builder.placement.port, flows))
        for port, (*others, fifo) in users.items():
            most = self._device.target.resources[self._builder.kind_of(port.tile)].channels[port.sends]
            pin = f"{fifo.name} is pinned to {('S2MM', 'MM2S')[port.sends]} channel {port.number}"
            if port.number not in range(most):
                self._builder.fault(Fault.FIELD_RANGE, fifo.origin, f"{pin}, and its tile has {most}")
            elif others and self._device.may_be_newest and all(each.is_packet for each in (*others, fifo)):
                message = f"{pin} with {others[0].name}, and aiefold does not follow ObjectFifos that share a channel"
                self._builder.fault(Fault.UNDECIDED, fifo.origin, message)
            elif others or port in taken:
                message = f"{pin}, which {others[0].name if others else 'a flow'} has already"
                self._builder.fault(Fault.MALFORMED, fifo.origin, message)

    @property
    def _turn_takers(self) -> set[EndKey]:
        return {end for link in self._links if link.takes_turns for end in link.ends}

    def _obstacle_to_sharing(self, fifo: Fifo) -> str | None:
        """Whatever the places of its cores."""
        if len(fifo.ends) > 2 or any(self._device.tiles[end.tile].kind is not TileKind.CORE for end in fifo.ends):
            return "it does not go from one core to one other"
        if fifo.needs_dma or any(end.dims for end in fifo.ends):
            return "its dimensions, repeats, consumer type or stream port need a DMA"
        return None if self._linked.isdisjoint({(fifo.name, 0), (fifo.name, 1)}) else "it is in a link"

    def _can_share(self, fifo: Fifo) -> bool:
        if self._obstacle_to_sharing(fifo):
            return False
        first, second = (self._tiles[end.tile] for end in fifo.ends)
        return abs(first[0] - second[0]) + abs(first[1] - second[1]) <= self._device.target.shares_memory

    def _shares_memory(self, fifo: Fifo) -> bool:
        if not (can_share := self._can_share(fifo)) and fifo.needs_shared_memory:
            why = self._obstacle_to_sharing(fifo)
            if why or not any(None in self._device.tiles[end.tile][2:4] for end in fifo.ends):
                message = f"{fifo.name} asks for shared memory, but {why or 'its cores reach no memory in common'}"
                self._builder.fault(Fault.MALFORMED, fifo.origin, message)
            else:
                message = (
                    f"{fifo.name} asks for shared memory, and aiefold does not know whether its cores become neighbours"
                )
                self._builder.fault(Fault.UNDECIDED, fifo.origin, message)
        return can_share

    def _port(self, fifo: Fifo, at: int) -> Port:
        end = self._endpoint(fifo, at)
        port = port_of(self._builder, end._replace(key=self._shared_ends.get(end.key, end.key)))
        known = self._machine.names.get(port) if end.key in self._shared_ends else None
        self._machine.names[port] = f"{known} or {fifo.name}" if known else fifo.name
        return port

    def _pool(self, fifo: Fifo, at: int, depth: int, repeat: int) -> Pool:
        end, initial = fifo.ends[at], () if at else fifo.initial
        whole = (Segment(range(end.elements), fifo.name, fifo.name),)
        return Pool(
            fifo.origin,
            (fifo.name, at),
            end.tile,
            end.type,
            end.elements,
            depth,
            whole,
            repeat,
            initial,
            fifo.has_locks,
        )

    def _endpoint(self, fifo: Fifo, at: int, segments: Sequence[int] = (0,)) -> Endpoint:
        end, with_pools = fifo.ends[at], self._device.has_pools_lowering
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
            # The sender makes its repeats within a round, and the receiver needs a round for each.
            rounds=rounds and rounds * (fifo.repeat if at else 1),
        )

    def _lower_end(self, fifo: Fifo, at: int) -> None:
        with_pools = bool(self._device.has_pools_lowering)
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
                add_ring(
                    self._builder, built, self._endpoint(fifo, at, range(parts) if len(side) == 1 else [index]), name
                )
        sizes = {fifo.ends[at].elements for fifo, at in (*link.inputs, *link.outputs)}
        is_on_core = self._builder.placement.kind(pool.tile) is TileKind.CORE
        if parts == 1 and len(sizes) > 1 and is_on_core and not self._device.has_pools_lowering:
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
            self._machine.remarks.append(
                Finding(Fault.ARRIVAL_ORDER, message, self._machine.locate(link.origin), "remark")
            )
            return first._replace(origin=link.origin)
        self._turns |= {name: turn for turn, (name, _) in enumerate(end.key for end in ends)}
        return first._replace(origin=link.origin, turns=tuple(end.key for end in ends))


def _served_by(side: Sequence[str], segment: int, segments: int) -> str:
    return side[segment] if len(side) == segments else " or ".join(side)


def _unknown(attribute: str) -> str:
    return f"aiefold does not know what the attribute '{attribute}' does"
