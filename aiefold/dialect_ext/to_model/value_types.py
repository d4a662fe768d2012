"""MLIR's types as numpy has them."""

from math import prod

from mlir import ir

from aiefold.dialect_ext.to_model.arithmetic import width_of
from aiefold.dialect_ext.views.values import buffer_of
from aiefold.model.core_code import DTYPES, ValueType


def type_of(type_: ir.Type) -> ValueType:
    if isinstance(type_, ir.VectorType):
        return type_of(type_.element_type)._replace(kind="vector", shape=tuple(type_.shape))
    if buffer := buffer_of(type_):
        shape = tuple(max(side, -1) for side in type_.shape) if isinstance(type_, ir.MemRefType) else (-1,)
        bits, element = buffer.element_bits, type_of(type_.element_type)
        if 1 < bits < 8:
            return ValueType("memref", "uint8", (-1 if -1 in shape else -(-prod(shape) * bits // 8),), bits)
        return ValueType(
            "memref", element.dtype if element.kind == "scalar" and element.dtype else f"V{bits // 8}", shape, bits
        )
    if isinstance(type_, ir.MemRefType) and isinstance(type_.element_type, ir.IndexType):
        return type_of(type_.element_type)._replace(kind="memref", shape=tuple(type_.shape))
    if isinstance(type_, ir.FloatType):
        return ValueType("scalar", DTYPES.get(str(type_), ""), (), type_.width)
    if width := width_of(type_):
        sign = "u" if str(type_).startswith("u") else ""
        return ValueType(
            "scalar", "bool" if width == 1 else f"{sign}int{width}" * (width in (8, 16, 32, 64)), (), width
        )
    return ValueType("other")
