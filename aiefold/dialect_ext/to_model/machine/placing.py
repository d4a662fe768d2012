"""Gives tiles, buffers and locks the places, addresses and ids that aiecc has yet to give them."""

from collections import Counter, defaultdict
from itertools import count

from mlir import ir

from aiefold.access import TileKind
from aiefold.dialect_ext.to_model.machine.values import size_bytes, type_of
from aiefold.dialect_ext.to_model.placement import Placement, read_placement
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.values import defining_op, integer
from aiefold.model.machine import Place
from aiefold.model.placer import SpareCoordinate

#: Where their placement is not known, logical tiles go east of every device, and none beside another. Then no
#: ObjectFifo shares memory, which would leave it fewer objects: a design that hangs here hangs wherever it is placed.
FIRST_SPARE_COLUMN = 40
_CORES_PER_COLUMN = 8
_ALIGNMENT_BYTES = 64


def place(device: DeviceView, ops: dict[str, list[ir.Operation]]) -> None:
    """`ops` has every op in the device, by name."""
    placed: Counter[TileKind] = Counter()
    placement = read_placement(device) if ops["aie.logical_tile"] else None
    for op in ops["aie.logical_tile"]:
        if isinstance(placement, Placement):
            for name, coordinate in zip(("col", "row"), placement.tiles[op.result], strict=True):
                _set(op, name, coordinate)
        elif (tile := device.tile(op.result)) and None in tile:
            index, rows = placed[tile.kind], {TileKind.SHIM: 0, TileKind.MEM: 1}
            placed[tile.kind] += 1
            across, up = divmod(index, _CORES_PER_COLUMN) if tile.kind is TileKind.CORE else (index, 0)
            _set(op, "col", FIRST_SPARE_COLUMN + 2 * across)
            _set(op, "row", rows.get(tile.kind, device.model.mem_tile_rows + 1 + 2 * up))
    for buffers in _by_tile(device, ops["aie.buffer"]):
        sized = [(size_bytes(type_of(op.result.type)), integer(op.attributes.get("address")), op) for op in buffers]
        end = max((address + size for size, address, _ in sized if address is not None), default=0)
        # Small ones first, so that parameters stay where a write can reach them, however full the tile is.
        for size, address, op in sorted(sized, key=lambda each: each[0]):
            if address is None:
                _set(op, "address", start := end + -end % _ALIGNMENT_BYTES)
                end = start + size
    for locks in _by_tile(device, ops["aie.lock"]):
        taken = {integer(op.attributes.get("lockID")) for op in locks}
        free = (number for number in count() if number not in taken)
        for op in locks:
            if "lockID" not in op.attributes:
                _set(op, "lockID", next(free))


def place_of(device: DeviceView, value: ir.Value) -> Place:
    tile = device.tile(value)
    if tile is None and (owner := defining_op(value)) is not None and len(owner.operands):
        return place_of(device, owner.operands[0])  # A core or a DMA stands for its tile.
    if tile is None or tile.column is None or tile.row is None:
        return (-1, -1)
    coordinate = SpareCoordinate if tile.column >= FIRST_SPARE_COLUMN and _is_logical(value) else int
    return coordinate(tile.column), coordinate(tile.row)


def tile_name(device: DeviceView, value: ir.Value) -> str:
    if _is_logical(value) and value.location.is_a_name():
        return f"%{value.location.name_str}"
    return f"tile {place_of(device, value)}"


def _is_logical(value: ir.Value) -> bool:
    return (op := defining_op(value)) is not None and op.name == "aie.logical_tile"


def _by_tile(device: DeviceView, ops: list[ir.Operation]) -> list[list[ir.Operation]]:
    groups: dict[Place, list[ir.Operation]] = defaultdict(list)
    for op in ops:
        groups[place_of(device, op.operands[0])].append(op)
    return list(groups.values())


def _set(op: ir.Operation, name: str, value: int) -> None:
    op.attributes[name] = ir.Attribute.parse(f"{value} : i64", op.context)
