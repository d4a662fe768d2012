"""mlir-air's AWQ tile: codes [n][k/2], then bfloat16 scales [k/group][n], then a byte for each zero point."""

from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16

from aiefold.access import WORD_BITS, Pattern
from aiefold.errors import UsageError
from aiefold.lower.gathering import flat_bytes, gather
from aiefold.lower.layouts.four_bit import Formula, FourBit, FourBitFields, pair_codes
from aiefold.lower.layouts.tiling import Level, Sides, tiling, ungather
from aiefold.weights.elements import Bytes, unpack_bits


@dataclass(frozen=True, kw_only=True)
class Awq(FourBit):
    # The defaults are those of mlir-air's GEMV.
    n: int = 8
    k: int = 2048
    group: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.group % 32 or self.k % self.group:
            raise UsageError(f"group must be a multiple of 32 that divides k={self.k}, not {self.group}")
        if self.tile_bytes * 8 % WORD_BITS:
            raise UsageError(
                f"a tile would be {self.tile_bytes} bytes, and DMAs move 4 at a time; make n a multiple of 4"
            )

    @property
    def least_shape(self) -> Sides:
        return self.n, self.k

    @property
    def coding(self) -> tuple[Formula, int]:
        return "zero-point", self.group

    @property
    def tile_values(self) -> int:
        return self.n * self.k

    @property
    def tile_bytes(self) -> int:
        return self._ends[-1]

    def assemble(self, fields: FourBitFields, tiles: Bytes) -> None:
        codes, groups = self._patterns((fields.codes.shape[0], fields.codes.shape[1]))
        codes_end, scales_end, _ = self._ends
        pair_codes(gather(fields.codes, [codes]), tiles, 0)
        tiles[:, codes_end:scales_end] = flat_bytes(gather(fields.scales, [groups])).reshape(len(tiles), -1)
        tiles[:, scales_end:] = gather(fields.offsets.astype(np.uint8), [groups]).reshape(len(tiles), -1)

    def take_apart(self, tiles: Bytes, shape: Sides) -> FourBitFields:
        codes, groups = self._patterns(shape)
        codes_end, scales_end, _ = self._ends
        return FourBitFields(
            ungather(unpack_bits(tiles[:, :codes_end], 4), codes).reshape(shape),
            ungather(tiles[:, codes_end:scales_end].copy().view(bfloat16), groups).reshape(shape[0], -1),
            ungather(tiles[:, scales_end:].astype(bfloat16), groups).reshape(shape[0], -1),
        )

    @property
    def _ends(self) -> tuple[int, int, int]:
        """Where a tile's codes, scales and zero points end, in bytes."""
        code_bytes, groups = self.n * self.k // 2, self.n * self.k // self.group
        return code_bytes, code_bytes + 2 * groups, code_bytes + 3 * groups

    def _patterns(self, shape: Sides) -> tuple[Pattern, Pattern]:
        """Of the codes, and of what each group has."""
        group_levels = Level((self.n, self.k // self.group)), Level((1, 1), column_major=True)
        return (
            tiling(shape, Level(self.least_shape), Level((1, 1))),
            tiling((shape[0], shape[1] // self.group), *group_levels),
        )
