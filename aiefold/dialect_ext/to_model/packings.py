"""The attribute in which a runtime sequence says how its weights are packed."""

from collections.abc import Iterable
from math import prod

from mlir import ir

from aiefold.access import Pattern
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.arguments import arguments_of
from aiefold.dialect_ext.to_model.value_types import type_of
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.model.packing import Packing

PACKED = "aiefold.packed"


def buffer_indices(sequence: ir.Operation) -> list[int]:
    """The record counts buffers alone, since binding a scalar removes it from the arguments."""
    return [index for index, each in enumerate(arguments_of(sequence)) if isinstance(each.type, ir.MemRefType)]


def read_packings(design: Design, sequence: ir.Operation) -> dict[int, Packing]:
    """By argument."""
    packings = {}
    try:
        for entry in sequence.attributes.get(PACKED) or ():
            buffer, lists = entry["buffer"].value, [list(each) for each in entry["order"]]
            argument = dict(enumerate(buffer_indices(sequence)))[buffer]
            order = tuple(Pattern.of(each[1::2], each[2::2], each[0]) for each in lists)
            type_ = type_of(arguments_of(sequence)[argument].type)
            packing = packings[argument] = Packing(argument, buffer, type_.dtype, tuple(entry["shape"]), order)
            if packing.fingerprint != entry["fingerprint"].value or any(
                each.extent > prod(packing.shape) for each in order
            ):
                raise ValueError
            if packing.elements != prod(type_.shape):
                message = (
                    f"argument {argument} has {prod(type_.shape)} elements, and its packed weight {packing.elements}"
                )
                raise design.error(sequence.location, f"{message}; pack the plain design again")
    except (LookupError, TypeError, ValueError, AttributeError):
        raise design.error(sequence.location, f"{PACKED} has been changed; pack the plain design again") from None
    return packings


def kernel_buffers(device: DeviceView) -> list[tuple[str, int]]:
    """The type and the elements of each buffer of a fixed size that a function takes."""
    kernels = (op.attributes["function_type"].value for op in device.children if op.name == "func.func")
    types = (type_of(each) for kernel in kernels for each in kernel.inputs)
    return [(each.dtype, prod(each.shape)) for each in types if each.kind == "memref" and -1 not in each.shape]


def write_packings(sequence: ir.Operation, packings: Iterable[Packing]) -> None:
    def array(numbers: Iterable[int]) -> str:
        return f"array<i64: {', '.join(map(str, numbers))}>"

    entries = (
        f'{{buffer = {each.buffer} : i64, fingerprint = "{each.fingerprint}", '
        f"shape = {array(each.shape)}, order = [{', '.join(map(array, each.numbers))}]}}"
        for each in sorted(packings)
    )
    sequence.attributes[PACKED] = ir.Attribute.parse(f"[{', '.join(entries)}]", sequence.context)
