"""A device, with the look-ups that views of its ops share."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from mlir import ir

from aiefold.access import DEVICES, BdLimits, Device, TileKind
from aiefold.dialect_ext.syntax.kinds import KINDS
from aiefold.dialect_ext.syntax.releases import Releases, until
from aiefold.dialect_ext.syntax.stand_ins import DEVICE
from aiefold.dialect_ext.views.raw_access import raw_descriptor_ids
from aiefold.dialect_ext.views.values import buffer_of, defining_op, integer, symbol_name

_LOGICAL_KINDS = {"CoreTile": TileKind.CORE, "MemTile": TileKind.MEM, "ShimNOCTile": TileKind.SHIM}
#: The ops that may name a buffer or a lock, each with the attribute that does.
BY_SYMBOL = {"aie.get_buffer": "buffer", "aie.get_lock": "lock", "aie.use_lock": "lock", "aiex.set_lock": "lock"}
#: Each in its two spellings: a route between endpoints, and an end of one that has no pool.
ROUTES = ("aie.route", "aie.objectfifo.flow")
ROUTE_ENDS = ("aie.route_endpoint", "aie.objectfifo.dangling_endpoint")
_WITH_REGISTERS = frozenset(name for name, device in DEVICES.items() if device.has_registers)


class TileView(NamedTuple):
    kind: TileKind
    #: None until a logical tile is placed.
    column: int | None
    row: int | None

    def may_share_memory(self, other: "TileView") -> bool:
        pairs = ((self.column, other.column), (self.row, other.row))
        distance = sum(abs(mine - its) for mine, its in pairs if mine is not None and its is not None)
        return self.kind == other.kind and distance <= 1


def is_device(op: ir.Operation) -> bool:
    return op.name == "builtin.module" and DEVICE in op.attributes


def children(op: ir.Operation) -> list[ir.Operation]:
    # Iterating over a block would import the Python classes of each dialect in it, which takes long.
    found: list[ir.Operation] = []

    def visit(each: ir.Operation) -> ir.WalkResult:
        found.append(each)
        return ir.WalkResult.SKIP if len(found) > 1 else ir.WalkResult.ADVANCE

    op.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found[1:]


def enum_case(kind: str, attribute: ir.Attribute | None) -> str | None:
    return KINDS[kind].show(str(attribute))


class DeviceView:
    def __init__(self, op: ir.Operation, model: Device, releases: Releases) -> None:
        self.op = op
        self.model = model
        self.releases = releases
        # A design has thousands of transfers and few buffer types.
        self.buffer_of = cache(buffer_of)

    def afresh(self) -> "DeviceView":
        """A view that remembers nothing."""
        return DeviceView(self.op, self.model, self.releases)

    @cached_property
    def children(self) -> list[ir.Operation]:
        return children(self.op)

    @cached_property
    def declarations(self) -> list[ir.Operation]:
        """Its children, what its switches hold, and the buffers and locks that stand inside other ops."""
        holders = (op for op in self.children if op.name in ("aie.switchbox", "aie.shim_mux", "aie.shim_dma"))
        tiles = (op for op in self.children if op.name in ("aie.tile", "aie.logical_tile"))
        users = [use.owner.operation for tile in tiles for use in reversed(list(tile.result.uses))]
        nested = [op for op in users if op.name in ("aie.buffer", "aie.lock")]
        return list(dict.fromkeys([*self.children, *(op for holder in holders for op in children(holder)), *nested]))

    @cached_property
    def sequences(self) -> list[ir.Operation]:
        return [op for op in self.children if op.name == "aie.runtime_sequence" and len(op.regions)]

    @cached_property
    def traces(self) -> list[ir.Operation]:
        return [op for op in self.children if op.name == "aie.trace" and len(op.operands)]

    @property
    def name(self) -> str:
        attributes = {each.name: each.attr for each in self.op.attributes[DEVICE]}
        return symbol_name(attributes.get("sym_name")) or "main"

    @cached_property
    def all_symbols(self) -> dict[str, ir.Operation]:
        return {name: op for op in self.children if (name := symbol_name(op.attributes.get("sym_name")))}

    def declaration(self, op: ir.Operation | None) -> ir.Operation | None:
        """The buffer or lock that an op names by its symbol; for any other op, the op."""
        if op is None or (key := BY_SYMBOL.get(op.name)) is None or key not in op.attributes:
            return op
        declared = self.all_symbols.get(symbol_name(op.attributes[key]) or "")
        return declared if declared is not None and declared.name.endswith(key) else None

    def lock_of(self, user: ir.Operation) -> tuple[ir.Operation | None, list[ir.Value]]:
        """The lock that an op uses or sets, and its other operands."""
        operands = list(user.operands)
        if "lock" in user.attributes or not operands:
            return self.declaration(user) if "lock" in user.attributes else None, operands
        return self.declaration(defining_op(operands[0])), operands[1:]

    @cached_property
    def placed_tiles(self) -> dict[tuple[int | None, int | None], ir.Operation]:
        """A logical tile stands for its place only where no `aie.tile` does."""
        tiles = (op for name in ("aie.logical_tile", "aie.tile") for op in self.children if op.name == name)
        return {(integer(op.attributes.get("col")), integer(op.attributes.get("row"))): op for op in tiles}

    @property
    def unlowered_trace(self) -> ir.Operation | None:
        """An op of a sequence that aiecc has yet to turn into the writes that set up a trace."""
        ops = (op for sequence in self.sequences for op in children(sequence))
        return next((op for op in ops if op.name.startswith("aie.trace.")), None)

    def has_raw_access(self, bd_id: int | None) -> bool:
        """Whether a register-level op may push or change the descriptor of this id, on whichever tile."""
        return bd_id is not None and not self._raw_ids.isdisjoint((bd_id, None))

    @property
    def has_raw_descriptors(self) -> bool:
        return bool(self._raw_ids)

    @cached_property
    def _raw_ids(self) -> frozenset[int | None]:
        return raw_descriptor_ids(self.sequences, self.model)

    @cached_property
    def symbols(self) -> dict[str, ir.Operation]:
        """The ops that a transfer or a link can name."""
        named = ("aie.objectfifo", "aie.shim_dma_allocation", *ROUTE_ENDS)
        return {symbol_name(op.attributes.get("sym_name")) or "": op for op in self.children if op.name in named}

    @cached_property
    def fifo_attributes(self) -> frozenset[str]:
        """Those that any of its ObjectFifos has."""
        return frozenset(name for op in self.children if op.name == "aie.objectfifo" for name in op.attributes.keys())  # noqa: SIM118

    @cached_property
    def links(self) -> dict[str, list[ir.Operation]]:
        """The links that each ObjectFifo takes part in."""
        links: dict[str, list[ir.Operation]] = {}
        for op in self.children:
            if op.name == "aie.objectfifo.link":
                for side in (op.attributes.get("fifoIns"), op.attributes.get("fifoOuts")):
                    for fifo in side if isinstance(side, ir.ArrayAttr) else ():
                        links.setdefault(symbol_name(fifo) or "", []).append(op)
        return links

    @cached_property
    def packet_senders(self) -> frozenset[TileKind]:
        """The kinds of tile whose DMAs may feed a packet flow."""
        kinds: set[TileKind] = set()
        for op in self.children:
            if op.name in ROUTES and "packet" in op.attributes:
                return frozenset(TileKind)
            if op.name not in ("aie.packet_flow", "aie.switchbox", "aiex.broadcast_packet"):
                continue
            for port in (op, *children(op)):
                if port.name == "aie.packet_rules":
                    return frozenset(TileKind)
                if port.name != "aie.packet_dest" and enum_case("bundle", port.attributes.get("bundle")) == "DMA":
                    tile = self.tile_of(port)
                    kinds.update([tile.kind] if tile else TileKind)
        return frozenset(kinds)

    def tile(self, value: ir.Value) -> TileView | None:
        op = defining_op(value)
        if op is None:
            return None
        column, row = integer(op.attributes.get("col")), integer(op.attributes.get("row"))
        if op.name == "aie.tile" and row is not None:
            return TileView(self.model.kind_of_row(row), column, row)
        kind = _LOGICAL_KINDS.get(enum_case("tile_type", op.attributes.get("tile_type")) or "")
        return TileView(kind, column, row) if op.name == "aie.logical_tile" and kind else None

    def tile_of(self, op: ir.Operation) -> TileView | None:
        return self.tile(op.operands[0]) if len(op.operands) else None

    def runtime_fields(self, kind: TileKind, element_bits: int) -> BdLimits:
        """mlir-aie gives a memcpy or a task three dimensions on every tile; a fourth is the iteration."""
        return BdLimits(self.model.dmas[kind], element_bits, dimensions=3, open_ended=True)

    def static_fields(self, kind: TileKind, element_bits: int, releases: Releases | None = None) -> BdLimits:
        """For a static BD or an ObjectFifo, where mlir-aie's verifier is stricter than the hardware."""
        limits, releases = self.model.dmas[kind], releases or self.releases
        fields = BdLimits(limits, element_bits, limits.dimensions)
        if releases & until("1.4"):
            fields = fields._replace(size_elements=512, stride_elements=2**19 - 1)
        if "1.4.3" in releases:
            # This compares elements with the fields' range in words.
            size, stride = min(fields.size_elements, limits.wrap), min(fields.stride_elements, limits.step_words)
            fields = fields._replace(size_elements=size, stride_elements=stride)
        return fields


def devices_at(
    op: ir.Operation, releases: Releases, *, to_run: bool = False
) -> Iterator[tuple[DeviceView, ir.Operation]]:
    """Each device in or around an op whose registers we know, with the part of it that the op covers.

    To run one, it is enough to know its tiles.
    """
    for device, kind, part in _all_devices_at(op):
        if kind in (DEVICES if to_run else _WITH_REGISTERS):
            yield DeviceView(device, DEVICES[kind], releases), part


def unknown_devices_at(op: ir.Operation) -> Iterator[tuple[ir.Operation, str]]:
    """The devices that `devices_at` passes over, each with its kind."""
    return ((device, kind) for device, kind, _ in _all_devices_at(op) if kind not in _WITH_REGISTERS)


def _all_devices_at(op: ir.Operation) -> Iterator[tuple[ir.Operation, str, ir.Operation]]:
    around: ir.Operation | None = op
    while around is not None and not is_device(around):
        around = around.parent if around.attached else None
    if around is None:
        for child in children(op):
            if child.name == "builtin.module":
                yield from _all_devices_at(child)
        return
    attributes = around.attributes[DEVICE]
    is_stated = isinstance(attributes, ir.DictAttr) and "device" in attributes
    yield around, (enum_case("device", attributes["device"]) if is_stated else None) or "its kind", op
