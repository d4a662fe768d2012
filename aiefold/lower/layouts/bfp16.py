"""bfp16ebs8: 8 consecutive K positions of one output share an exponent, in 9 bytes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from aiefold.access import Pattern
from aiefold.errors import UsageError
from aiefold.lower.gathering import aligned_bytes, flat_bytes, gather
from aiefold.lower.layouts.bands import in_bands
from aiefold.lower.layouts.blocks import BlockFormat
from aiefold.lower.layouts.layout import encodable, exact_bytes, unencodable
from aiefold.lower.layouts.presets import BFP16_BLOCK, MATMUL_PRESETS
from aiefold.lower.layouts.tiling import Level, Sides, dealt, tiling, ungather
from aiefold.lower.native import _kernel
from aiefold.weights.elements import Array

_BLOCK_BYTES = BFP16_BLOCK + 1
_EXPONENT_BIAS = 133
#: By exponent, what a mantissa of 1 stands for. It is there for each value, as numpy is slow to broadcast along 8.
_STEPS = np.ldexp(np.ones(BFP16_BLOCK, np.float32), np.arange(256, dtype=np.int32)[:, None] - _EXPONENT_BIAS)
_PRESET = MATMUL_PRESETS["bfp16", True]


@dataclass(frozen=True, kw_only=True)
class Bfp16(BlockFormat):
    n: int
    k: int
    rounding: Literal["nearest", "floor"] = "nearest"
    order: Literal["linear", "in-place", "paired"] = "linear"
    columns: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        _, k_multiple, n_multiple = _PRESET.multiples
        if self.n % n_multiple or self.k % k_multiple:
            raise UsageError(f"n must be a multiple of {n_multiple} and k of {k_multiple}, not {self.n} and {self.k}")
        if self.order == "in-place" and (self.k % 64 or self.columns > 1):
            raise UsageError("order=in-place needs k to be a multiple of 64, and takes no columns")

    @property
    def multiples(self) -> Sides:
        sides = self.n * self.columns, self.k
        return sides if self.stored == "nk" else sides[::-1]

    @property
    def tile_bytes(self) -> int:
        return self.n * self.k // BFP16_BLOCK * _BLOCK_BYTES

    @property
    def runs(self) -> int:
        return self.columns

    def encode(self, matrix: Array) -> Array:
        shape = matrix.shape[0], matrix.shape[1]
        source, pattern = encodable(matrix), self._values(shape)
        hands, turns = pattern.dims[:2]
        values_each = matrix.size // (hands.size * turns.size)
        blocks = aligned_bytes(matrix.size // BFP16_BLOCK * _BLOCK_BYTES)
        rows = blocks.reshape(hands.size * turns.size, -1)

        def encode_band(band: slice) -> None:
            starts = (divmod(row, turns.size) for row in range(band.start, band.stop))
            pieces = [Pattern(pattern.dims[2:], hand * hands.stride + turn * turns.stride) for hand, turn in starts]
            values = flat_bytes(gather(source, pieces))
            if not _kernel.encode_bfp16(values, source.itemsize, flat_bytes(rows[band]), self.rounding == "floor"):
                raise unencodable(matrix)

        in_bands(len(rows), values_each, encode_band)
        if self.order == "in-place":
            return ungather(blocks, self.strips(shape)).reshape(self._outputs_first(shape)[0], -1)
        return blocks.reshape(-1, self.tile_bytes)

    def decode(self, packed: Array, shape: Sides) -> Array:
        data = exact_bytes(packed, shape[0] * shape[1] // BFP16_BLOCK * _BLOCK_BYTES, shape)
        if self.order == "in-place":
            data = gather(data, [self.strips(shape)])
        blocks = data.reshape(-1, _BLOCK_BYTES)
        values = blocks[:, 1:].view(f"V{BFP16_BLOCK}").copy().view(np.int8).astype(np.float32)
        with np.errstate(over="ignore"):
            values *= _STEPS.take(blocks[:, 0], axis=0)
        return ungather(values, self._values(shape)).reshape(shape)

    def _outputs_first(self, shape: Sides) -> Sides:
        return shape if self.stored == "nk" else shape[::-1]

    def _values(self, shape: Sides) -> Pattern:
        outputs = _PRESET.micro_tile[2] * (2 if self.order == "paired" else 1)
        levels = Level((self.n, self.k)), Level((outputs, BFP16_BLOCK)), Level((1, 1))
        return dealt(tiling(self._outputs_first(shape), *levels, transposed=self.stored == "kn"), self.columns)

    def strips(self, shape: Sides) -> Pattern:
        """Where order=in-place has each tile's rows of micro-tiles, within the matrix of blocks."""
        outputs, inputs = self._outputs_first(shape)
        row_bytes, tile_row_bytes = (side // BFP16_BLOCK * _BLOCK_BYTES for side in (inputs, self.k))
        levels = (Level((rows, tile_row_bytes)) for rows in (self.n, _PRESET.micro_tile[2]))
        return tiling((outputs, row_bytes), *levels, Level((1, 1)))
