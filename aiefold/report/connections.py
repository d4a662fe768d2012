"""Reads a device's tiles and what connects them, as the design states it and however faulty it is."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from math import prod

from mlir import ir

from aiefold.access import Dims, Pattern, TileKind
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.chains import channels_of
from aiefold.dialect_ext.to_model.configuration import read_allocations
from aiefold.dialect_ext.to_model.evaluator import Evaluator
from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.device import DeviceView, children, enum_case
from aiefold.dialect_ext.views.dma_bd import STATIC_KINDS
from aiefold.dialect_ext.views.values import buffer_of, integer, symbol_name
from aiefold.errors import Diagnostic
from aiefold.model.bd import Bd
from aiefold.model.sequence import AnyChannel, Channel, Unallocated
from aiefold.report.explanation import AccessOrder, ChannelUse, Connection, ConnectionEnd, NamedBuffer, TileUse
from aiefold.report.traffic import Named

_NOT_READ = ("aie.route", "aie.objectfifo.pool", "aiex.broadcast_packet", "aiex.multicast", "aie.wire")
#: A tile's index, whether the channel sends, and its number.
_DmaPort = tuple[int, bool, int | None]


def named_buffer(name: str, type_: ir.Type) -> NamedBuffer | None:
    layout = buffer_of(type_)
    return layout and NamedBuffer(name, layout.element_bits, tuple(type_.shape) if layout.elements else ())


class Overview:
    def __init__(self, design: Design, device: DeviceView) -> None:
        self._design, self._device = design, device
        self.tiles: list[TileUse] = []
        self.names: dict[AnyChannel, Named] = {}
        self.warnings: list[Diagnostic] = []
        self._indices: dict[Hashable, int] = {}
        self._dmas: dict[_DmaPort, list[Bd]] = {}
        self._allocations: dict[_DmaPort, str] = {}
        self._orders: dict[tuple[int, tuple[int, ...], Dims], AccessOrder] = {}
        #: Each connection, with the channels, links and mem tile buffers through which its data passes.
        self._connections: list[tuple[Connection, set[Hashable]]] = []
        ops = defaultdict(list)
        for op in device.children:
            ops[op.name].append(op)
        self._read_allocations(ops["aie.shim_dma_allocation"])
        self._read_dmas(op for name in STATIC_KINDS for op in ops[name])
        for op in ops[fifo_view.NAME]:
            self._read_fifo(op)
        self._read_flows(ops["aie.flow"])
        for op in ops["aie.packet_flow"]:
            self._read_packet_flow(op)
        for op in ops["aie.cascade_flow"]:
            ends = [ConnectionEnd(self._tile(value)) for value in op.operands]
            self._add(op, "cascade", "cascade", ends[:1], ends[1:], set())
        for op in (op for op in ops["aie.core"] if len(op.operands)):
            self._tile(op.operands[0])
        for op in [op for name in _NOT_READ for op in ops[name]][:1]:
            message = f"the connections that {op.name} makes are not listed"
            self.warnings.append(Diagnostic(message, design.locate(op.location), "warning"))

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

    def _tile(self, value: ir.Value) -> int:
        tile = self._device.tile(value)
        kind, column, row = tile or (TileKind.CORE, None, None)
        key: Hashable = value if column is None or row is None else (column, row)
        if key not in self._indices:
            self._indices[key] = len(self.tiles)
            called = f"%{value.location.name_str}" if value.location.is_a_name() else f"tile {len(self.tiles)}"
            self.tiles.append(TileUse(str(key) if isinstance(key, tuple) else called, kind.name.lower(), column, row))
        return self._indices[key]

    def _add(
        self,
        op: ir.Operation,
        name: str,
        kind: str,
        sources: list[ConnectionEnd],
        targets: list[ConnectionEnd],
        keys: set[Hashable],
    ) -> None:
        connection = Connection(name, kind, tuple(sources), tuple(targets), (), self._design.locate(op.location))
        self._connections.append((connection, keys))

    def _add_order(self, buffer: NamedBuffer, dims: Dims, location: ir.Location) -> None:
        pattern = Pattern(dims).normalized()
        if not pattern.is_contiguous:
            key = (buffer.element_bits, buffer.shape, pattern.dims)
            order = self._orders.get(key) or AccessOrder(buffer, pattern, (), 0, self._design.locate(location))
            users = tuple(dict.fromkeys((*order.users, buffer.name)))
            self._orders[key] = replace(order, users=users, count=len(users))

    def _read_allocations(self, ops: list[ir.Operation]) -> None:
        placed = read_allocations(self._device)
        for op in ops:
            name, attributes = f"@{symbol_name(op.attributes.get('sym_name'))}", op.attributes
            sends, number = bool(integer(attributes.get("channel_dir"))), integer(attributes.get("channel_index"))
            self.names[placed.get(name) or Unallocated(name)] = Named(name, "read" if sends else "write")
            if len(op.operands):
                self._allocations[self._tile(op.operands[0]), sends, number] = name

    def _read_dmas(self, holders: Iterable[ir.Operation]) -> None:
        evaluator = Evaluator(self._design, self._device)
        for holder in holders:
            tile = self._device.tile_of(holder)
            for start, chain in channels_of(evaluator, holder, tile) if tile else ():
                sends, number = (integer(start.attributes.get(key)) for key in ("channel_dir", "channel_index"))
                links = [link for link in chain.links if isinstance(link, Bd)]
                self._dmas[self._tile(holder.operands[0]), bool(sends), number] = links

    def _read_fifo(self, op: ir.Operation) -> None:
        symbol, attributes, ends = symbol_name(op.attributes.get("sym_name")) or "", op.attributes, []
        name = f"@{symbol}"
        lists = fifo_view.dimension_lists(op) or [()] * len(op.operands)
        for index, (value, dims) in enumerate(zip(op.operands, lists, strict=True)):
            held = attributes.get("consumerElemType" if index and "consumerElemType" in attributes else "elemType")
            type_ = held.value if isinstance(held, ir.TypeAttr) else None
            is_fifo = isinstance(type_, ir.TupleType) and type_.num_types == 2
            buffer = named_buffer(name, type_.get_type(1)) if type_ and is_fifo else None
            size = -(-prod(buffer.shape) * buffer.element_bits // 8) if buffer and buffer.shape else None
            ends.append(ConnectionEnd(self._tile(value), None, size, dims))
            if buffer and dims:
                self._add_order(buffer, dims, op.location)
            if self.tiles[ends[-1].tile].kind == "shim":
                for alias in (name, f"{name}_shim_alloc"):
                    self.names.setdefault(Unallocated(alias), Named(name, "write" if index else "read"))
        self._add(op, name, "objectfifo", ends[:1], ends[1:], {name, *self._device.links.get(symbol, ())})

    def _read_flows(self, ops: list[ir.Operation]) -> None:
        """Flows from one port are one broadcast."""
        by_source: dict[ConnectionEnd, tuple[ir.Operation, list[ConnectionEnd], set[Hashable]]] = {}
        for op in (op for op in ops if len(op.operands) == 2):
            keys: set[Hashable] = set()
            source = self._end(op, 0, "source_", keys, sends=True)
            _, targets, all_keys = by_source.setdefault(source, (op, [], set()))
            targets.append(self._end(op, 1, "dest_", keys, sends=False))
            all_keys |= keys
        for source, (op, targets, keys) in by_source.items():
            name = min((key for key in keys if isinstance(key, str) and key.startswith("@")), default="flow")
            self._add(op, name, "flow", [source], targets, keys)

    def _read_packet_flow(self, op: ir.Operation) -> None:
        ports = [port for port in children(op) if len(port.operands)]
        # The route that aiecc adds for each shim's tokens carries no data.
        if any(enum_case("bundle", port.attributes.get("bundle")) == "TileControl" for port in ports[:1]):
            return
        keys: set[Hashable] = set()
        sources, targets = (
            [self._end(port, 0, "", keys, sends=name == "aie.packet_source") for port in ports if port.name == name]
            for name in ("aie.packet_source", "aie.packet_dest")
        )
        self._add(op, f"packet {integer(op.attributes.get('ID'))}", "packet flow", sources, targets, keys)

    def _end(self, op: ir.Operation, operand: int, prefix: str, keys: set[Hashable], *, sends: bool) -> ConnectionEnd:
        """Adds to `keys` what the data passes through there."""
        index, bundle = self._tile(op.operands[operand]), enum_case("bundle", op.attributes.get(f"{prefix}bundle"))
        tile, number = self.tiles[index], integer(op.attributes.get(f"{prefix}channel"))
        if bundle != "DMA":
            return ConnectionEnd(index, f"{bundle} {number}")
        port = f"{'MM2S' if sends else 'S2MM'} {number}"
        if tile.kind == "shim":
            keys.add(self._shim_name(index, sends, number) or f"{tile.name} {port}")
        links = self._dmas.get((index, sends, number))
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
