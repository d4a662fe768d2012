"""A tensor's values by rows, with the grid that its format put them on."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from aiefold.weights.elements import Array
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.tensor import Tensor

Block: TypeAlias = tuple[int, int]
#: A side of a block that takes in every row, or every column.
ALL = 2**62

_BAND_ELEMENTS = 2**16
_CALIBRATED = ("GPTQ", "compressed-tensors")


class CodeGrid(NamedTuple):
    """Each block's values lie on 2^bits even steps, between plus and minus the largest of them."""

    bits: float
    block: Block
    is_calibrated: bool = False
    """GPTQ moves weights off their nearest steps, to make up for the rounding of others."""
    super_block: Block | None = None
    """Where the blocks' scales are quantized too, those that share a scale."""

    @property
    def levels(self) -> list[tuple[float, Block]]:
        """A block of small values is no finer than its scale, which has 4 bits at the least."""
        return [(self.bits, self.block), *([(4, self.super_block)] if self.super_block else [])]

    def transposed(self) -> "CodeGrid":
        return self._replace(block=self.block[::-1], super_block=self.super_block and self.super_block[::-1])


# Formats that give only values, by their type's name: an even grid that is as coarse.
_FORMATS = {
    r"bfp16ebs8": CodeGrid(7, (1, 8)),
    r".* .*e4m3": CodeGrid(5, (1, 32)),
    r".* .*e5m2": CodeGrid(4, (1, 32)),
    r"(MX|NV)FP4|.* .*e2m1|IQ4_NL": CodeGrid(3.5, (1, 32)),
    **{rf"Q{bits}_K": CodeGrid(bits, (1, 32), super_block=(1, 256)) for bits in (2, 3)},
    # A codebook gives up on inputs of little importance.
    **{rf"IQ{bits}_": CodeGrid(bits - 0.5, (1, 32), super_block=(1, 256)) for bits in (1, 2, 3)},
    **{rf"Q{bits}_[01]": CodeGrid(bits, (1, 32)) for bits in range(1, 9)},
    **{rf"[IT]?Q{bits}_": CodeGrid(bits, (1, 256)) for bits in range(1, 9)},
    r"q4nx": CodeGrid(4, (1, 32)),
    r"awq|.*\b4-bit|.* u?int4": CodeGrid(4, (1, ALL)),
    r".*\b8-bit|.* u?int8": CodeGrid(8, (ALL, ALL)),
    r".* u?int16": CodeGrid(16, (ALL, ALL)),
}


@dataclass(frozen=True, eq=False)
class Matrix:
    """A vector is a column, and further axes count as rows."""

    values: Array
    grid: CodeGrid | None = None
    """None for plain numbers."""
    codes: Array | None = None

    def rows(self, band: slice | Array) -> Array:
        return self.values[band].astype(np.float64)

    def part(self, rows: slice | Array, columns: slice = slice(None)) -> "Matrix":
        return Matrix(self.values[rows, columns], self.grid, None if self.codes is None else self.codes[rows, columns])

    def transposed(self) -> "Matrix":
        grid = self.grid and self.grid.transposed()
        return Matrix(self.values.T, grid, None if self.codes is None else self.codes.T)

    @cached_property
    def largest(self) -> float:
        """Of the finite values."""
        sizes = (abs(self.rows(band)) for band in bands(self.values.shape))
        return max((float(each.max(initial=0, where=np.isfinite(each))) for each in sizes), default=0.0)


@np.errstate(all="ignore")
def read_matrix(tensor: Tensor) -> Matrix:
    content, codes = tensor.load(), None
    if isinstance(content, QuantizedTensor):
        # Where one scale serves many rows, each has a copy.
        is_shared = content.bits >= 8 and (content.scales[1:] == content.scales[:-1]).sum() > 0.9 * content.scales.size
        block = (content.group_size, 1) if content.by_column else (1, content.group_size)
        grid: CodeGrid | None = CodeGrid(content.bits, (ALL, ALL) if is_shared else block)
        values, codes = _as_matrix(content.dequantize()), _as_matrix(content.codes)
    else:
        values = _as_matrix(content)
        grid = _grid_of_type(tensor.dtype) or _grid_of_values(values)
    return Matrix(values, grid and grid._replace(is_calibrated=tensor.dtype.startswith(_CALIBRATED)), codes)


def _as_matrix(array: Array) -> Array:
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1]) if array.ndim > 1 else array.reshape(-1, 1)


def _grid_of_type(dtype: str) -> CodeGrid | None:
    for pattern, grid in _FORMATS.items():
        if re.match(pattern, dtype):
            return grid.transposed() if "stored=kn" in dtype else grid
    return None


def _grid_of_values(values: Array) -> CodeGrid | None:
    """Floats that were decoded from 4 bits or from bfp16 still show it."""
    if values.dtype.name not in ("float32", "float16", "bfloat16") or values.shape[1] < 32 or values.size < 1024:
        return None
    sample = values[:: -(-len(values) // 64), : values.shape[1] // 32 * 32].astype(np.float32)
    if not np.isfinite(sample).all():
        return None
    ordered = np.sort(sample.reshape(-1, 32))
    distinct = 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1).max()
    if distinct <= 16:
        return CodeGrid(4, (1, ALL)) if distinct >= 8 else None
    blocks = sample.reshape(-1, 8)
    mantissas = np.ldexp(blocks, 8 - np.frexp(abs(blocks).max(axis=1, keepdims=True))[1])
    return _grid_of_type("bfp16ebs8") if (mantissas == mantissas.round()).all() else None


def bands(shape: tuple[int, ...], multiple: int = 1) -> Iterator[slice]:
    """Few enough rows to stay in cache. The first are fewer still, so that a wrong guess fails at little cost."""
    top, elements = 0, _BAND_ELEMENTS // 16
    while top < shape[0]:
        height = max(1, elements // max(1, shape[1]) // multiple) * multiple
        yield slice(top, top + height)
        top, elements = top + height, _BAND_ELEMENTS


def per_block(operation: np.ufunc, values: Array, block: Block) -> Array:
    """One number for each block. The last of a row or a column may be short."""
    for axis in (1, 0):
        if block[axis] > 1:
            values = operation.reduceat(values, np.arange(0, values.shape[axis], block[axis]), axis)
    return values


def spread(numbers: Array, block: Block, shape: tuple[int, ...]) -> Array:
    """Undoes `per_block`, as far as broadcasting does not."""
    for axis in (0, 1):
        if block[axis] > 1 and numbers.shape[axis] > 1:
            numbers = numbers.repeat(block[axis], axis)
    return numbers[: shape[0], : shape[1]]
