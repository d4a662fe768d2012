"""FastFlowLM's Q4NX block of 32 outputs by 256 inputs: scales [8][32], offsets [8][32], then codes [2][256][16/2]."""

from dataclasses import dataclass
from typing import Literal

from ml_dtypes import bfloat16

from aiefold.access import Pattern
from aiefold.lower.gathering import flat_bytes, gather
from aiefold.lower.layouts.four_bit import Formula, FourBit, FourBitFields, pair_codes
from aiefold.lower.layouts.tiling import Level, Sides, tiling, ungather
from aiefold.weights.elements import Bytes, unpack_bits

_OUTPUTS, _INPUTS, _GROUP = 32, 256, 32
_SCALES, _OFFSETS, _CODES_START, _BLOCK_BYTES = slice(0, 512), slice(512, 1024), 1024, 5120


@dataclass(frozen=True, kw_only=True)
class Q4nx(FourBit):
    #: Has no default: the bytes do not tell it, and it differs between models.
    formula: Formula
    #: Blocks are [N/32][K/256] in a file, and [N/64][K/256][2] for IRON's operator.
    order: Literal["file", "iron"] = "file"

    @property
    def least_shape(self) -> Sides:
        return _OUTPUTS * (2 if self.order == "iron" else 1), _INPUTS

    @property
    def coding(self) -> tuple[Formula, int]:
        return self.formula, _GROUP

    @property
    def tile_values(self) -> int:
        return _OUTPUTS * _INPUTS

    @property
    def tile_bytes(self) -> int:
        return _BLOCK_BYTES

    def assemble(self, fields: FourBitFields, tiles: Bytes) -> None:
        codes, groups = self._patterns((fields.codes.shape[0], fields.codes.shape[1]))
        pair_codes(gather(fields.codes, [codes]), tiles, _CODES_START)
        for place, field in ((_SCALES, fields.scales), (_OFFSETS, fields.offsets)):
            tiles[:, place] = flat_bytes(gather(field, [groups])).reshape(len(tiles), -1)

    def take_apart(self, tiles: Bytes, shape: Sides) -> FourBitFields:
        codes, groups = self._patterns(shape)
        scales, offsets = (
            ungather(tiles[:, place].copy().view(bfloat16), groups).reshape(shape[0], -1)
            for place in (_SCALES, _OFFSETS)
        )
        return FourBitFields(ungather(unpack_bits(tiles[:, _CODES_START:], 4), codes).reshape(shape), scales, offsets)

    def _patterns(self, shape: Sides) -> tuple[Pattern, Pattern]:
        """Of the codes, and of what each group has."""
        groups, by_input = _INPUTS // _GROUP, Level((1, 1), column_major=True)
        return (
            tiling(shape, Level(self.least_shape), Level((_OUTPUTS // 2, _INPUTS)), by_input),
            tiling(
                (shape[0], shape[1] // _GROUP),
                Level((self.least_shape[0], groups)),
                Level((_OUTPUTS, groups)),
                by_input,
            ),
        )
