"""Tiles within tiles, as one access pattern."""

from typing import NamedTuple

from aiefold.access import Dim, Pattern
from aiefold.errors import UsageError
from aiefold.lower.gathering import gather
from aiefold.weights.elements import Array

Sides = tuple[int, int]


class Level(NamedTuple):
    """Cuts each piece of the level above into pieces of these rows and columns."""

    sides: Sides
    column_major: bool = False


def tiling(sides: Sides, *levels: Level, transposed: bool = False) -> Pattern:
    """Reads a matrix level by level, outermost first. `transposed` means that it is stored column by column."""
    row_step, column_step = (1, sides[0]) if transposed else (sides[1], 1)
    dims: list[Dim] = []
    for (rows, columns), column_major in levels:
        if sides[0] % rows or sides[1] % columns:
            raise UsageError(f"a tile of {sides[0]} x {sides[1]} is no whole number of {rows} x {columns} pieces")
        down, across = Dim(sides[0] // rows, rows * row_step), Dim(sides[1] // columns, columns * column_step)
        dims += (across, down) if column_major else (down, across)
        sides = rows, columns
    return Pattern(tuple(dims))


def dealt(pattern: Pattern, hands: int) -> Pattern:
    """The turns of the outermost loop, dealt in rotation and then stored hand by hand."""
    size, stride = pattern.dims[0]
    return Pattern((Dim(hands, stride), Dim(size // hands, stride * hands), *pattern.dims[1:]))


def transposed(matrix: Array) -> Array:
    rows, columns = matrix.shape
    return gather(matrix, [tiling((rows, columns), Level((1, 1), column_major=True))]).reshape(columns, rows)


def ungather(gathered: Array, pattern: Pattern) -> Array:
    """Undoes `gather` for a pattern that visits each element once."""
    inverse = pattern.inverse()
    assert inverse is not None
    return gather(gathered, [inverse])
