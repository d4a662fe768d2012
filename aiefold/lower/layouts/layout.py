"""What every layout does around its own format: check the matrix, convert its type, pad it and crop it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16

from aiefold.errors import AiefoldError, UsageError
from aiefold.lower.gathering import flat_bytes
from aiefold.lower.layouts.tiling import Sides
from aiefold.weights.elements import Array, Bytes, DType, Shape, cast_with_losses, dtype_named, first_marked
from aiefold.weights.quantized import QuantizedTensor

_FLOATS = ("bfloat16", "float16", "float32", "float64")
_CHUNK_ELEMENTS = 2**18


@dataclass(frozen=True, kw_only=True)
class Layout(ABC):
    """A layout's fields are its options."""

    #: Of the plain matrix, as it is stored. Packed bytes do not tell it.
    shape: Sides | None = None
    #: Of the plain matrix. Packing rounds floats to it.
    dtype: str | None = None
    pad: bool = False

    def __post_init__(self) -> None:
        if self.dtype is not None and dtype_named(self.dtype) is None:
            raise UsageError(f"dtype is a type such as bfloat16 or int8, not {self.dtype!r}")

    @property
    @abstractmethod
    def multiples(self) -> Sides:
        """What the stored matrix's sides must be multiples of."""

    @property
    @abstractmethod
    def outer_axis(self) -> int:
        """The stored matrix's axis along which the outermost index of the tiles runs."""

    @property
    def runs(self) -> int:
        """Into how many runs of bytes, one for each array column, that index is dealt."""
        return 1

    @abstractmethod
    def encode(self, matrix: Array) -> Array:
        """Packs a C-contiguous matrix of whole tiles."""

    @abstractmethod
    def decode(self, packed: Array, shape: Sides) -> Array:
        """The matrix of whole tiles."""

    def pack(self, weight: Array | QuantizedTensor) -> Array:
        matrix = weight.dequantize() if isinstance(weight, QuantizedTensor) else weight
        shape = self.padded_shape(matrix.shape)
        matrix = np.ascontiguousarray(matrix, matrix.dtype if matrix.dtype.isnative else matrix.dtype.newbyteorder())
        if self.dtype not in (None, matrix.dtype.name):
            matrix = rounded(matrix, np.dtype(self.dtype))
        return self.encode(padded(matrix, shape))

    def unpack(self, packed: Array) -> Array:
        if self.shape is None:
            raise UsageError("unpacking needs the shape of the plain matrix, as in shape=192x576")
        matrix = self.decode(np.ascontiguousarray(packed), self.padded_shape(self.shape))
        return np.ascontiguousarray(matrix[: self.shape[0], : self.shape[1]])

    def largest_error(self, weight: Array | QuantizedTensor, packed: Array) -> float:
        """The largest change from a value of the weight to what `packed` holds for it."""
        # Tiling alone changes no value.
        if self.dtype is None or (not isinstance(weight, QuantizedTensor) and weight.dtype.name == self.dtype):
            return 0.0
        exact = weight.dequantize() if isinstance(weight, QuantizedTensor) else weight
        chunks = np.array_split(exact, -(-exact.size // _CHUNK_ELEMENTS))
        return max(largest_change(each, each.astype(self.dtype)) for each in chunks)

    def padded_shape(self, shape: Shape) -> Sides:
        if len(shape) != 2 or min(shape) < 1:
            raise AiefoldError(f"a layout holds a matrix of at least one element, not shape {list(shape)}")
        if self.shape not in (None, shape):
            raise AiefoldError(f"the matrix is {list(shape)}, but the layout says shape {list(self.shape or ())}")
        rows, columns = (side + -side % multiple for side, multiple in zip(shape, self.multiples, strict=True))
        if (rows, columns) != shape and not self.pad:
            raise AiefoldError(
                f"the matrix is {list(shape)}, and the layout needs multiples of {list(self.multiples)}; "
                f"the option pad fills it with zeros to {[rows, columns]}"
            )
        return rows, columns


@contextmanager
def about(label: str) -> Iterator[None]:
    """Names the tensor in a layout's refusal, which speaks only of "the matrix"."""
    try:
        yield
    except AiefoldError as error:
        if type(error) not in (AiefoldError, UsageError) or error.position:
            raise
        raise type(error)(f"{label}: {error.message}") from None


def largest_change(before: Array, after: Array) -> float:
    """A NaN or an infinity that stays is no change."""
    changes: Array = before.astype(np.float64 if max(before.itemsize, after.itemsize) > 4 else np.float32)
    with np.errstate(invalid="ignore"):
        changes -= after
    return float(np.fmax.reduce(np.abs(changes, out=changes), axis=None, initial=0))


def padded(matrix: Array, shape: Sides) -> Array:
    if matrix.shape == shape:
        return matrix
    larger = np.zeros(shape, matrix.dtype)
    larger[: matrix.shape[0], : matrix.shape[1]] = matrix
    return larger


def rounded(matrix: Array, dtype: DType) -> Array:
    """To nearest-even. A finite value never becomes infinite."""
    if matrix.dtype.name not in _FLOATS or dtype.name not in _FLOATS:
        raise AiefoldError(f"cannot convert {matrix.dtype} to {dtype}: dtype converts among {', '.join(_FLOATS)}")
    matrix = _widened(matrix)
    if matrix.dtype == np.float32 and dtype == bfloat16:
        result = matrix.astype(bfloat16)
        if _is_finite(result, 0x7F80):
            return result
    result, overflowed = cast_with_losses(matrix, dtype)
    if overflowed.any():
        raise AiefoldError(f"{first_marked(matrix, overflowed)} is too large for {dtype}")
    return result


def encodable(matrix: Array) -> Array:
    """The same values in a type that the native encoders read."""
    matrix = _widened(matrix)
    if matrix.dtype not in (bfloat16, np.float32):
        advice = "; dtype=float32 converts it" if matrix.dtype == np.float64 else ""
        raise AiefoldError(f"block formats encode bfloat16, float16 and float32, not {matrix.dtype}{advice}")
    return matrix


def _widened(matrix: Array) -> Array:
    """float16 as float32, by its bits: numpy's own conversion takes five times as long."""
    if matrix.dtype != np.float16:
        return matrix
    if not _is_finite(matrix, 0x7C00):
        return matrix.astype(np.float32)
    bits = np.left_shift(matrix.view(np.int16), 13, dtype=np.int32)
    # The shift has left three copies of the sign in the exponent, which also lacks the difference of the biases.
    bits &= ~0x70000000
    values: Array = bits.view(np.float32)
    values *= np.float32(2.0**112)
    return values


def _is_finite(halves: Array, infinity_bits: int) -> bool:
    return bool((halves.view(np.uint16) & 0x7FFF).max(initial=0) < infinity_bits)


def unencodable(matrix: Array, what: str = "the matrix") -> AiefoldError:
    """The refusal of a matrix whose values, once rounded to bfloat16, are not all finite."""
    with np.errstate(all="ignore"):
        wrong = ~np.isfinite(matrix)
        if not wrong.any():
            wrong = ~np.isfinite(matrix.astype(bfloat16))
    return AiefoldError(f"the format cannot hold {first_marked(matrix, wrong)} of {what} ({wrong.sum():,} in all)")


def exact_bytes(packed: Array, count: int, shape: Sides) -> Bytes:
    if packed.nbytes != count:
        raise AiefoldError(f"{list(shape)} takes {count:,} bytes in this layout, and there are {packed.nbytes:,}")
    return flat_bytes(packed)
