"""BDs as register words, and back."""

from collections.abc import Sequence
from functools import lru_cache

from aiefold.access import DEVICES, WORD_BITS, Device, Dim, Pattern, TileKind
from aiefold.access.registers import MEM_TILE_BYTES, REGISTERS, WORD_BYTES, FieldError
from aiefold.model.bd import ONCE, Bd, LocksAndPacket, LockUse, Memory, Origin, Shape
from aiefold.model.bd_attributes import Stated, from_fields, hints_and_flags, to_fields

#: Lock values are 7-bit two's complement.
_LOCK_VALUES = 128
_SIDES = ("before", "after")


def lock_field(value: int) -> int:
    if not -_LOCK_VALUES // 2 <= value < _LOCK_VALUES // 2:
        raise FieldError(f"a lock value is {value}, but its field holds -64 to 63")
    return value % _LOCK_VALUES


def in_words(elements: int, element_bits: int, what: str) -> int:
    words, spare_bits = divmod(elements * element_bits, WORD_BITS)
    if spare_bits:
        raise FieldError(f"{what} is {elements * element_bits / 8:g} bytes, but a DMA moves whole words of 4 bytes")
    return words


def encode(bd: Bd, device: Device, kind: TileKind, next_id: int | None) -> list[int]:
    """All but the address. Raises FieldError for what the fields cannot hold."""
    parts = bd.shape, bd.locks_and_packet, bd.hints, bd.first_iteration
    return list(_encode(*parts, device.name, kind, next_id))


@lru_cache(maxsize=4096)
def _encode(
    shape: Shape,
    locks_and_packet: LocksAndPacket,
    hints: Stated,
    first: int,
    device_name: str,
    kind: TileKind,
    next_id: int | None,
) -> tuple[int, ...]:
    values = to_fields(dict(hints + locks_and_packet.flags), DEVICES[device_name], kind)
    values |= _shape_fields(shape, kind) | {"iteration_current": first, "valid_bd": 1}
    if next_id is not None:
        values |= {"use_next_bd": 1, "next_bd": next_id}
    if locks_and_packet.packet:
        values |= {
            "enable_packet": 1,
            "packet_type": locks_and_packet.packet[0],
            "packet_id": locks_and_packet.packet[1],
        }
    for prefix, use in (("lock_acq", locks_and_packet.acquire), ("lock_rel", locks_and_packet.release)):
        if use is not None:
            if not isinstance(use.lock, int):
                raise FieldError(f"the lock {use.lock} has no id that this tile's DMA can use")
            values |= {f"{prefix}_id": use.lock, f"{prefix}_val": lock_field(use.value)}
    values["lock_acq_enable"] = locks_and_packet.acquire is not None
    return REGISTERS[kind].descriptor.pack(values)


def _shape_fields(shape: Shape, kind: TileKind) -> dict[str, int]:
    bits, limits = shape.element_bits, REGISTERS[kind].descriptor.fields

    def within(name: str, value: int, what: str, unit: str, bias: int = 0) -> int:
        if not 1 <= value <= limits[name].most + bias:
            most = limits[name].most + bias
            raise FieldError(f"{what} is {value}{unit}, but a {kind.value} tile's field holds 1 to {most}")
        return value - bias

    def step(name: str, stride: int, what: str) -> int:
        return within(name, in_words(stride, bits, what), what, " words", bias=1)

    length = in_words(shape.length, bits, "the length")
    values = {"buffer_length": within("buffer_length", length, "the length", " words")}
    if shape.iteration.size > 1 and shape.iteration.stride:
        values["iteration_size"] = within("iteration_size", shape.iteration.size, "the iteration count", "", bias=1)
        values["iteration_stride"] = step("iteration_stride", shape.iteration.stride, "the iteration's stride")
    if len(shape.dims) > 3:
        raise FieldError(f"it has {len(shape.dims)} dimensions beside the iteration, and a task can have 3")
    outer, middle, inner = (ONCE,) * (3 - len(shape.dims)) + shape.dims
    for axis, counts in enumerate(reversed(shape.padding)):
        for side, count in zip(_SIDES, counts, strict=True):
            values[f"d{axis}_zero_{side}"] = count if axis else in_words(count, bits, "the innermost padding")
    if values.get("d2_zero_before") or values.get("d2_zero_after"):
        # Padding starts where its dimension wraps.
        values["d2_size"] = outer.size
    if _is_linear(shape, kind, outer, middle, inner):
        return values
    if bits != WORD_BITS and inner.stride != 1:
        raise FieldError(f"the innermost stride is {inner.stride}, but {bits}-bit elements must lie side by side")
    values["d0_size"] = within(
        "d0_size", in_words(inner.size, bits, "the innermost size"), "the innermost size", " words"
    )
    if bits == WORD_BITS and (inner.size > 1 or 0 < inner.stride <= limits["d0_stride"].most):
        values["d0_stride"] = step("d0_stride", inner.stride, "the innermost stride")
    values["d1_size"] = within("d1_size", middle.size, "the second innermost size", "")
    if middle.size > 1:
        values["d1_stride"] = step("d1_stride", middle.stride, "the second innermost stride")
    if outer.size > 1:
        values["d2_stride"] = step("d2_stride", outer.stride, "the third innermost stride")
    return values


def _is_linear(shape: Shape, kind: TileKind, outer: Dim, middle: Dim, inner: Dim) -> bool:
    """The cases in which mlir-aie leaves the dimension fields at zero."""
    if not shape.dims:
        return True
    if any(map(any, shape.padding)) or inner.stride != 1:
        return False
    return (outer, middle) == (ONCE, ONCE) or (kind is TileKind.SHIM and Pattern(shape.dims).is_contiguous)


def address_field(bd: Bd, tile: tuple[int, int], device: Device) -> int:
    """The address in words, for a BD of a mem tile or a core tile."""
    memory, words = bd.memory, in_words(bd.offset_bits, 1, "the address")
    # On AIE2, mlir-aie counts a mem tile's own memory from 0 in a task, and so has no way to its neighbours'.
    reach = (-1, 0, 1) if device.kind_of_row(tile[1]) is TileKind.MEM and device.is_aie2p else (0,)
    for step in reach:
        if memory.kind == "tile" and memory.which == (tile[0] + step, tile[1]):
            return words + reach.index(step) * MEM_TILE_BYTES // WORD_BYTES
    if memory.kind == "buffer":
        raise FieldError(f"{memory} has no address yet")
    raise FieldError(f"the DMA of tile {tile} cannot reach {memory}")


def decode(words: Sequence[int], tile: tuple[int, int], device: Device, origin: Origin) -> Bd | None:
    """None for a BD that is not marked valid."""
    kind = device.kind_of_row(tile[1])
    layout = REGISTERS[kind].descriptor
    address = layout.fields["address"]
    rest = list(words)
    rest[address.word] &= ~(address.most << address.low)
    template = _decode(tuple(rest), device.name, kind)
    if template is None:
        return None
    if kind is TileKind.SHIM:
        # The two low bits are not wired.
        memory = Memory("address")
        offset_bytes = layout.fields["address_high"].of(words) << WORD_BITS | address.of(words) & -WORD_BYTES
    elif kind is TileKind.MEM:
        window, offset_bytes = divmod(address.of(words) * WORD_BYTES, MEM_TILE_BYTES)
        window = window if device.is_aie2p else max(window, 1)  # See `address_field`.
        memory = Memory("tile", (tile[0] + window - 1, tile[1]))
    else:
        memory, offset_bytes = Memory("tile", tile), address.of(words) * WORD_BYTES
    return template.at(origin, memory, offset_bytes * 8, None)


@lru_cache(maxsize=4096)
def _decode(words: tuple[int, ...], device_name: str, kind: TileKind) -> Bd | None:
    values = REGISTERS[kind].descriptor.unpack(words)
    if not values["valid_bd"]:
        return None
    length, dims = values["buffer_length"], []
    padding = [tuple(values.get(f"d{axis}_zero_{side}", 0) for side in _SIDES) for axis in range(3)]
    covered = 1
    for axis in range(4):
        size = values.get(f"d{axis}_size", 0)
        dims.append(Dim(size or max(1, -(-length // covered)), values[f"d{axis}_stride"] + 1))
        if not size:
            break
        covered *= size + (sum(padding[axis]) if axis < len(padding) else 0)
    turns = values["iteration_size"] + 1
    shape = Shape(
        WORD_BITS,
        length,
        () if len(dims) == 1 and dims[0].stride == 1 else tuple(reversed(dims)),
        Dim(turns, values["iteration_stride"] + 1) if turns > 1 or values["iteration_current"] else ONCE,
        tuple((before, after) for before, after in reversed(padding)) if any(map(any, padding)) else (),
    )

    def lock_use(prefix: str) -> LockUse:
        half = _LOCK_VALUES // 2
        return LockUse(values[f"{prefix}_id"], (values[f"{prefix}_val"] + half) % _LOCK_VALUES - half)

    hints, flags = hints_and_flags(from_fields(values, DEVICES[device_name]))
    locks_and_packet = LocksAndPacket(
        (values["packet_type"], values["packet_id"]) if values["enable_packet"] else None,
        lock_use("lock_acq") if values["lock_acq_enable"] else None,
        lock_use("lock_rel") if values["lock_rel_val"] else None,
        flags,
    )
    next_id = values["next_bd"] if values["use_next_bd"] else None
    return Bd(None, Memory("address"), 0, shape, locks_and_packet, values["iteration_current"], None, next_id, hints)
