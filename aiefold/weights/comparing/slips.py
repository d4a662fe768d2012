"""The usual slips of a conversion. One is named only if undoing it leaves no more than quantization error."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aiefold.weights.comparing.matrix import ALL, Block, CodeGrid, Matrix, bands, per_block, spread
from aiefold.weights.comparing.precision import Rows, excess
from aiefold.weights.elements import Array
from aiefold.weights.rotary import ROTARY_ORDERS, Rotary, source_rows

SlipKind: TypeAlias = Literal["transposed", "rotary order", "nibble order", "missing scale", "offset"]
_Fit: TypeAlias = Literal["factor", "offset", "both"]

_AWQ_WORD, _GGUF_BLOCK = np.arange(8).reshape(4, 2).T.ravel(), np.arange(32).reshape(16, 2).T.ravel()
_NIBBLE_ORDERS = [
    ("the two of a byte are swapped", np.array([1, 0])),
    ("the eight of a word are reversed", np.arange(8)[::-1]),
    *(("AWQ's order 0,2,4,6,1,3,5,7", order) for order in (_AWQ_WORD, _AWQ_WORD.argsort())),
    ("GGUF's i and i+16 are swapped", np.roll(np.arange(32), 16)),
    *(("GGUF's i and i+16 as neighbours", order) for order in (_GGUF_BLOCK, _GGUF_BLOCK.argsort())),
]
_LARGEST_HEAD = 512
# With fewer values than this for each number that it fits, a fit would mend what is no slip.
_LEAST_BLOCK = 8
_GROUP = (1, 32)


class Remedy(NamedTuple):
    kind: SlipKind
    detail: str
    rows: Rows
    """The subject with the slip undone."""
    grid: CodeGrid | None
    is_fit: bool = False


def find_remedy(first: Matrix, second: Matrix, rotary: Rotary | None) -> tuple[Remedy, Matrix] | None:
    """The remedy, and the side that the other then equals. Either may have the slip."""
    # Codes may have been quantized before they reached a finer format, or plain floats, which leaves no trace.
    for fallback in ([] if first.grid or second.grid else [CodeGrid(8, _GROUP)], [CodeGrid(4, (1, ALL))]):
        before = math.inf
        if first.values.shape == second.values.shape:
            before = excess(first.rows, second, fallback + [each.grid for each in (first, second) if each.grid])
        if before <= 1:
            return None
        # What was nearly good enough is not mended by chance.
        limit = min(1, before / 2)
        for remedies in (_transposings, partial(_reorderings, rotary), _rescalings):
            for subject, other in ((first, second), (second, first)):
                for remedy in remedies(subject, other):
                    grids = fallback + [grid for grid in (remedy.grid, other.grid) if grid]
                    if excess(remedy.rows, other, grids, limit) <= limit and _follows(remedy, other):
                        return remedy, other
    return None


def _transposings(subject: Matrix, other: Matrix) -> Iterator[Remedy]:
    turned, (height, width) = subject.transposed(), other.values.shape
    if turned.values.shape == (height, width):
        yield Remedy("transposed", "", turned.rows, turned.grid)
    if subject.values.shape == (height, width) and 1 not in (height, width) and height != width:

        def rows(band: slice) -> Array:
            return np.asarray(turned.values.flat[band.start * width : band.stop * width], np.float64).reshape(-1, width)

        yield Remedy("transposed", "the transpose's values under the same shape", rows, None)


def _reorderings(rotary: Rotary | None, subject: Matrix, other: Matrix) -> Iterator[Remedy]:
    if subject.values.shape != other.values.shape:
        return
    height, width = subject.values.shape
    if rotary and rotary.heads and rotary.head_size and rotary.rotated:
        yield from _rotary_orders(subject, rotary.heads, rotary.head_size, rotary.rotated)
    for detail, order in _NIBBLE_ORDERS:
        if len(order) <= width:
            rows = partial(_picked, subject.values, np.arange(height), _repeated(order, width))
            yield Remedy("nibble order", f"{detail}, along a row", rows, subject.grid)
        if len(order) <= height and width >= 2 * _LEAST_BLOCK and (subject.grid or other.grid):
            # The codes changed rows and their scales did not, so those are found anew.
            codes = subject.values if subject.codes is None else subject.codes
            rows = partial(_picked, codes, _repeated(order, height), slice(None))
            fitted = _fitter(rows, other, _group_of(subject, 2))("both")
            yield Remedy("nibble order", f"{detail}, across rows", fitted, subject.grid, is_fit=True)
    for size in range(4, min(height, _LARGEST_HEAD) + 1, 2):
        if height % size == 0:
            yield from _rotary_orders(subject, height // size, size, size)


def _rotary_orders(subject: Matrix, heads: int, size: int, rotated: int) -> Iterator[Remedy]:
    for order in ROTARY_ORDERS if heads * size <= len(subject.values) else ():
        places = source_rows(len(subject.values), heads, size, rotated, order)
        rows = partial(_picked, subject.values, places, slice(None))
        yield Remedy("rotary order", f"in heads of {size} rows", rows, subject.grid)


def _rescalings(subject: Matrix, other: Matrix) -> Iterator[Remedy]:
    if (shape := subject.values.shape) != other.values.shape:
        return
    blocks = {(ALL, ALL): "the tensor", (1, ALL): "each row", (ALL, 1): "each column"}
    for numbers in (2, 1):
        blocks.setdefault(_group_of(subject, numbers), "each group")
    fitters = {
        block: _fitter(subject.rows, other, block)
        for block in blocks
        if math.prod(map(min, block, shape)) >= _LEAST_BLOCK
    }
    for block, fitter in fitters.items():
        yield Remedy("missing scale", f"a factor for {blocks[block]}", fitter("factor"), subject.grid, is_fit=True)
    for block, fitter in fitters.items():
        yield Remedy("offset", f"one for {blocks[block]}", fitter("offset"), subject.grid, is_fit=True)
    if (block := _group_of(subject, 2)) in fitters and math.prod(map(min, block, shape)) >= 2 * _LEAST_BLOCK:
        # A scale of 0 leaves nothing of the values, but the codes are still there.
        fitter = fitters[block] if subject.codes is None else _fitter(Matrix(subject.codes).rows, other, block)
        yield Remedy("missing scale", "a factor and an offset for each group", fitter("both"), subject.grid, True)


def _fitter(rows: Rows, other: Matrix, block: Block) -> Callable[[_Fit], Rows]:
    """Brings each block as near to the other's as least squares can."""

    def sums(x: Array, y: Array) -> Array:
        return np.array([per_block(np.add, each, block) for each in (np.ones_like(x), x, y, x * x, x * y, y * y)])

    @cache
    def sums_of_all() -> Array:
        return np.asarray(sum(sums(rows(band), other.rows(band)) for band in bands(other.values.shape)))

    def fitted(fit: _Fit, band: slice) -> Array:
        values = rows(band)
        count, x, y, xx, xy, yy = sums_of_all() if block[0] == ALL else sums(values, other.rows(band))
        noise_x, noise_y = 1e-12 * xx, 1e-12 * yy
        if fit != "factor":
            xx, xy, yy = xx - x * x / count, xy - x * y / count, yy - y * y / count
        # A factor of 0 would turn anything into a block that was wiped.
        factors = np.where((xx > noise_x) & (yy > noise_y) & (fit != "offset"), xy / xx, 1)
        offsets = (y - factors * x) / count * (fit != "factor")
        return np.asarray(values * spread(factors, block, values.shape) + spread(offsets, block, values.shape))

    return lambda fit: partial(fitted, fit)


def _follows(remedy: Remedy, other: Matrix) -> bool:
    """Any two tensors that are nearly constant, as norms are, fit each other. The variation must fit too."""
    if not remedy.is_fit:
        return True
    pairs = ((remedy.rows(band), other.rows(band)) for band in bands(other.values.shape))
    residual, variation = np.sum([(np.square(a - b).sum(), b.var() * b.size) for a, b in pairs], axis=0)
    return bool(residual < variation / 4)


def _group_of(matrix: Matrix, numbers: int) -> Block:
    """The block to fit so many numbers to. Groups of a size that is not known are taken for multiples of 32."""
    return matrix.grid.block if matrix.grid and numbers * _LEAST_BLOCK <= math.prod(matrix.grid.block) < ALL else _GROUP


def _picked(values: Array, rows: Array, columns: Array | slice, band: slice) -> Array:
    return values[rows[band]][:, columns].astype(np.float64)


def _repeated(order: Array, length: int) -> Array:
    places, whole = np.arange(length), length // len(order) * len(order)
    places[:whole] = places[:whole].reshape(-1, len(order))[:, order].ravel()
    return places
