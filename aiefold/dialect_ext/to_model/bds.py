"""Reads `aiex.npu.dma_memcpy_nd` and `aie.dma_bd` into BDs."""

import re
from collections.abc import Hashable, Sequence
from functools import lru_cache

from mlir import ir

from aiefold.access import Dim, Dims, Pattern, TileKind
from aiefold.access.registers import REGISTERS
from aiefold.dialect_ext.syntax import structs
from aiefold.dialect_ext.to_model.evaluator import GETTERS, Evaluator, Unknown, View, because
from aiefold.dialect_ext.views import dma_bd as bd_view
from aiefold.dialect_ext.views import memcpy as memcpy_view
from aiefold.dialect_ext.views.device import TileView, enum_case
from aiefold.dialect_ext.views.values import integer, operand_groups
from aiefold.model.bd import (
    ONCE,
    PLAIN,
    AnyBd,
    Bd,
    LocksAndPacket,
    LockUse,
    Memory,
    Shape,
    Unreadable,
    static_dims,
)
from aiefold.model.bd_attributes import BD_ATTRIBUTES, hints_and_flags

Packet = tuple[int, int] | None

_READ = bd_view.UNDERSTOOD | {"pad_dimensions"}
_ORDINARY = frozenset(
    {"static_offsets", "static_offset", "static_len", "static_sizes", "static_strides", "bd_id", "id"}
)
_ORDINARY |= {"metadata", "issue_token"}
_BESIDE_A_BD = ("aie.end", "aie.next_bd", "aie.dma_start", "aie.buffer", "aie.external_buffer", "aie.lock", *GETTERS)
_FIELD = re.compile(r"(\w+) = (\d{1,20})")
_MULTIPLY = 0


def struct_fields(attribute: ir.Attribute | str) -> list[tuple[str, int]]:
    return [(name, int(value)) for name, value in _FIELD.findall(structs.tidy(str(attribute)))]


def packet_of(attribute: ir.Attribute | None) -> Packet:
    if attribute is None:
        return None
    fields = dict(struct_fields(attribute))
    return fields.get("pkt_type", 0), fields.get("pkt_id", -1)


def read_memcpy(evaluator: Evaluator, op: ir.Operation) -> tuple[AnyBd, int]:
    """The BD, and how often it runs."""
    attributes = op.attributes
    names = set(attributes.keys())
    groups = operand_groups(op, 4)
    lists = list(map(attributes.get, memcpy_view.LISTS))
    if groups is None or set(map(type, lists)) != {ir.DenseI64ArrayAttr} or set(map(len, lists)) != {4}:
        return _as_written(op, "it does not have four offsets, sizes and strides"), 1
    for name in evaluator.meaningful(names - memcpy_view.UNDERSTOOD):
        if name not in memcpy_view.PADDING or integer(attributes[name]) != 0:
            return _as_written(op, f"aiefold does not know what its attribute '{name}' does here"), 1
    offsets, sizes, strides = map(evaluator.mixed, lists, groups[1:])
    buffer = groups[0][0]
    layout = evaluator.device.buffer_of(buffer.type)
    if len(op.operands) > 1 and (gap := _unknown_among({"size": sizes, "stride": strides, "offset": offsets})):
        return Unreadable(op.location, gap, (evaluator.get(buffer), offsets, sizes, strides)), 1
    shape = layout and _memcpy_shape(sizes, strides, layout.element_bits)
    start = sum(map(int.__mul__, offsets, strides))
    if not shape or start < 0:
        why = "its sizes must be positive, and its strides and offsets not negative"
        return _as_written(op, why)._replace(is_fault=layout is not None), 1
    bd = _placed(evaluator, op, buffer, start, shape, PLAIN, integer(attributes.get("id")), names)
    return bd, sizes[0]


@lru_cache(maxsize=4096)
def _memcpy_shape(sizes: tuple[int, ...], strides: tuple[int, ...], element_bits: int) -> Shape | None:
    if min(sizes) < 1 or min(strides) < 0:
        return None
    outer, *dims = map(Dim, sizes, strides)
    return Shape(element_bits, Pattern(tuple(dims)).length, tuple(dims), outer if outer.stride else ONCE)


def read_block(
    evaluator: Evaluator, ops: Sequence[ir.Operation], tile: TileView | None, *, static: bool
) -> AnyBd | None:
    """The BD of one block, with its locks and its packet; None if it has none."""
    found, locks_and_packet, actions = None, PLAIN, set()
    for op in ops:
        name = op.name
        if name == bd_view.NAME and found is None:
            found = op
        elif name == "aie.use_lock":
            action = "release" if enum_case("action", op.attributes.get("action")) == "Release" else "acquire"
            if action in actions:
                why = f"this is its second {action}, and a BD has a field for one lock to {action}"
                return Unreadable(op.location, why, action, is_fault=True)
            actions.add(action)
            locks_and_packet = _with_lock(evaluator, op, tile, locks_and_packet)
        elif name == "aie.dma_bd_packet":
            kind, number = (integer(op.attributes.get(key)) or 0 for key in ("packet_type", "packet_id"))
            locks_and_packet = locks_and_packet._replace(packet=(kind, number))
        elif name not in _BESIDE_A_BD and not name.startswith("arith."):
            return Unreadable(op.location, f"a descriptor's block cannot hold this {name}", name)
    return None if found is None else _read_bd(evaluator, found, tile, locks_and_packet, static=static)


def _read_bd(
    evaluator: Evaluator, op: ir.Operation, tile: TileView | None, locks_and_packet: LocksAndPacket, *, static: bool
) -> AnyBd:
    attributes = op.attributes
    names = set(attributes.keys())
    groups = operand_groups(op, 6)
    if unknown := evaluator.meaningful(names - _READ - {"len"}):
        return _as_written(op, f"aiefold does not know what its attribute '{min(unknown)}' does")
    lists = [attributes[name] for name in ("static_sizes", "static_strides") if name in names]
    layout = groups and evaluator.device.buffer_of(groups[0][0].type)
    if not groups or not layout or len(lists) == 1 or not all(isinstance(each, ir.DenseI64ArrayAttr) for each in lists):
        return _as_written(op, "its buffer, sizes or strides are not of the usual form")
    sizes, strides = map(evaluator.mixed, lists, groups[3:5]) if lists else ((), ())
    offset = evaluator.get(groups[1][0]) if groups[1] else integer(attributes.get("static_offset")) or 0
    length = evaluator.get(groups[2][0]) if groups[2] else integer(attributes.get("static_len"))
    if not groups[2] and isinstance(length, int):
        length %= 2**32  # mlir-aie prints it as signed, and reads it as unsigned.
    bd_id = evaluator.get(groups[5][0]) if groups[5] else integer(attributes.get("bd_id"))
    if len(op.operands) > 1 and (gap := _unknown_among({"size": sizes, "stride": strides, "length": [length or 0]})):
        return Unreadable(op.location, gap, (evaluator.get(groups[0][0]), offset, length, sizes, strides))
    padding = padding_of(attributes["pad_dimensions"]) if "pad_dimensions" in names else ()
    padding = padding if any(map(any, padding)) else ()
    limits = evaluator.device.model.dmas[tile.kind] if tile and static else None
    whole = layout.elements if length is None else length
    # It was the length before 1.4, and is now ignored.
    if "len" in names and integer(attributes["len"]) != whole:
        return _as_written(op, "its attribute 'len' is not its length, and mlir-aie ignores that from 1.4 on")
    shape = _bd_shape(sizes, strides, whole, layout.element_bits, padding, limits.dimensions if limits else None)
    if isinstance(shape, str) and length is None and tile and tile.kind is TileKind.SHIM:
        shape = _whole_run(sizes, strides, layout.element_bits) or shape
    if isinstance(offset, int) and offset < 0:
        shape = "its offset is negative"
    if isinstance(shape, str):
        facts = (evaluator.get(groups[0][0]), offset, whole, sizes, strides, padding)
        bd = Unreadable(op.location, shape, facts, is_fault=True)
        if static or padding or not (found := _all_loops(sizes, strides, whole, layout.element_bits)):
            return bd
        placed = _placed(evaluator, op, groups[0][0], offset, found[0], locks_and_packet, None, names)
        return bd._replace(whole=(placed, found[1])) if placed.offset_bits >= 0 else bd
    if isinstance(bd_id, Unknown):
        bd_id = None  # Taken from a pool at run time, so any free one will do.
    return _placed(evaluator, op, groups[0][0], offset, shape, locks_and_packet, bd_id, names)  # type: ignore[arg-type]


@lru_cache(maxsize=4096)
def _bd_shape(
    sizes: tuple[int, ...],
    strides: tuple[int, ...],
    length: int | None,
    element_bits: int,
    padding: tuple[tuple[int, int], ...],
    static_dimensions: int | None,
) -> Shape | str:
    """A string says why there is none."""
    if len(sizes) != len(strides) or min(sizes, default=1) < 1 or min(strides, default=0) < 0:
        return "it must have as many strides as sizes, no size below 1 and no stride below 0"
    if length is None or length < 0:
        return "it has no length" if length is None else f"its length is {length}"
    dims: Dims = tuple(map(Dim, sizes, strides))
    if static_dimensions is not None:
        dims = dims if padding else static_dims(dims, element_bits, length, static_dimensions)
        return Shape(element_bits, length, dims, ONCE, padding)
    run, iteration = Pattern(dims[-3:]), Pattern(dims[:-3]).normalized().dims
    if dims and not padding and length != run.length:
        if length == Pattern(dims).length and Pattern(dims).is_contiguous:
            return Shape(element_bits, length)  # As aiecc's canonicalizer takes it.
        return f"its length is {length} elements, but its three innermost dimensions cover {run.length}"
    if len(iteration) > 1:
        return "it iterates in more than one dimension"
    return Shape(element_bits, length, run.dims, iteration[0] if iteration and iteration[0].stride else ONCE, padding)


def _all_loops(
    sizes: tuple[int, ...], strides: tuple[int, ...], length: object, element_bits: int
) -> tuple[Shape, int] | None:
    """Its length may cover all of four or more loops, or the inner three, with a run for each turn of the others."""
    if len(sizes) < 4 or len(sizes) != len(strides) or min(sizes) < 1 or min(strides) < 0:
        return None
    pattern = Pattern.of(sizes, strides)
    runs: dict[object, int] = {pattern.length: 1, (inner := Pattern(pattern.dims[-3:]).length): pattern.length // inner}
    return (Shape(element_bits, pattern.length, pattern.dims), runs[length]) if length in runs else None


def _whole_run(sizes: tuple[int, ...], strides: tuple[int, ...], element_bits: int) -> Shape | None:
    """aiecc's canonicalizer gives a shim BD without a length that of its contiguous dimensions."""
    valid = len(sizes) == len(strides) > 1 and min(sizes) > 0 and min(strides) >= 0
    pattern = Pattern.of(sizes, strides) if valid else None
    return Shape(element_bits, pattern.length) if pattern and pattern.is_contiguous else None


def padding_of(attribute: ir.Attribute | str) -> tuple[tuple[int, int], ...]:
    counts = [count for _, count in struct_fields(attribute)]
    return tuple(zip(counts[::2], counts[1::2], strict=False))


def _placed(
    evaluator: Evaluator,
    op: ir.Operation,
    buffer: ir.Value,
    offset: object,
    shape: Shape,
    locks_and_packet: LocksAndPacket,
    bd_id: int | None,
    names: set[str],
) -> Bd:
    view = evaluator.get(buffer)
    memory, base_bits = view if isinstance(view, View) else (_unknown_memory(view, "its buffer"), 0)
    if not isinstance(offset, int):
        memory, offset = _unknown_memory(offset, "its offset", memory), 0
    offset_bits = base_bits + offset * shape.element_bits
    bd = Bd(op.location, memory, offset_bits, shape, locks_and_packet, 0, bd_id, None, (), base_bits)
    return bd if names <= _ORDINARY else _with_options(bd, op.attributes, names)


def _unknown_memory(value: object, what: str, within: Hashable = None) -> Memory:
    return Memory("unknown", f"{what} {because(value)}", (value, within))


def _with_options(bd: Bd, attributes: ir.OpAttributeMap, names: set[str]) -> Bd:
    memory, shape, first = bd.memory, bd.shape, 0
    if "iteration" in attributes:
        fields = dict(struct_fields(attributes["iteration"]))
        iteration = Dim(fields.get("size", 1), fields.get("stride", 0))
        if iteration.size > 1 and shape.iteration.size > 1:
            memory = Memory("unknown", "it has both an iteration attribute and a fourth dimension", (memory, iteration))
        elif iteration.size > 1:
            shape, first = shape._replace(iteration=iteration), fields.get("current", 0)
    if (entry := integer(attributes.get("offset_state_table_idx"))) is not None:
        memory = memory._replace(shifted_by=(entry, _MULTIPLY, shape.element_bits // 8))
    elif "offset_parameter" in attributes:
        parameter = attributes["offset_parameter"]
        memory = Memory("unknown", f"its parameter {parameter} has no place in the scratchpad yet", memory)
    hints, flags = hints_and_flags({name: integer(attributes[name]) for name in names if name in BD_ATTRIBUTES})
    locks_and_packet = bd.locks_and_packet._replace(
        packet=packet_of(attributes.get("packet")) or bd.locks_and_packet.packet,
        flags=flags,
    )
    return bd._replace(
        memory=memory,
        shape=shape,
        locks_and_packet=locks_and_packet,
        first_iteration=first,
        next_bd_id=integer(attributes.get("next_bd_id")),
        hints=hints,
    )


def _with_lock(
    evaluator: Evaluator, op: ir.Operation, tile: TileView | None, locks_and_packet: LocksAndPacket
) -> LocksAndPacket:
    attributes = op.attributes
    lock, operands = evaluator.device.lock_of(op)
    stated = integer(attributes.get("value"))
    value = evaluator.get(operands[0]) if operands else 1 if stated is None else stated
    name = _lock_number(evaluator, lock, tile) if lock else str(attributes.get("lock") or "an argument")
    if not isinstance(value, int):
        name, value = ("used with a run-time value", name, value), 0
    action = enum_case("action", attributes.get("action"))
    if action == "Release":
        return locks_and_packet._replace(release=LockUse(name, value) if value or not isinstance(name, int) else None)
    if str(attributes.get("acq_en")) == "false":
        return locks_and_packet
    return locks_and_packet._replace(acquire=LockUse(name, -value if action == "AcquireGreaterEqual" else value))


def _lock_number(evaluator: Evaluator, lock: ir.Operation, user: TileView | None) -> Hashable:
    number, home = integer(lock.attributes.get("lockID")), evaluator.device.tile_of(lock)
    if number is None or home is None or user is None or home.column is None or user.column is None:
        return evaluator.name_of(lock)
    step = home.column - user.column
    if home.row == user.row and user.kind is TileKind.MEM and abs(step) <= 1:
        # A mem tile's DMA numbers the locks of its west neighbour, its own and its east neighbour's in a row.
        return number + (step + 1) * REGISTERS[TileKind.MEM].locks
    return number if home == user else evaluator.name_of(lock)


def _unknown_among(lists: dict[str, Sequence[object]]) -> str | None:
    for what, entries in lists.items():
        for entry in entries:
            if not isinstance(entry, int):
                return f"{'an' if what == 'offset' else 'a'} {what} {because(entry)}"
    return None


def _as_written(op: ir.Operation, why: str) -> Unreadable:
    return Unreadable(op.location, why, tuple((name, str(value)) for name, value in op.attributes.items()))
