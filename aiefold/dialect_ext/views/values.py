"""Reading numbers, operands and buffer types out of unregistered ops."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from mlir import ir

from aiefold.dialect_ext.syntax.directives import DYNAMIC
from aiefold.dialect_ext.syntax.op_syntax import SEGMENTS


def integer(attribute: ir.Attribute | None) -> int | None:
    if not isinstance(attribute, ir.IntegerAttr):
        return None
    value: int = attribute.value
    # The bindings give even a ui64 as signed.
    return value + 2**64 if value < 0 and str(attribute.type) == "ui64" else value


def symbol_name(attribute: ir.Attribute | None) -> str | None:
    """The name that an op defines, or that it refers to."""
    return attribute.value if isinstance(attribute, ir.StringAttr | ir.FlatSymbolRefAttr) else None


def defining_op(value: ir.Value) -> ir.Operation | None:
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


def constant(value: ir.Value) -> int | None:
    op = defining_op(value)
    return integer(op.attributes["value"]) if op is not None and op.name == "arith.constant" else None


def operand_groups(op: ir.Operation, count: int) -> list[list[ir.Value]] | None:
    """The operands of an op that has one buffer and then `count - 1` optional groups."""
    operands, attributes = op.operands, op.attributes
    if SEGMENTS not in attributes:
        return [[operands[0]]] + [[]] * (count - 1) if len(operands) == 1 else None
    sizes = attributes[SEGMENTS]
    if not isinstance(sizes, ir.DenseI32ArrayAttr) or len(sizes) != count or sum(sizes) != len(operands):
        return None
    remaining = iter(operands)
    return [[next(remaining) for _ in range(size)] for size in sizes]


def constant_list(attribute: ir.Attribute | None, operands: Sequence[ir.Value] = ()) -> tuple[int, ...] | None:
    """A list of constants and values, if every one is a constant and none is negative."""
    if not isinstance(attribute, ir.DenseI64ArrayAttr):
        return None
    # Iterating ends in a C++ exception, which costs more than all the entries.
    entries = list(map(attribute.__getitem__, range(len(attribute))))
    if entries.count(DYNAMIC) != len(operands):
        return None
    for operand in operands:
        if (value := constant(operand)) is None:
            return None
        entries[entries.index(DYNAMIC)] = max(value, -1)
    return tuple(entries) if min(entries, default=0) >= 0 else None


class MemrefSize(NamedTuple):
    element_bits: int
    #: None where the shape is not static.
    elements: int | None


def buffer_of(type_: ir.Type) -> MemrefSize | None:
    if not isinstance(type_, ir.MemRefType | ir.UnrankedMemRefType):
        return None
    element, lanes = type_.element_type, 1
    if isinstance(element, ir.VectorType):
        element, lanes = element.element_type, prod(element.shape)
    if not isinstance(element, ir.IntegerType | ir.FloatType) or not element.width:
        return None
    is_static = isinstance(type_, ir.MemRefType) and type_.has_static_shape
    return MemrefSize(element.width * lanes, prod(type_.shape) if is_static else None)
