"""A device's tiles and what connects them, as the design states it and however faulty it is."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from aiefold.access import Dims, Pattern, TileKind
from aiefold.errors import Diagnostic, Position
from aiefold.model.bd import Bd, Origin
from aiefold.model.device import DeviceModel, Fifo, Flow, TilePort
from aiefold.model.pools import PoolRoute
from aiefold.model.sequence import AnyChannel, Channel, Unallocated
from aiefold.report.explanation import AccessOrder, ChannelUse, Connection, ConnectionEnd, NamedBuffer, TileUse
from aiefold.report.traffic import Named


class Overview:
    def __init__(self, device: DeviceModel, locate: Callable[[Origin], Position]) -> None:
        self._device, self._locate = device, locate
        self.tiles: list[TileUse] = []
        self.names: dict[AnyChannel, Named] = {}
        self._indices: dict[Hashable, int] = {}
        self._orders: dict[tuple[int, tuple[int, ...], Dims], AccessOrder] = {}
        #: Each connection, with the channels, links and mem tile buffers through which its data passes.
        self._connections: list[tuple[Connection, set[Hashable]]] = []
        allocations = device.allocations.values()
        for each in allocations:
            self.names[each.channel or Unallocated(each.name)] = Named(each.name, "read" if each.sends else "write")
        self._allocations = {
            (self._tile(tile), sends, n): name for name, tile, _, sends, n, _ in allocations if tile is not None
        }
        self._dmas = {(self._tile(port.tile), port.sends, port.number): task.chain for task, port, *_ in device.dmas}
        for fifo in device.fifos.values():
            self._add_fifo(fifo)
        for route in device.pools.routes:
            self._add_route(route)
        self._add_flows([flow for flow in device.flows if flow.packet is None])
        for flow in device.flows:
            # The route that aiecc adds for each shim's tokens carries no data.
            if flow.packet and not any(port.bundle == "TileControl" for port in flow.sources[:1]):
                keys: set[Hashable] = set()
                sources, targets = ([self._end(port, keys) for port in ports] for ports in (flow.sources, flow.targets))
                self._add(flow.origin, f"packet {flow.packet[0]}", "packet flow", sources, targets, keys)
        for origin, source, target in device.cascades:
            if isinstance(target, int):
                ends = [ConnectionEnd(self._tile(tile)) for tile in (source, target)]
                self._add(origin, "cascade", "cascade", ends[:1], ends[1:], set())
        for core in device.cores:
            self._tile(core.tile)
        self.warnings = [
            Diagnostic(f"the connections that {each.name} makes are not listed", locate(each.origin), "warning")
            for each in device.unread
            if each.connects_tiles
        ][:1]

    @property
    def orders(self) -> list[AccessOrder]:
        return list(self._orders.values())

    def connections(self, channels: Iterable[ChannelUse]) -> list[Connection]:
        """Each with the buffers of the channels that it is joined to."""
        joined: dict[Hashable, list[int]] = defaultdict(list)
        for index, (_, keys) in enumerate(self._connections):
            for key in keys:
                joined[key].append(index)
        carried: dict[int, dict[str, None]] = defaultdict(dict)
        for use in channels:
            pending: list[Hashable] = [use.name]
            seen = set(pending)
            while pending:
                for index in joined[pending.pop()]:
                    carried[index].update(dict.fromkeys(use.buffers))
                    pending += self._connections[index][1] - seen
                    seen |= self._connections[index][1]
        return [replace(each, buffers=tuple(carried[index])) for index, (each, _) in enumerate(self._connections)]

    def _tile(self, index: int) -> int:
        """Its index among the tiles that are in use."""
        _, kind, column, row, _, label, _ = self._device.tiles[index]
        key: Hashable = index if column is None or row is None else (column, row)
        if key not in self._indices:
            self._indices[key] = len(self.tiles)
            name = str(key) if isinstance(key, tuple) else label or f"tile {len(self.tiles)}"
            self.tiles.append(TileUse(name, (kind or TileKind.CORE).name.lower(), column, row))
        return self._indices[key]

    def _add(
        self,
        origin: Origin,
        name: str,
        kind: str,
        sources: list[ConnectionEnd],
        targets: list[ConnectionEnd],
        keys: set[Hashable],
    ) -> None:
        connection = Connection(name, kind, tuple(sources), tuple(targets), (), self._locate(origin))
        self._connections.append((connection, keys))

    def _add_order(self, buffer: NamedBuffer, dims: Dims, origin: Origin) -> None:
        pattern = Pattern(dims).normalized()
        if not pattern.is_contiguous:
            key = (buffer.element_bits, buffer.shape, pattern.dims)
            order = self._orders.get(key) or AccessOrder(buffer, pattern, (), 0, self._locate(origin))
            users = tuple(dict.fromkeys((*order.users, buffer.name)))
            self._orders[key] = replace(order, users=users, count=len(users))

    def _add_fifo(self, fifo: Fifo) -> None:
        name, ends = fifo.name, []
        for at, end in enumerate(fifo.ends):
            size = -(-end.elements * end.element_bits // 8) if end.shape else None
            ends.append(ConnectionEnd(self._tile(end.tile), None, size, end.dims))
            if end.element_bits and end.dims:
                self._add_order(NamedBuffer(name, end.element_bits, end.shape), end.dims, fifo.origin)
            if self.tiles[ends[-1].tile].kind == "shim":
                for alias in (name, f"{name}_shim_alloc"):
                    self.names.setdefault(Unallocated(alias), Named(name, "write" if at else "read"))
        links = ((link.inputs, link.outputs) for link in self._device.links_of(fifo))
        self._add(fifo.origin, name, "objectfifo", ends[:1], ends[1:], {name, *links})

    def _add_route(self, route: PoolRoute) -> None:
        stated, keys = self._device.pools, set[Hashable]()

        def ends(names: Iterable[str]) -> Iterator[ConnectionEnd]:
            for end in filter(None, map(stated.endpoints.get, names)):
                keys.add(end.pool or end.key[0])
                if not end.pool:
                    self.names[Unallocated(end.key[0])] = Named(end.key[0], "read" if end.drains else "write")
                size = stated.object_type(end.key[0]).size_bytes if end.pool else None
                yield ConnectionEnd(self._tile(end.tile), None, size, end.dims[0] if len({*end.dims}) == 1 else ())

        self._add(route.origin, ", ".join(route.sources), "flow", [*ends(route.sources)], [*ends(route.targets)], keys)

    def _add_flows(self, flows: list[Flow]) -> None:
        """Flows from one port are one broadcast."""
        by_source: dict[ConnectionEnd, tuple[Origin, list[ConnectionEnd], set[Hashable]]] = {}
        for origin, [source], [target], _, _ in flows:
            keys: set[Hashable] = set()
            _, targets, all_keys = by_source.setdefault(self._end(source, keys), (origin, [], set()))
            targets.append(self._end(target, keys))
            all_keys |= keys
        for start, (origin, targets, keys) in by_source.items():
            name = min((key for key in keys if isinstance(key, str) and key.startswith("@")), default="flow")
            self._add(origin, name, "flow", [start], targets, keys)

    def _end(self, end: TilePort, keys: set[Hashable]) -> ConnectionEnd:
        """Adds to `keys` what the data passes through there."""
        index, bundle, number, sends = self._tile(end.tile), end.bundle, end.number, end.sends
        tile = self.tiles[index]
        if bundle != "DMA":
            return ConnectionEnd(index, f"{bundle} {number}")
        port = f"{'MM2S' if sends else 'S2MM'} {number}"
        if tile.kind == "shim":
            keys.add(self._shim_name(index, sends, number) or f"{tile.name} {port}")
        links = [each for each in self._dmas.get((index, sends, number), ()) if isinstance(each, Bd)]
        if not links:
            return ConnectionEnd(index, port)
        if tile.kind == "mem":
            keys.update((link.memory, link.base_bits) for link in links)
        shape = links[0].shape
        if shape.dims and not shape.padding:
            buffer = NamedBuffer(f"{tile.name} {port}", shape.element_bits, (shape.length,))
            self._add_order(buffer, shape.dims, links[0].origin)
        return ConnectionEnd(index, port, -(-shape.length * shape.element_bits // 8), shape.dims)

    def _shim_name(self, index: int, sends: bool, number: int | None) -> str | None:
        column, names = self.tiles[index].column, self.names
        named = None if column is None or number is None else names.get(Channel(column, 0, sends, number))
        return named.name if named else self._allocations.get((index, sends, number))
