"""The faults of one BD: what its fields cannot hold, and what lies outside its buffer."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import Any

from aiefold.access import WORD_BITS, Device, TileKind
from aiefold.access.devices import DEVICES
from aiefold.access.registers import FieldError
from aiefold.model import bd_registers
from aiefold.model.bd import ONCE, Bd, LocksAndPacket, Memory, Shape, extent_bits
from aiefold.model.bd_attributes import to_fields
from aiefold.model.findings import Fault

_OWN_DIMENSIONS = 3


def bounds_fault(bd: Bd, runs: int | None, name: str, start_bits: int, size_bits: int) -> str | None:
    """For a buffer that lies at `start_bits` of the BD's memory."""
    shape = bd.shape
    runs = runs and min(runs, shape.iteration.size)
    end = bd.offset_bits - start_bits + extent_bits(shape, bd.first_iteration, runs)
    if end <= size_bits or not shape.length:
        return None
    last, size = (end - 1) // shape.element_bits, size_bits // shape.element_bits
    return f"this reaches element {last} of {name}, which has {size}; it is {(end - size_bits) / 8:.12g} bytes too long"


def field_faults(bd: Bd, device: Device, kind: TileKind) -> Iterator[tuple[Fault, str]]:
    # Thousands of BDs differ only in where they start, and of that only the alignment counts.
    start = bd.offset_bits if bd.offset_bits % WORD_BITS else 0
    return iter(_known_faults(start, bd[3:-1], device.name, kind))


@lru_cache(maxsize=4096)
def _known_faults(start_bits: int, rest: tuple[Any, ...], device: str, kind: TileKind) -> tuple[tuple[Fault, str], ...]:
    return tuple(_field_faults(Bd(None, Memory("address"), start_bits, *rest), DEVICES[device], kind))


def _field_faults(bd: Bd, device: Device, kind: TileKind) -> Iterator[tuple[Fault, str]]:
    shape, locks_and_packet = bd.shape, bd.locks_and_packet
    limits = device.dmas[kind]
    if not device.has_registers and shape.dims and shape.dims[-1].size > 1 and shape.dims[-1].stride != 1:
        yield Fault.MALFORMED, f"its innermost stride is {shape.dims[-1].stride}, and {device.name} has none"
        return
    try:
        bd_registers.in_words(bd.offset_bits, 1, "the offset")
        for use in (locks_and_packet.acquire, locks_and_packet.release):
            bd_registers.lock_field(use.value if use else 0)
        for what, bd_id in (("bd_id", bd.bd_id), ("next_bd_id", bd.next_bd_id)):
            if bd_id is not None and not 0 <= bd_id < limits.descriptors:
                raise FieldError(f"{what} is {bd_id}, but a {kind.value} tile has {limits.descriptors} descriptors")
        if len(shape.dims) > limits.dimensions:
            raise FieldError(f"it has {len(shape.dims)} dimensions, and a {kind.value} tile has {limits.dimensions}")
        if not 0 <= bd.first_iteration < shape.iteration.size:
            raise FieldError(f"it starts at iteration {bd.first_iteration} of {shape.iteration.size}")
        if bd.hints:
            to_fields(dict(bd.hints), device, kind)
        # Its locks may have no ids yet.
        lockless = LocksAndPacket(locks_and_packet.packet, flags=locks_and_packet.flags)
        for part in _in_threes(shape, limits.wrap) if shape.length else ():
            bd_registers.encode(bd._replace(shape=part, locks_and_packet=lockless), device, kind, None)
    except FieldError as error:
        yield Fault.FIELD_RANGE, str(error)
        return
    if shape.padding:
        pads = (*((0, 0),) * len(shape.dims), *shape.padding)[-len(shape.dims) :]
        padded = prod(dim.size + sum(pad) for dim, pad in zip(shape.dims, pads, strict=False))
        if not shape.dims or len(shape.padding) > len(shape.dims):
            yield Fault.MALFORMED, "it has padding for more dimensions than it has"
        elif padded > shape.length:
            yield Fault.MALFORMED, f"with its padding it has {padded} elements, but its length is {shape.length}"


def _in_threes(shape: Shape, wrap: int) -> Iterator[Shape]:
    """The encoder takes a task's three dimensions, so a mem tile's fourth is checked in the place of the third."""
    if len(shape.dims) <= _OWN_DIMENSIONS:
        yield shape
        return
    fourth, third, *inner = shape.dims
    if third.size > wrap:
        raise FieldError(f"the third innermost size is {third.size}, but a mem tile's field holds 1 to {wrap}")
    if len(shape.padding) > _OWN_DIMENSIONS and any(shape.padding[0]):
        raise FieldError("the fourth dimension has no padding")
    yield shape._replace(dims=(third, *inner), padding=shape.padding[-_OWN_DIMENSIONS:])
    yield Shape(shape.element_bits, shape.length, (fourth, ONCE, inner[-1]._replace(size=WORD_BITS)))
