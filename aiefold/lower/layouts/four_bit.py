"""What the 4-bit formats share: codes come from a quantized source as they are, or from floats by rounding."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from aiefold.errors import AiefoldError
from aiefold.lower.gathering import flat_bytes
from aiefold.lower.layouts.bands import in_bands
from aiefold.lower.layouts.blocks import BlockFormat
from aiefold.lower.layouts.layout import encodable, exact_bytes, padded, unencodable
from aiefold.lower.layouts.tiling import Sides, transposed
from aiefold.lower.native import _kernel
from aiefold.weights.elements import Array, Bytes
from aiefold.weights.quantized import QuantizedTensor

#: (q - zero) * scale; q * scale + min; and the second with q in two's complement.
Formula = Literal["zero-point", "min", "signed"]

_NATIVE = {
    "zero-point": _kernel.Formula.zero_point,
    "min": _kernel.Formula.minimum,
    "signed": _kernel.Formula.twos_complement,
}
_SIGN = 8
_WAY_OUT = "; the option requantize rounds its values anew"


class FourBitFields(NamedTuple):
    #: [N][K], one to a byte.
    codes: Bytes
    #: [N][groups], bfloat16. The offsets are zero points or minimums, as the formula says.
    scales: Array
    offsets: Array


@dataclass(frozen=True, kw_only=True)
class FourBit(BlockFormat):
    requantize: bool = False

    @property
    @abstractmethod
    def least_shape(self) -> Sides:
        """What the outputs and the inputs must be multiples of."""

    @property
    @abstractmethod
    def coding(self) -> tuple[Formula, int]:
        """The formula, and the size of a group."""

    @property
    @abstractmethod
    def tile_values(self) -> int: ...

    @property
    @abstractmethod
    def tile_bytes(self) -> int: ...

    @abstractmethod
    def assemble(self, fields: FourBitFields, tiles: Bytes) -> None:
        """Fills `tiles`, which has a row for each."""

    @abstractmethod
    def take_apart(self, tiles: Bytes, shape: Sides) -> FourBitFields: ...

    @property
    def multiples(self) -> Sides:
        return self.least_shape if self.stored == "nk" else self.least_shape[::-1]

    def pack(self, weight: Array | QuantizedTensor) -> Array:
        if not isinstance(weight, QuantizedTensor) or self.requantize:
            return super().pack(weight)
        if weight.by_column != (self.stored == "kn"):
            along = "columns" if weight.by_column else "rows"
            raise AiefoldError(
                f"codes are grouped along their {along}, so they cannot move with stored={self.stored}{_WAY_OUT}"
            )
        shape = self.padded_shape(weight.codes.shape)
        fields = _moved(*((weight.T, shape[::-1]) if weight.by_column else (weight, shape)), *self.coding)
        tiles = self._empty_tiles(fields.codes.size)
        self.assemble(fields, tiles)
        return tiles

    def encode(self, matrix: Array) -> Array:
        formula, group = self.coding
        values = encodable(matrix if self.stored == "nk" else transposed(matrix))
        height, width = self.least_shape[0], values.shape[1]
        tiles = self._empty_tiles(values.size)
        rows = tiles.reshape(len(values) // height, -1, self.tile_bytes)

        def encode_band(band: slice) -> None:
            part = values[band.start * height : band.stop * height]
            scales, offsets = np.empty((2, len(part), width // group), bfloat16)
            fields = FourBitFields(np.empty(part.shape, np.uint8), scales, offsets)
            if not _kernel.quantize(flat_bytes(part), part.itemsize, group, _NATIVE[formula], *map(flat_bytes, fields)):
                raise unencodable(matrix)
            self.assemble(fields, rows[band].reshape(-1, self.tile_bytes))

        in_bands(len(rows), height * width, encode_band)
        return tiles

    def _empty_tiles(self, values: int) -> Bytes:
        return np.empty((values // self.tile_values, self.tile_bytes), np.uint8)

    def decode(self, packed: Array, shape: Sides) -> Array:
        formula, group = self.coding
        data = exact_bytes(packed, shape[0] * shape[1] // self.tile_values * self.tile_bytes, shape)
        tiles = data.reshape(-1, self.tile_bytes)
        codes, scales, offsets = self.take_apart(tiles, shape if self.stored == "nk" else shape[::-1])
        numbers = (codes ^ _SIGN).view(np.int8) - _SIGN if formula == "signed" else codes
        values = numbers.astype(np.float32).reshape(len(codes), -1, group)
        scales, offsets = (field.astype(np.float32)[..., None] for field in (scales, offsets))
        with np.errstate(all="ignore"):
            if formula == "zero-point":
                values -= offsets
            values *= scales
            if formula != "zero-point":
                values += offsets
        matrix = values.reshape(codes.shape)
        return matrix if self.stored == "nk" else transposed(matrix)


def pair_codes(codes: Bytes, tiles: Bytes, start: int) -> None:
    """Fills each row of `tiles`, from byte `start`, with its share of the codes: two to a byte, the first low."""
    if not _kernel.pair_codes(codes, flat_bytes(tiles), tiles.shape[1], start):
        raise AiefoldError("a code does not fit 4 bits")


def _moved(weight: QuantizedTensor, shape: Sides, formula: Formula, group: int) -> FourBitFields:
    if weight.bits > 4 or weight.zero_points.max() > 15:
        raise AiefoldError(f"the source's codes and zero points do not fit 4 bits{_WAY_OUT}")
    rows, columns = weight.codes.shape
    if weight.group_size % group and weight.group_size < columns:
        raise AiefoldError(f"the source's groups of {weight.group_size} do not divide into groups of {group}{_WAY_OUT}")
    if weight.minimums is not None and (formula != "min" or weight.zero_points.any()):
        raise AiefoldError(f"the source has minimums, which only q4nx:formula=min holds{_WAY_OUT}")
    if formula == "signed" and (weight.zero_points != _SIGN).any():
        raise AiefoldError(f"formula=signed holds only codes whose zero point is {_SIGN}{_WAY_OUT}")
    scales = _as_bfloat16(weight.scales, "the scales")
    if formula != "min":
        offsets = weight.zero_points.astype(bfloat16) if formula == "zero-point" else np.zeros_like(scales)
    elif weight.minimums is not None:
        offsets = _as_bfloat16(weight.minimums, "the minimums")
    else:
        with np.errstate(over="ignore"):
            offsets = _as_bfloat16(0 - weight.zero_points * scales.astype(np.float32), "the minimums")
    flip = np.uint8(_SIGN * (formula == "signed"))
    codes = padded(np.ascontiguousarray(weight.codes ^ flip if flip else weight.codes), shape)
    # Padding that shares a group with real codes is 0 at that group's zero point. Later groups have no scale.
    groups = -(-columns // group)
    if columns % group:
        codes[:rows, columns : groups * group] = weight.zero_points[:, -1:] ^ flip
    source_groups = np.arange(groups) * group // weight.group_size
    scales, offsets = (
        padded(field.take(source_groups, 1), (shape[0], shape[1] // group)) for field in (scales, offsets)
    )
    return FourBitFields(codes, scales, offsets)


def _as_bfloat16(values: Array, what: str) -> Array:
    with np.errstate(all="ignore"):
        result = values.astype(bfloat16)
        if not np.isfinite(result).all():
            raise unencodable(values, what)
    return result
