"""An array as a memref holds it, or the reason why it cannot be one."""

import math

import numpy as np
from numpy.typing import ArrayLike

from aiefold.model.core_code import ValueType
from aiefold.weights.elements import (
    Array,
    DType,
    Shape,
    cast_with_losses,
    first_marked,
    is_ml_dtype,
    is_real,
    is_stored_alike,
)
from aiefold.weights.npy import recorded_type

#: Of a buffer that only a stream describes. It takes any numbers, as their bytes.
UNTYPED = ValueType("other", "uint8", (-1,))


class MismatchError(Exception):
    """Its arguments are the reasons, each a sentence about the array."""


def conform(value: ArrayLike, memref: ValueType, *, cast: bool) -> Array:
    """C-contiguous and native, with the memref's dtype and shape. It may share the value's memory."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise MismatchError(f"it is not an array: {error}") from None
    dtype = memref.element
    array = _with_type_restored(np.require(array, array.dtype.newbyteorder("="), ("C", "A")), dtype)
    if memref == UNTYPED:
        # Python's own numbers have no width, so numpy's choice would be a guess.
        if not hasattr(value, "dtype") or array.dtype.kind not in "biufV" or array.dtype.hasobject:
            raise MismatchError("its type is not known, so it must be a numpy array of numbers")
        if cast:
            raise MismatchError("--cast has no type to convert it to; give one with --type or --design")
        return array
    found = f"it is {array.dtype}{list(array.shape)}"
    reasons = []
    try:
        array = _converted(array, dtype, cast)
    except MismatchError as mismatch:
        reasons.append(f"{found}; {mismatch}")
    try:
        array = array.reshape(_shape_for(array.shape, memref.shape))
    except MismatchError as mismatch:
        reasons.append(f"{found}; {mismatch}")
    if reasons:
        raise MismatchError(*reasons)
    return array


def _with_type_restored(array: Array, wanted: DType) -> Array:
    """.npy has no name for bfloat16 or for a block of floats, so numpy loads them as plain bytes."""
    stored = array.dtype
    if (recorded := recorded_type(stored)) is not None:
        return array.view(recorded)
    if is_ml_dtype(wanted) and stored.type is np.void and not stored.names and stored.itemsize == wanted.itemsize:
        return array.view(wanted)
    if wanted.type is np.void and stored == np.uint8 and array.size % wanted.itemsize == 0:
        is_by_rows = array.ndim > 0 and array.shape[-1] % wanted.itemsize == 0
        blocks = (array if is_by_rows else array.reshape(-1)).view(wanted)
        return blocks[..., 0] if blocks.ndim > 1 and blocks.shape[-1] == 1 else blocks
    return array


def _converted(array: Array, dtype: DType, cast: bool) -> Array:
    if is_stored_alike(array.dtype, dtype):
        return array.view(dtype)
    if dtype.type is np.void:
        raise MismatchError(f"give its blocks as uint8, {dtype.itemsize} bytes each")
    if not is_real(array.dtype):
        raise MismatchError("only real numbers can be converted")
    if not cast:
        raise MismatchError("convert it, or pass --cast (cast=True in Python)")
    converted, is_lost = cast_with_losses(array, dtype)
    if is_lost.any():
        raise MismatchError(f"{first_marked(array, is_lost)} does not fit {dtype}")
    return converted


def _shape_for(given: Shape, wanted: Shape) -> Shape:
    size, known = math.prod(given), math.prod(side for side in wanted if side >= 0)
    if -1 not in wanted and size != known:
        raise MismatchError(f"that is {size:,} elements, not {known:,}")
    if len(wanted) <= 1:
        return (size,) * len(wanted)
    if len(given) <= 1:
        is_determined = -1 not in wanted or (wanted.count(-1) == 1 and known > 0 and size % known == 0)
        return wanted if is_determined else (size,)
    if len(given) != len(wanted) or any(side not in (-1, found) for found, side in zip(given, wanted, strict=True)):
        advice = "transpose it" if given[::-1] == wanted else "reshape it"
        raise MismatchError(f"{advice}, or flatten it if its elements are already in order")
    return given
