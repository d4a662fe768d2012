"""Matrix products in the layouts of mlir-aie's kernels. Each adds to C."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import numpy as np
from ml_dtypes import bfloat16

from aiefold.errors import AiefoldError, UsageError
from aiefold.runtime.kernels.rounding import floor_to_bfloat16, round_to_bfp16
from aiefold.weights.elements import Array, DType, Shape

_BFLOAT16 = np.dtype(bfloat16)
#: Where each element of plain A and B lies in its tile, where each of C's tile lies in the product, and the sums' type.
_Plan = tuple[Array, Array, Array, DType]


def matmul(
    micro_tile: tuple[int, int, int] | None,
    *,
    b_column_major: bool = False,
    c_column_major: bool = False,
    through_bfp16: bool = False,
    rounding: Literal["floor", "nearest"] | None = None,
) -> Callable[[Array, Array, Array], None]:
    """A model of C += A x B, for tiles stored as r x s, s x t and r x t micro-tiles.

    `micro_tile` is (r, s, t), or None for the scalar kernel, whose matrices are plain.
    `through_bfp16` rounds A and B to blocks that share an exponent, as AIE2P's emulation of bf16 does.
    `rounding` is the core's mode, for what is narrowed to bf16: floor unless given, or nearest with `through_bfp16`.
    """
    if micro_tile is not None and (len(micro_tile) != 3 or min(micro_tile) < 1):
        raise UsageError(f"a micro-tile is three positive sides (r, s, t), not {micro_tile}")
    if rounding not in (None, "floor", "nearest"):
        raise UsageError(f"rounding is 'floor' or 'nearest', not {rounding!r}")
    r, s, t = micro_tile or (1, 1, 1)
    if through_bfp16 and s % 8:
        raise UsageError("bfp16 blocks hold 8 values, so s must be a multiple of 8, as in micro_tile=(8, 8, 8)")
    rounds_down = rounding == "floor" or (rounding is None and not through_bfp16)

    def narrowed(values: Array, dtype: DType) -> Array:
        return floor_to_bfloat16(values) if rounds_down and dtype == _BFLOAT16 else values.astype(dtype, copy=False)

    def sum_in_order(left: Array, right: Array, source: DType, result: DType) -> Array:
        """The scalar kernel keeps its running sum in C's type. A product joins a sum of a wider type in its own."""
        total = np.zeros((len(left), right.shape[1]), result)
        for column, row in zip(left.T, right, strict=True):
            terms = np.outer(column, row)
            total = narrowed(
                total.astype(np.float32) + (terms if source == result else narrowed(terms, source)), result
            )
        return total

    @lru_cache(maxsize=16)
    def plan(a_size: int, b_size: int, c_shape: Shape, a_type: DType, b_type: DType) -> _Plan | None:
        sides = matmul_sides(a_size, b_size, math.prod(c_shape))
        if sides is None or sides[0] % r or sides[1] % s or sides[2] % t:
            return None
        m, k, n = sides
        a_order = untile(np.arange(a_size), m, k, r, s, np.intp)
        b_order = untile(np.arange(b_size), k, n, s, t, np.intp, b_column_major)
        c_order = untile(np.arange(m * n), m, n, r, t, np.intp, c_column_major).argsort(axis=None).reshape(c_shape)
        return a_order, b_order, c_order, _working_type(a_type, b_type, k)

    def model(a: Array, b: Array, c: Array) -> None:
        if (orders := plan(a.size, b.size, c.shape, a.dtype, b.dtype)) is None:
            raise AiefoldError(
                f"A {list(a.shape)}, B {list(b.shape)} and C {list(c.shape)} "
                f"make no product in whole {r}x{s}x{t} micro-tiles"
            )
        a_order, b_order, c_order, working = orders
        left, right = a.ravel()[a_order].astype(working), b.ravel()[b_order].astype(working)
        if through_bfp16:
            left, right = round_to_bfp16(left), round_to_bfp16(right.T).T
        if c.dtype.kind in "iu":
            c += _wrapped(left.dot(right), c.dtype).ravel()[c_order]
            return
        with np.errstate(all="ignore"):
            product = left.dot(right) if micro_tile else sum_in_order(left, right, a.dtype, c.dtype)
            total = c.astype(np.float32, copy=False) + product.astype(np.float32, copy=False).ravel()[c_order]
            c[...] = narrowed(total, c.dtype)

    return model


def matmul_by_bfp16(a: Array, b: Array, c: Array) -> None:
    """B is blocks of bfp16, stored [n/8][k/8][8 outputs]. The core rounds A down to such blocks, and C down to bf16."""
    blocks = np.ascontiguousarray(b).reshape(-1).view(np.uint8).reshape(-1, 9)
    # A is in micro-tiles of 8 x 8, so each 8 of its elements are already one block.
    with np.errstate(all="ignore"):
        right = np.ldexp(blocks[:, 1:].view(np.int8).astype(np.float32), blocks[:, :1].astype(np.int32) - 133)
        _BY_BLOCKS(round_to_bfp16(a.astype(np.float32).reshape(-1), floor=True), right, c)


def matmul_sides(a_size: int, b_size: int, c_size: int) -> tuple[int, int, int] | None:
    """(m, k, n) from the three element counts, which fix them even where the memrefs are flat."""
    if min(a_size, b_size, c_size) < 1:
        return None
    m = math.isqrt(a_size * c_size // b_size) or 1
    k, n = a_size // m, c_size // m
    return (m, k, n) if (m * k, k * n, m * n) == (a_size, b_size, c_size) else None


_BY_BLOCKS = matmul((8, 8, 8), b_column_major=True)


def matvec_scalar(a: Array, b: Array, c: Array) -> None:
    working = _working_type(a.dtype, b.dtype, b.size)
    c += _wrapped(a.astype(working, order="C").reshape(*c.shape, b.size).dot(b.ravel().astype(working)), c.dtype)


def matvec_vectorized(a: Array, b: Array, c: Array) -> None:
    """A is [k/2][m][2]: a DMA transposes whole 4-byte words, so pairs of columns stay together."""
    matvec_scalar(a.reshape(-1, c.size, 2).swapaxes(0, 1), b, c)


@lru_cache(maxsize=256)
def _working_type(a: DType, b: DType, k: int) -> DType:
    """Only floats have BLAS. They are exact for integers while no sum can outgrow the mantissa."""
    if a.kind not in "iu" or b.kind not in "iu":
        return np.dtype(np.float32)
    most = k << sum(8 * side.itemsize - (side.kind == "i") for side in (a, b))
    return np.dtype(np.float32 if most <= 2**24 else np.float64 if most <= 2**53 else np.int64)


def untile(
    tiles: Array, rows: int, columns: int, height: int, width: int, dtype: type[np.generic], by_column: bool = False
) -> Array:
    """The plain matrix. `by_column` is the order of the micro-tiles, and of the elements in each."""
    if by_column:
        return untile(tiles, columns, rows, width, height, dtype).T
    grid = tiles.reshape(rows // height, columns // width, height, width)
    return grid.swapaxes(1, 2).astype(dtype, order="C").reshape(rows, columns)


def _wrapped(sums: Array, dtype: DType) -> Array:
    """Saturation is off unless a kernel turns it on. A float only wraps by way of an integer that holds it."""
    return sums.astype(np.int32 if sums.itemsize == 4 else np.int64).astype(dtype, copy=False)
