"""Codes of any type and rank, with one scale and one zero point for each block of them."""

import math

import numpy as np
from numpy.typing import NDArray

from aiefold.weights.elements import Array, Shape

SCALE_TYPES = ("float32", "float16", "bfloat16", "float8_e8m0fnu")

_CHUNK_ELEMENTS = 2**18


def grid_of(shape: Shape, block: Shape) -> Shape:
    """The number of blocks along each axis. The last may be short."""
    return tuple(-(-side // block_side) for side, block_side in zip(shape, block, strict=True))


def fills_grid(shape: Shape, grid: Shape) -> bool:
    """Writers keep or drop the sides of 1 as they please."""
    return [side for side in shape if side != 1] == [side for side in grid if side != 1]


def dequantize_blocks(codes: Array, scales: Array, zero_points: Array | None, block: Shape) -> NDArray[np.float32]:
    """`(code - zero_point) * scale`. The scales and zero points fill the grid of blocks."""
    values = np.atleast_1d(codes.astype(np.float32))
    block = block or (1,)
    grid = grid_of(values.shape, block)
    rows = max(1, _CHUNK_ELEMENTS // max(1, math.prod(values.shape[1:])))

    def for_band(start: int, each_block: Array) -> Array:
        spread = each_block.reshape(grid)[np.arange(start, min(start + rows, len(values))) // block[0]]
        spread = spread.astype(np.float32)
        for axis in (axis for axis in range(1, len(grid)) if grid[axis] > 1):
            spread = spread.take(np.arange(values.shape[axis]) // block[axis], axis)
        return spread

    # A scale that is not finite is the file's to have; the statistics count the result.
    with np.errstate(all="ignore"):
        for start in range(0, len(values) if values.size else 0, rows):
            if zero_points is not None:
                values[start : start + rows] -= for_band(start, zero_points)
            values[start : start + rows] *= for_band(start, scales)
    return values.reshape(codes.shape)
