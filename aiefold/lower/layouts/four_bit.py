"""What the 4-bit formats share: codes come from a quantized source as they are, or from floats by rounding."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from aiefold.errors import AiefoldError
from aiefold.lower.gathering import aligned_bytes, default_threads, flat_bytes, gather
from aiefold.lower.layouts.layout import Layout, encodable, padded, unencodable
from aiefold.lower.layouts.tiling import Level, Sides, tiling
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


class Fields(NamedTuple):
    #: [N][K], one to a byte.
    codes: Bytes
    #: [N][groups], bfloat16. The offsets are zero points or minimums, as the formula says.
    scales: Array
    offsets: Array


@dataclass(frozen=True, kw_only=True)
class FourBit(Layout):
    stored: Literal["nk", "kn"] = "nk"
    requantize: bool = False

    @property
    @abstractmethod
    def tile(self) -> Sides:
        """What the outputs and the inputs must be multiples of."""

    @property
    @abstractmethod
    def coding(self) -> tuple[Formula, int]:
        """The formula, and the size of a group."""

    @abstractmethod
    def assemble(self, fields: Fields) -> Bytes: ...

    @abstractmethod
    def take_apart(self, packed: Array, shape: Sides) -> Fields: ...

    @property
    def multiples(self) -> Sides:
        return self.tile if self.stored == "nk" else self.tile[::-1]

    def pack(self, weight: Array | QuantizedTensor) -> Array:
        if not isinstance(weight, QuantizedTensor) or self.requantize:
            return super().pack(weight)
        if self.stored != "nk":
            raise AiefoldError(f"codes are grouped along their rows, so they cannot move with stored=kn{_WAY_OUT}")
        return self.assemble(_moved(weight, self.padded_shape(weight.codes.shape), *self.coding))

    def encode(self, matrix: Array) -> Array:
        formula, group = self.coding
        values = encodable(matrix if self.stored == "nk" else _transposed(matrix))
        codes = aligned_bytes(values.size)
        scales, offsets = np.empty((2, len(values), values.shape[1] // group), bfloat16)
        outputs = codes, flat_bytes(scales), flat_bytes(offsets)
        if not _kernel.quantize(
            flat_bytes(values), values.itemsize, group, _NATIVE[formula], *outputs, default_threads()
        ):
            raise unencodable(matrix)
        return self.assemble(Fields(codes.reshape(values.shape), scales, offsets))

    def decode(self, packed: Array, shape: Sides) -> Array:
        formula, group = self.coding
        codes, scales, offsets = self.take_apart(packed, shape if self.stored == "nk" else shape[::-1])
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
        return matrix if self.stored == "nk" else _transposed(matrix)


def pair_codes(codes: Bytes, tiles: Bytes, start: int) -> None:
    """Fills each row of `tiles`, from byte `start`, with its share of the codes: two to a byte, the first low."""
    if not _kernel.pair_codes(codes, flat_bytes(tiles), tiles.shape[1], start, default_threads()):
        raise AiefoldError("a code does not fit 4 bits")


def _transposed(matrix: Array) -> Array:
    rows, columns = matrix.shape
    return gather(matrix, [tiling((rows, columns), Level((1, 1), column_major=True))]).reshape(columns, rows)


def _moved(weight: QuantizedTensor, shape: Sides, formula: Formula, group: int) -> Fields:
    if weight.bits != 4 or weight.zero_points.max() > 15:
        raise AiefoldError(f"the source's codes and zero points do not fit 4 bits{_WAY_OUT}")
    if weight.group_size % group:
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
    rows, columns = weight.codes.shape
    codes = padded(np.ascontiguousarray(weight.codes), shape)
    # Padding that shares a group with real codes is 0 at that group's zero point. Later groups have no scale.
    groups = -(-columns // group)
    if columns % group:
        codes[:rows, columns : groups * group] = weight.zero_points[:, -1:]
    scales, offsets = (
        padded(
            np.ascontiguousarray(field.repeat(weight.group_size // group, 1)[:, :groups]), (shape[0], shape[1] // group)
        )
        for field in (scales, offsets)
    )
    return Fields(codes ^ _SIGN if formula == "signed" else codes, scales, offsets)


def _as_bfloat16(values: Array, what: str) -> Array:
    with np.errstate(all="ignore"):
        result = values.astype(bfloat16)
        if not np.isfinite(result).all():
            raise unencodable(values, what)
    return result
