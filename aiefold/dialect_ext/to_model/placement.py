"""Reads where a device's tiles are, or where aiecc will put them."""

from collections.abc import Iterator
from typing import NamedTuple

from mlir import ir

from aiefold.access import TileKind
from aiefold.dialect_ext.syntax.releases import preferred
from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.device import DeviceView, children, enum_case
from aiefold.dialect_ext.views.values import integer, symbol_name
from aiefold.model.placer import (
    DeclaredTile,
    FifoTiles,
    FlowEnd,
    Netlist,
    Place,
    UnplaceableError,
    place_tiles,
)

#: The releases whose placer is known, and whether cores alone draw shim and mem tiles to their column.
_FOLLOWS_CORES_ONLY = {"1.3": True, "1.4": True, "1.4.3": False}
_VIEWS = (
    *(f"memref.{name}" for name in ("view", "subview", "cast", "reinterpret_cast", "memory_space_cast", "reshape")),
    *(f"memref.{name}" for name in ("expand_shape", "collapse_shape", "assume_alignment", "extract_strided_metadata")),
)


class ShimEnd(NamedTuple):
    tile: Place
    #: MM2S, if so.
    sends: bool


class Placement(NamedTuple):
    #: By the result of each `aie.tile` and `aie.logical_tile`.
    tiles: dict[ir.Value, Place]
    #: By the name, without "@", of each ObjectFifo that has one. Of several, the first.
    shim_ends: dict[str, ShimEnd]


class UnknownPlacement(NamedTuple):
    why: str
    origin: ir.Location


class _UnreadableError(Exception):
    """Its arguments are those of an UnknownPlacement."""


def read_placement(device: DeviceView, release: str | None = None) -> Placement | UnknownPlacement:
    """With aiecc's default options. The release is by default 1.4, or else another that the design suits."""
    try:
        tiles = _tiles(device)
        places = _places(
            device, tiles, release or preferred(device.releases.intersection(_FOLLOWS_CORES_ONLY) or device.releases)
        )
    except _UnreadableError as error:
        return UnknownPlacement(*error.args)
    shim_ends: dict[str, ShimEnd] = {}
    for name, op in device.symbols.items():
        for at, value in enumerate(op.operands if op.name == fifo_view.NAME else ()):
            if value in tiles and tiles[value].kind is TileKind.SHIM:
                shim_ends.setdefault(name, ShimEnd(places[value], sends=at == 0))
    return Placement(places, shim_ends)


def _tiles(device: DeviceView) -> dict[ir.Value, DeclaredTile]:
    tiles, model = {}, device.model
    for op in device.children:
        if op.name in ("aie.tile", "aie.logical_tile"):
            if (tile := device.tile(op.result)) is None:
                raise _UnreadableError("this is no core, mem tile or shim tile with a DMA", op.location)
            is_logical = op.name == "aie.logical_tile"
            rows = [row for row in range(model.rows) if model.kind_of_row(row) is tile.kind]
            if is_logical and (tile.column not in (None, *range(model.columns)) or tile.row not in (None, *rows)):
                raise _UnreadableError(f"{model.name} has no such {tile.kind.value} tile", op.location)
            tiles[op.result] = DeclaredTile(*tile, is_logical)
    return tiles


def _places(device: DeviceView, tiles: dict[ir.Value, DeclaredTile], release: str) -> dict[ir.Value, Place]:
    stated = {
        value: (column, row) for value, (_, column, row, _) in tiles.items() if column is not None and row is not None
    }
    free = [value for value in tiles if value not in stated]
    if not free:
        return stated
    if release not in _FOLLOWS_CORES_ONLY:
        raise _UnreadableError(f"aiefold does not know the placer of mlir-aie {release}", free[0].location)
    if not device.model.name.startswith("npu"):
        raise _UnreadableError(f"aiefold does not know which shims of {device.model.name} have a DMA", free[0].location)
    try:
        places = place_tiles(device.model, _netlist(device, tiles), follows_cores_only=_FOLLOWS_CORES_ONLY[release])
    except UnplaceableError as error:
        raise _UnreadableError(f"mlir-aie cannot place this tile: {error}", list(tiles)[error.tile].location) from None
    return dict(zip(tiles, places, strict=True))


def _netlist(device: DeviceView, tiles: dict[ir.Value, DeclaredTile]) -> Netlist:
    indices = {value: index for index, value in enumerate(tiles)}

    def tiles_of(op: ir.Operation, least: int = 1) -> list[int]:
        if len(op.operands) < least or not all(value in indices for value in op.operands):
            raise _UnreadableError(f"this {op.name} does not name its tiles", op.location)
        return [indices[value] for value in op.operands]

    def end(op: ir.Operation, at: int = 0, prefix: str = "") -> FlowEnd:
        is_dma = enum_case("bundle", op.attributes.get(f"{prefix}bundle")) == "DMA"
        return FlowEnd(tiles_of(op, at + 1)[at], integer(op.attributes.get(f"{prefix}channel")) if is_dma else None)

    fifos, links, flows, cascades, buffer_uses = {}, [], [], [], set[tuple[int, int]]()
    for op in device.children:
        match op.name:
            case fifo_view.NAME:
                if unknown := set(op.attributes.keys()) - fifo_view.UNDERSTOOD:
                    raise _UnreadableError(f"the attribute '{min(unknown)}' may bear on the placement", op.location)
                producer, *consumers = tiles_of(op)
                fifos[symbol_name(op.attributes.get("sym_name")) or ""] = FifoTiles(producer, consumers)
            case "aie.objectfifo.link":
                links.append((_linked(device, op, "fifoIns"), _linked(device, op, "fifoOuts")))
            case "aie.flow":
                flows.append(([end(op, 0, "source_")], [end(op, 1, "dest_")]))
            case "aie.packet_flow":
                ports = children(op)
                sources = [end(port) for port in ports if port.name == "aie.packet_source"]
                flows.append((sources, [end(port) for port in ports if port.name == "aie.packet_dest"]))
            case "aie.cascade_flow":
                source, target, *_ = tiles_of(op, 2)
                cascades.append((source, target))
            case "aie.buffer":
                buffer_uses.update((tiles_of(core)[0], tiles_of(op)[0]) for core in _cores_using(op))
            case "aie.objectfifo.pool" | "aie.route":
                raise _UnreadableError("mlir-aie places tiles before it splits ObjectFifos", op.location)
    return Netlist(
        tiles=list(tiles.values()),
        fifos=fifos,
        links=links,
        flows=flows,
        cascades=cascades,
        buffer_uses=list(buffer_uses),
    )


def _linked(device: DeviceView, link: ir.Operation, side: str) -> list[str]:
    symbols = link.attributes.get(side)
    names = [symbol_name(each) or "" for each in symbols] if isinstance(symbols, ir.ArrayAttr) else []
    if not names or any(name not in device.symbols or device.symbols[name].name != fifo_view.NAME for name in names):
        raise _UnreadableError("this link does not name its ObjectFifos", link.location)
    return names


def _cores_using(buffer: ir.Operation) -> Iterator[ir.Operation]:
    """Also through views that are made outside the core."""
    pending = list(buffer.results)
    while pending:
        for use in pending.pop().uses:
            user = holder = use.owner.operation
            while holder.parent != buffer.parent:
                holder = holder.parent
            if holder.name == "aie.core":
                yield holder
            elif user.name in _VIEWS:
                pending += user.results
