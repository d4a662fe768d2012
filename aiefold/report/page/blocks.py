"""Lays a pattern on its tensor as a bounded number of rectangles, in the order in which they are visited."""

from math import prod
from typing import NamedTuple

from aiefold.access import Pattern

MOST_BLOCKS = 256


class Box(NamedTuple):
    row: int
    column: int
    rows: int
    columns: int


class TensorGrid(NamedTuple):
    row_length: int
    #: A block is `height` runs of `run` elements, one below the other.
    height: int
    run: int
    block_count: int
    #: The blocks that are drawn, by their place in the order. One that passes the end of a row is several boxes.
    blocks: dict[int, list[Box]]
    #: How often each element is visited by loops of stride 0, which are not drawn.
    repeats: int


def lay_out(pattern: Pattern, shape: tuple[int, ...]) -> TensorGrid:
    once = Pattern(tuple(dim for dim in pattern.dims if dim.stride), pattern.offset).normalized()
    run = once.run_length
    outer = once.dims[:-1] if run > 1 else once.dims
    implied = next((dim.stride for dim in reversed(outer) if dim.stride > run), None)
    row_length = shape[-1] if len(shape) > 1 else implied or max(prod(shape), once.extent)
    height = 1
    if outer and outer[-1].stride == row_length and run <= row_length:
        height, outer = outer[-1].size, outer[:-1]
    starts = Pattern(outer, once.offset)
    blocks = {index: _boxes(starts.address(index), height, run, row_length) for index in _sample(starts.length)}
    return TensorGrid(row_length, height, run, starts.length, blocks, pattern.length // once.length)


def _sample(count: int) -> list[int]:
    """The first blocks show the inner loops, and the evenly spread rest the outer ones."""
    if count <= MOST_BLOCKS:
        return list(range(count))
    half = MOST_BLOCKS // 2
    return [*range(half), *(half + (count - 1 - half) * step // (half - 1) for step in range(half))]


def _boxes(start: int, height: int, run: int, row_length: int) -> list[Box]:
    row, column = divmod(start, row_length)
    opening = min(run, row_length - column) if column else 0
    whole, rest = divmod(run - opening, row_length)
    below = row + bool(opening)
    boxes = (
        Box(row, column, height, opening),
        Box(below, 0, whole * height, row_length),
        Box(below + whole, 0, height, rest),
    )
    return [box for box in boxes if box.rows and box.columns]
