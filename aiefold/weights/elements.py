"""Element types, and bytes as arrays of them."""

import math
import re
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

MAX_RANK = 32

# Files pack these, lowest bits first; in memory each value takes a byte.
_PACKED_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}


def dtype_named(name: str) -> DType | None:
    """The numeric type of numpy or ml_dtypes that has exactly this name."""
    kind = vars(ml_dtypes).get(name) or np.sctypeDict.get(name)
    if not (isinstance(kind, type) and issubclass(kind, np.generic)):
        return None
    dtype = np.dtype(kind)
    return dtype if dtype.name == name and is_numeric(dtype) else None


def is_ml_dtype(dtype: DType) -> bool:
    return dtype.type.__module__.startswith("ml_dtypes")


def is_numeric(dtype: DType) -> bool:
    # numpy's long doubles have no portable layout.
    return dtype.kind in "biu" or dtype.char in "efdFD" or is_ml_dtype(dtype)


def can_hold_codes(dtype_name: str) -> bool:
    """Whether quantized weights are stored in this type: an integer of up to 32 bits, or a float of up to 8."""
    return re.fullmatch(r"u?int(2|4|8|16|32)|float[468]_\w+", dtype_name) is not None


def is_shape(sides: object) -> bool:
    """Whether a file's value is a list of sides that numpy can make an array of."""
    return (
        isinstance(sides, list | tuple)
        and len(sides) <= MAX_RANK
        and all(type(side) is int and side >= 0 for side in sides)
        and math.prod(filter(None, sides)) < 2**56
    )


def element_bits(dtype: DType) -> int:
    return _PACKED_BITS.get(dtype.name, 8 * dtype.itemsize)


def is_real(dtype: DType) -> bool:
    return dtype.kind in "biuf" or is_ml_dtype(dtype)


def is_stored_alike(given: DType, wanted: DType) -> bool:
    """MLIR's integers have no sign, so its i8, which comes here as int8, takes uint8 as it is."""
    return given == wanted or (given.kind + wanted.kind == "ui" and given.itemsize == wanted.itemsize)


def cast_with_losses(values: Array, dtype: DType) -> tuple[Array, Array]:
    """The values in another type, and which are lost: those that no integer equals, or that become infinite."""
    with np.errstate(all="ignore"):
        if "int" not in dtype.name and dtype.kind != "b":
            result = values.astype(dtype)
            return result, np.isfinite(values) & ~np.isfinite(result)
        values = values if values.dtype.kind in "iu" else values.astype(np.float64)
        span = 2 ** (1 if dtype.kind == "b" else element_bits(dtype))
        least = -span // 2 if dtype.name.startswith("int") else 0
        # Both bounds are powers of two, which a float holds exactly.
        fits = (values >= least) & (values < least + span)
        if values.dtype.kind == "f":
            fits &= values == np.floor(values)
        return values.astype(dtype), ~fits


def first_marked(values: Array, marked: Array) -> str:
    """As in "1e+06 at [2, 0]"."""
    place = np.unravel_index(marked.argmax(), marked.shape)
    value = values[place] if values.dtype.kind in "iu" else f"{float(values[place]):g}"
    return f"{value} at {list(map(int, place))}"


def stored_bytes(dtype: DType, shape: Shape) -> int:
    return (math.prod(shape) * element_bits(dtype) + 7) // 8


def unpack_bits(packed: Bytes, bits: int) -> Bytes:
    """One byte for each `bits`-wide field along the last axis, lowest bits first."""
    per_byte = 8 // bits
    # Each byte becomes a word, in which each field moves to a byte of its own. That spares numpy strided stores.
    words = packed.astype(f"<u{per_byte}", order="C")
    for step in (4, 2, 1):
        if step < per_byte:
            words |= words << step * (8 - bits)
    fields: Bytes = words.view(np.uint8)
    fields &= (1 << bits) - 1
    return fields


def fields_of(words: Array, bits: int, count: int) -> Bytes:
    """The first `count` fields of each row of words or bytes, lowest bits first."""
    return np.ascontiguousarray(unpack_bits(np.ascontiguousarray(words).view(np.uint8), bits)[:, :count])


def decode(data: Bytes, dtype: DType, shape: Shape) -> Array:
    """The array that `data` holds, sharing its memory unless the values are packed or misaligned."""
    bits = element_bits(dtype)
    if bits < 8:
        data = unpack_bits(data, bits)[: math.prod(shape)]
    return np.require(data.view(dtype), requirements="A").reshape(shape)
