"""FastFlowLM's Q4NX block of 32 outputs by 256 inputs: scales [8][32], offsets [8][32], then codes [2][256][16/2]."""

from dataclasses import dataclass
from typing import Literal

from aiefold.access import Pattern
from aiefold.lower.gathering import flat_bytes, gather
from aiefold.lower.layouts.four_bit import Formula, FourBit, FourBitFields, pair_codes
from aiefold.lower.layouts.tiling import Level, Sides, tiling
from aiefold.weights.elements import Bytes
from aiefold.weights.q4nx_blocks import BLOCK_BYTES, CODES, GROUP, INPUTS, OFFSETS, OUTPUTS, SCALES, split_blocks


@dataclass(frozen=True, kw_only=True)
class Q4nx(FourBit):
    #: Has no default: the bytes do not tell it, and it differs between models.
    formula: Formula
    #: Blocks are [N/32][K/256] in a file, and [N/64][K/256][2] for IRON's operator.
    order: Literal["file", "iron"] = "file"

    @property
    def least_shape(self) -> Sides:
        return OUTPUTS * (2 if self.order == "iron" else 1), INPUTS

    @property
    def coding(self) -> tuple[Formula, int]:
        return self.formula, GROUP

    @property
    def tile_values(self) -> int:
        return OUTPUTS * INPUTS

    @property
    def tile_bytes(self) -> int:
        return BLOCK_BYTES

    def assemble(self, fields: FourBitFields, tiles: Bytes) -> None:
        codes, groups = self._patterns((fields.codes.shape[0], fields.codes.shape[1]))
        pair_codes(gather(fields.codes, [codes]), tiles, CODES.start)
        for place, field in ((SCALES, fields.scales), (OFFSETS, fields.offsets)):
            tiles[:, place] = flat_bytes(gather(field, [groups])).reshape(len(tiles), -1)

    def take_apart(self, tiles: Bytes, shape: Sides) -> FourBitFields:
        columns = shape[1] // INPUTS
        blocks = tiles.reshape(-1, columns, self.least_shape[0] // OUTPUTS, BLOCK_BYTES).swapaxes(1, 2)
        return FourBitFields(*split_blocks(blocks.reshape(-1, columns, BLOCK_BYTES)))

    def _patterns(self, shape: Sides) -> tuple[Pattern, Pattern]:
        """Of the codes, and of what each group has."""
        groups, by_input = INPUTS // GROUP, Level((1, 1), column_major=True)
        return (
            tiling(shape, Level(self.least_shape), Level((OUTPUTS // 2, INPUTS)), by_input),
            tiling(
                (shape[0], shape[1] // GROUP),
                Level((self.least_shape[0], groups)),
                Level((OUTPUTS, groups)),
                by_input,
            ),
        )
