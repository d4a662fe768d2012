"""MLIR's types and constants as numpy has them."""

import re
from functools import lru_cache
from math import prod

import numpy as np
from mlir import ir

from aiefold.dialect_ext.to_model.arithmetic import width_of
from aiefold.dialect_ext.views.values import buffer_of
from aiefold.model.core_code import ValueType

_FLOATS = {"bf16": "bfloat16", "f16": "float16", "f32": "float32", "f64": "float64"}
#: More than all tiles hold together.
_MOST_BYTES = 2**24
_DENSE = re.compile(r"dense<(.*)> : ", re.DOTALL)
_ELEMENT = re.compile(r"[-+.\w]+")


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
        return ValueType("scalar", _FLOATS.get(str(type_), ""), (), type_.width)
    if width := width_of(type_):
        sign = "u" if str(type_).startswith("u") else ""
        return ValueType(
            "scalar", "bool" if width == 1 else f"{sign}int{width}" * (width in (8, 16, 32, 64)), (), width
        )
    return ValueType("other")


def size_bytes(type_: ValueType) -> int:
    return prod(type_.shape) * max(type_.element_bits, 8) // 8


def bytes_of(attribute: ir.Attribute, type_: ValueType) -> bytes | None:
    """The elements of a float or dense attribute. The bindings cannot give those of bf16, so this reads the text."""
    if isinstance(attribute, ir.FloatAttr):
        return np.array(attribute.value, type_.element).tobytes() if type_.dtype else None
    found = _DENSE.match(str(attribute))
    if size_bytes(type_) > _MOST_BYTES:
        return None
    if found is None or not type_.dtype or type_.dtype.startswith("V") or 1 < type_.element_bits < 8:
        return None
    if found[1].startswith('"0x'):
        data = bytes.fromhex(found[1][3:-1])
    else:
        data = b"".join(_element(text, type_) for text in _ELEMENT.findall(found[1]))
    return data * (size_bytes(type_) // len(data)) if data else b""


@lru_cache(maxsize=1024)
def _element(text: str, type_: ValueType) -> bytes:
    size = type_.element.itemsize
    if "float" in type_.dtype and not text.startswith("0x"):
        return np.array(float(text), type_.element).tobytes()
    value = int(text == "true") if text in ("true", "false") else int(text, 0)
    return (value % (1 << 8 * size)).to_bytes(size, "little")
