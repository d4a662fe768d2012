"""The operands of C[M, N] = A[M, K] x B[K, N], as tiles of micro-tiles."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from aiefold.access import Pattern
from aiefold.errors import AiefoldError, UsageError
from aiefold.lower.gathering import gather
from aiefold.lower.layouts.layout import Layout, exact_bytes
from aiefold.lower.layouts.presets import MATMUL_PRESETS
from aiefold.lower.layouts.tiling import Level, Sides, dealt, tiling, ungather
from aiefold.weights.elements import Array, DType, element_bits

Order = Literal["row", "col"]

_MICRO_SIDE = dict(zip("mkn", "rst", strict=True))


@dataclass(frozen=True, kw_only=True)
class Dense(Layout):
    #: The operand's rows and columns: mk, kn or mn. The layout's name sets this and `is_aie2p`.
    axes: str
    is_aie2p: bool
    #: The axes as the plain matrix has them.
    stored: Literal["mk", "km", "kn", "nk", "mn", "nm"] | None = None
    m: int | None = None
    k: int | None = None
    n: int | None = None
    r: int | None = None
    s: int | None = None
    t: int | None = None
    #: The kernel's input type, which chooses the preset. For A and B it is the matrix's own unless given.
    input: Literal["int8", "int16", "bfloat16", "bfp16"] | None = None
    #: The order of tiles in the matrix, of micro-tiles in a tile, and of elements in a micro-tile.
    tiles: Order = "row"
    grid: Order = "row"
    micro: Order = "row"
    #: Array columns, which take the outer index of `tiles` in rotation.
    columns: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stored not in (self.axes, self.axes[::-1]):
            raise UsageError(f"say which way the matrix is stored: stored={self.axes} or stored={self.axes[::-1]}")
        if None in (getattr(self, axis) for axis in self.axes):
            raise UsageError(f"give the tile that one core holds, as in {self.axes[0]}=64,{self.axes[1]}=64")

    @property
    def tile(self) -> Sides:
        return getattr(self, self.axes[0]), getattr(self, self.axes[1])

    @property
    def multiples(self) -> Sides:
        rows, columns = self.tile
        sides = (rows * self.columns, columns) if self.tiles == "row" else (rows, columns * self.columns)
        return sides if self.stored == self.axes else sides[::-1]

    @property
    def outer_axis(self) -> int:
        return int((self.tiles == "col") == (self.stored == self.axes))

    @property
    def runs(self) -> int:
        return self.columns

    def pattern(self, shape: Sides, dtype: DType) -> Pattern:
        """The order in which the kernel wants the elements of the stored matrix."""
        if element_bits(dtype) < 8:
            raise AiefoldError(f"dense layouts hold elements of whole bytes, not {dtype}")
        transposed = self.stored != self.axes
        pattern = tiling(
            shape[::-1] if transposed else shape,
            Level(self.tile, self.tiles == "col"),
            Level(self._micro_tile(dtype), self.grid == "col"),
            Level((1, 1), self.micro == "col"),
            transposed=transposed,
        )
        return dealt(pattern, self.columns)

    def encode(self, matrix: Array) -> Array:
        pattern = self.pattern((matrix.shape[0], matrix.shape[1]), matrix.dtype)
        return gather(matrix, [pattern]).reshape(-1, self.tile[0] * self.tile[1])

    def decode(self, packed: Array, shape: Sides) -> Array:
        if self.dtype is None and packed.dtype == np.uint8:
            raise UsageError("plain bytes do not tell the type of their elements; give it, as in dtype=bfloat16")
        dtype = packed.dtype if self.dtype is None else np.dtype(self.dtype)
        if packed.dtype not in (dtype, np.uint8):
            raise AiefoldError(f"the packed array is {packed.dtype}, but the layout says dtype={dtype}")
        elements = exact_bytes(packed, shape[0] * shape[1] * dtype.itemsize, shape).view(dtype)
        return ungather(elements, self.pattern(shape, dtype)).reshape(shape)

    def _micro_tile(self, dtype: DType) -> Sides:
        names = [_MICRO_SIDE[axis] for axis in self.axes]
        rows, columns = (getattr(self, name) for name in names)
        if rows and columns:
            return rows, columns
        # C's own type does not tell the input's: int16 comes of int8 and of int16.
        input_type = self.input or (None if self.axes == "mn" else dtype.name)
        preset = MATMUL_PRESETS.get((input_type or "", self.is_aie2p))
        if preset is None:
            known = ", ".join(name for name, is_aie2p in MATMUL_PRESETS if is_aie2p == self.is_aie2p)
            problem = f"there is no preset for {input_type}" if input_type else "C's preset follows the input type"
            way_out = "input" if self.input or self.axes == "mn" else "dtype"
            raise UsageError(f"{problem}; the presets are for {known}. Give {way_out}, or {names[0]} and {names[1]}")
        first, second = map("mkn".index, self.axes)
        for index, side, own in zip((first, second), self.tile, (rows, columns), strict=True):
            if own is None and side % preset.multiples[index]:
                raise UsageError(
                    f"the stock kernel needs {'mkn'[index]} to be a multiple of {preset.multiples[index]}, not {side}; "
                    f"for another kernel, give {names[0]} and {names[1]}"
                )
        return rows or preset.micro_tile[first], columns or preset.micro_tile[second]
