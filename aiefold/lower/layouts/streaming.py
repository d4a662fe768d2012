"""Packing a tensor band by band, so that neither it nor the result is ever whole in memory."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import lru_cache
from math import prod

import numpy as np

from aiefold.access import Dim, Pattern
from aiefold.errors import AiefoldError, InternalError
from aiefold.lower.gathering import flat_bytes, gather
from aiefold.lower.layouts.bands import BAND_VALUES
from aiefold.lower.layouts.bfp16 import Bfp16
from aiefold.lower.layouts.copy import Copy
from aiefold.lower.layouts.layout import Layout
from aiefold.weights.elements import Array, Bytes, DType, Shape
from aiefold.weights.quantized import QuantizedTensor

#: Takes bytes of the result, after their offset in it. Several threads call it.
Write = Callable[[int, Bytes], None]

_BANDS_KEPT_MAPPED = 64


def matrices_of(layout: Layout, shape: Shape) -> tuple[int, int, int]:
    """How many matrices a tensor is, as a layer's experts are several, and their rows and columns."""
    if isinstance(layout, Copy) and not layout.transpose:
        return 1, prod(shape[:-1]), prod(shape[-1:])
    if len(shape) not in (2, 3):
        raise AiefoldError(f"this layout holds a matrix or a stack of them, not shape {list(shape)}")
    return prod(shape[:-2]), shape[-2], shape[-1]


@lru_cache(256)
def packed_form(layout: Layout, shape: Shape, dtype: DType) -> tuple[Shape, DType]:
    """The result's shape and type, from packing one tile. Refuses what the layout would, whatever the values."""
    sides = matrices_of(layout, shape)[1:]
    tile = replace(layout, shape=None).pack(np.zeros(layout.multiples, dtype))
    if isinstance(layout, Copy):
        return (*shape[:-2], *sides[::-1]) if layout.transpose else shape, tile.dtype
    padded = layout.padded_shape(sides)
    elements = prod(padded) // prod(layout.multiples) * tile.size
    is_in_place = isinstance(layout, Bfp16) and layout.order == "in-place"
    rows = padded[layout.outer_axis] if is_in_place else elements // tile.shape[1]
    return (*shape[:-2], rows, elements // rows), tile.dtype


def pack_in_bands(
    layout: Layout, weight: Array | QuantizedTensor, size_bytes: int, write: Write, pool: Executor
) -> None:
    """Writes the bytes that `layout.pack` gives for each matrix, which are `size_bytes` in all."""
    shape = weight.codes.shape if isinstance(weight, QuantizedTensor) else weight.shape
    count, *sides = matrices_of(layout, shape)
    if isinstance(weight, QuantizedTensor) and count == 1 and weight.codes.ndim == 2:
        matrices: list[Array | QuantizedTensor] = [weight]
    elif isinstance(weight, QuantizedTensor) and list(shape) == [count, *sides]:
        matrices = [weight[np.array(index)] for index in range(count)]
    else:
        values = weight.dequantize() if isinstance(weight, QuantizedTensor) else weight
        matrices = list(values.reshape(count, *sides))
    for index, matrix in enumerate(matrices if size_bytes else ()):
        start = index * size_bytes // count
        try:
            _pack_matrix(layout, matrix, (sides[0], sides[1]), start, size_bytes // count, write, pool)
        except AiefoldError:
            # The refusal of a band counts its places from the band's corner.
            layout.pack(matrix)
            raise


def _pack_matrix(
    layout: Layout,
    matrix: Array | QuantizedTensor,
    sides: tuple[int, int],
    start: int,
    size_bytes: int,
    write: Write,
    pool: Executor,
) -> None:
    axis, padded, of_band = layout.outer_axis, layout.padded_shape(sides), replace(layout, shape=None)
    runs, least = layout.runs, layout.multiples[axis]
    step = least * max(1, BAND_VALUES // (least * padded[1 - axis]))
    if axis and isinstance(matrix, QuantizedTensor) and not matrix.by_column:
        # Bands would cut its groups.
        step = padded[axis]

    def pack_band(first: int) -> None:
        if not axis:
            band = matrix[first : first + step]
        else:
            band = matrix.T[first : first + step].T if step < sides[axis] else matrix
        tiles = flat_bytes(of_band.pack(band))
        if tiles.size * padded[axis] != size_bytes * min(step, padded[axis] - first):
            raise InternalError(f"a band has {tiles.size:,} bytes, which is not its share of {size_bytes:,}")
        for run, data in enumerate(tiles.reshape(runs, -1)):
            write(start + (run * padded[axis] + first) * size_bytes // (runs * padded[axis]), data)
        if not axis and (first // step + 1) % _BANDS_KEPT_MAPPED == 0:
            _unmap_pages(matrix)

    firsts = range(0, sides[axis], step)
    for _ in pool.map(pack_band, firsts) if len(firsts) > 1 else map(pack_band, firsts):
        pass


def gather_in_bands(source: Array, order: Sequence[Pattern], write: Write, pool: Executor) -> None:
    """Writes the bytes that `gather` gives."""
    bands = bands_of(order)
    list(pool.map(lambda start: write(start * source.itemsize, flat_bytes(gather(source, bands[start]))), bands))


def bands_of(order: Sequence[Pattern]) -> dict[int, list[Pattern]]:
    """In order, each by the place of its first element in the result."""
    bands: dict[int, list[Pattern]] = {}
    start = end = 0
    for piece in (piece for pattern in order for piece in _cut(pattern.normalized())):
        start = end if end + piece.length - start > BAND_VALUES else start
        bands.setdefault(start, []).append(piece)
        end += piece.length
    return bands


def _cut(pattern: Pattern) -> Iterator[Pattern]:
    """Into pieces of at most a band, in order."""
    if pattern.length <= BAND_VALUES:
        yield pattern
        return
    (size, stride), inner = pattern.dims[0], pattern.dims[1:]
    step = max(1, BAND_VALUES * size // pattern.length)
    for turn in range(0, size, step):
        turns = Dim(min(step, size - turn), stride)
        yield from _cut(Pattern((turns, *inner), pattern.offset + turn * stride).normalized())


def _unmap_pages(array: object) -> None:
    """Pages of a mapped file count as this process's memory. Dropped, they come back from the cache when read."""
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, memoryview) and array.readonly and isinstance(array.obj, mmap.mmap):
        array.obj.madvise(mmap.MADV_DONTNEED)
