"""Matrix products in the layouts of mlir-aie's kernels. Each adds to C."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from ml_dtypes import bfloat16

from aiefold.errors import AiefoldError, UsageError
from aiefold.runtime.kernels.rounding import floor_to_bfloat16, round_to_bfp16
from aiefold.weights.elements import Array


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
    `rounding` is that of a vector kernel's bf16 C: floor unless given, or nearest with `through_bfp16`.
    """
    if micro_tile is not None and (len(micro_tile) != 3 or min(micro_tile) < 1):
        raise UsageError(f"a micro-tile is three positive sides (r, s, t), not {micro_tile}")
    if rounding not in (None, "floor", "nearest"):
        raise UsageError(f"rounding is 'floor' or 'nearest', not {rounding!r}")
    r, s, t = micro_tile or (1, 1, 1)
    if through_bfp16 and s % 8:
        raise UsageError("bfp16 blocks hold 8 values, so s must be a multiple of 8, as in micro_tile=(8, 8, 8)")
    rounds_down = rounding == "floor" or (rounding is None and not through_bfp16)

    def model(a: Array, b: Array, c: Array) -> None:
        sides = matmul_sides(a.size, b.size, c.size)
        if sides is None or sides[0] % r or sides[1] % s or sides[2] % t:
            raise AiefoldError(
                f"A {list(a.shape)}, B {list(b.shape)} and C {list(c.shape)} "
                f"make no product in whole {r}x{s}x{t} micro-tiles"
            )
        m, k, n = sides
        working = _working_type(a, b, k)
        left = untile(a, m, k, r, s, working)
        right = untile(b, k, n, s, t, working, b_column_major)
        if through_bfp16:
            left, right = round_to_bfp16(left), round_to_bfp16(right.T).T
        with np.errstate(all="ignore"):
            is_stepwise = micro_tile is None and c.dtype.kind not in "iu"
            product = _sum_in_order(left, right, c) if is_stepwise else left @ right
            tiles = _tile(product.T, t, r) if c_column_major else _tile(product, r, t)
            _accumulate(c, tiles, rounds_down and not is_stepwise)

    return model


def matmul_sides(a_size: int, b_size: int, c_size: int) -> tuple[int, int, int] | None:
    """(m, k, n) from the three element counts, which fix them even where the memrefs are flat."""
    if min(a_size, b_size, c_size) < 1:
        return None
    m = math.isqrt(a_size * c_size // b_size) or 1
    k, n = a_size // m, c_size // m
    return (m, k, n) if (m * k, k * n, m * n) == (a_size, b_size, c_size) else None


def matvec_scalar(a: Array, b: Array, c: Array) -> None:
    working = _working_type(a, b, b.size)
    _accumulate(c, a.reshape(c.size, b.size).astype(working) @ b.reshape(-1).astype(working))


def matvec_vectorized(a: Array, b: Array, c: Array) -> None:
    """A is [k/2][m][2]: a DMA transposes whole 4-byte words, so pairs of columns stay together."""
    matvec_scalar(a.reshape(-1, c.size, 2).swapaxes(0, 1), b, c)


def _working_type(a: Array, b: Array, k: int) -> type[np.generic]:
    """Only floats have BLAS. They are exact for integers while no sum can outgrow the mantissa."""
    if a.dtype.kind not in "iu" or b.dtype.kind not in "iu":
        return np.float32
    most = k << sum(8 * side.itemsize - (side.dtype.kind == "i") for side in (a, b))
    return np.float32 if most <= 2**24 else np.float64 if most <= 2**53 else np.int64


def untile(
    tiles: Array, rows: int, columns: int, height: int, width: int, dtype: type[np.generic], by_column: bool = False
) -> Array:
    """The plain matrix. `by_column` is the order of the micro-tiles, and of the elements in each."""
    if by_column:
        return untile(tiles, columns, rows, width, height, dtype).T
    grid = tiles.reshape(rows // height, columns // width, height, width)
    return grid.swapaxes(1, 2).astype(dtype, order="C").reshape(rows, columns)


def _tile(matrix: Array, height: int, width: int) -> Array:
    return matrix.reshape(matrix.shape[0] // height, height, -1, width).swapaxes(1, 2)


def _sum_in_order(left: Array, right: Array, c: Array) -> Array:
    """The scalar kernel keeps its running sum in C's type, so it rounds after every term."""
    total = np.zeros((len(left), right.shape[1]), c.dtype)
    for column, row in zip(left.T, right, strict=True):
        total = (total.astype(np.float32) + np.outer(column, row)).astype(c.dtype)
    return total


def _accumulate(c: Array, product: Array, rounds_down: bool = False) -> None:
    if c.dtype.kind in "iu":
        # Saturation is off unless a kernel turns it on. A float only wraps by way of int64.
        c += product.astype(np.int64, order="C").astype(c.dtype).reshape(c.shape)
        return
    total = c.astype(np.float32) + product.astype(np.float32, order="C").reshape(c.shape)
    c[...] = floor_to_bfloat16(total) if rounds_down and c.dtype == bfloat16 else total
