"""The attributes of a BD that go into one register field as they are.

A new one takes a row here, its field in `access/registers.py`, and its name on the ops in the syntax table.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from aiefold.access import Device, TileKind
from aiefold.access.registers import REGISTERS, FieldError

#: Names and values, in the order of `BD_ATTRIBUTES`.
Stated = tuple[tuple[str, int], ...]


class BdAttribute(NamedTuple):
    field: str
    #: What the field holds unless the attribute is stated.
    default: int = 0
    #: A hint changes only how fast the data moves, so it is no difference to `verify`. The others are flags.
    is_hint: bool = False
    #: Its integer type on a memcpy. On other ops it has 32 bits.
    memcpy_bits: int = 32
    #: For a field that holds an index into these. An attribute of 0 asks for the last.
    choices_bytes: Callable[[Device], Sequence[int]] | None = None


#: By their names in MLIR. One that no op has can be set only by a write of registers.
BD_ATTRIBUTES = {
    "burst_length": BdAttribute("burst", is_hint=True, memcpy_bits=64, choices_bytes=lambda device: device.burst_bytes),
    # 2 lets the NoC merge beats, which mlir-aie always asks for.
    "axcache": BdAttribute("axcache", default=2, is_hint=True),
    "out_of_order_id": BdAttribute("out_of_order_id"),
    "compression": BdAttribute("compression"),
    "suppress_tlast": BdAttribute("suppress_tlast"),
    "secure": BdAttribute("secure"),
    "smid": BdAttribute("smid"),
}


def hints_and_flags(values: Mapping[str, int | None]) -> tuple[Stated, Stated]:
    """Of these values, by name. A 0 that is the default is left out."""
    hints: list[tuple[str, int]] = []
    flags: list[tuple[str, int]] = []
    for name, attribute in BD_ATTRIBUTES.items():
        if (value := values.get(name)) is not None and (value or attribute.default):
            (hints if attribute.is_hint else flags).append((name, value))
    return tuple(hints), tuple(flags)


def to_fields(values: Mapping[str, int], device: Device, kind: TileKind) -> dict[str, int]:
    """The fields of every attribute that such a tile has. Raises FieldError for a value that it cannot take."""
    fields = {}
    for name, attribute in BD_ATTRIBUTES.items():
        if attribute.field not in REGISTERS[kind].descriptor.fields:
            if values.get(name):
                raise FieldError(f"{name} is {values[name]}, but a {kind.value} tile has no such field")
            continue
        value = values.get(name, attribute.default)
        if attribute.choices_bytes:
            choices = attribute.choices_bytes(device)
            if value and value not in choices:
                listed = ", ".join(map(str, choices))
                raise FieldError(f"the {name.replace('_', ' ')} is {value} bytes, but this device has {listed}")
            value = choices.index(value or choices[-1])
        fields[attribute.field] = value
    return fields


def from_fields(fields: Mapping[str, int], device: Device) -> dict[str, int | None]:
    """The value of each attribute whose field is among these. None where it means nothing on this device."""
    values: dict[str, int | None] = {}
    for name, attribute in BD_ATTRIBUTES.items():
        if (value := fields.get(attribute.field)) is not None:
            choices = attribute.choices_bytes
            values[name] = dict(enumerate(choices(device))).get(value) if choices else value
    return values
