"""FastFlowLM's block of 32 outputs by 256 inputs, and which of its three meanings a tensor's blocks have."""

import numpy as np
from ml_dtypes import bfloat16

from aiefold.weights.elements import Array, Bytes
from aiefold.weights.quantized import QuantizedTensor, mid_range_share

OUTPUTS, INPUTS, GROUP, BLOCK_BYTES = 32, 256, 32, 5120
#: Scales and offsets are bfloat16 [8 groups][32 outputs]. Codes are [2][256 inputs][16 outputs], two to a byte.
SCALES, OFFSETS, CODES = slice(0, 512), slice(512, 1024), slice(1024, BLOCK_BYTES)

_SIGN = np.uint8(8)
# Of bell-shaped weights' codes, about 0.7 are mid-range; with the sign misread, 0.3.
_LEAST_MID_RANGE, _CLEARLY_MID_RANGE = 0.4, 0.6
_SAMPLED_ROWS = 256


class UnknownFormulaError(Exception):
    pass


def split_blocks(blocks: Bytes) -> tuple[Bytes, Array, Array]:
    """The nibbles [N][K], and the scales and offsets [N][K/32], of blocks [N/32][K/256][5120]."""
    rows, columns, _ = blocks.shape
    pairs = blocks[..., CODES].reshape(rows, columns, 2, INPUTS, 8).transpose(0, 2, 4, 1, 3)
    pairs = pairs.reshape(rows * OUTPUTS // 2, columns * INPUTS)
    codes = np.empty((rows * OUTPUTS, columns * INPUTS), np.uint8)
    np.bitwise_and(pairs, 15, out=codes[::2])
    np.right_shift(pairs, 4, out=codes[1::2])

    def by_output(place: slice) -> Array:
        halves = blocks[..., place].copy().view(np.uint16).reshape(rows, -1, OUTPUTS)
        field: Array = np.ascontiguousarray(halves.swapaxes(1, 2)).reshape(len(codes), -1).view(bfloat16)
        return field

    return codes, by_output(SCALES), by_output(OFFSETS)


def is_eight_bit(block: Bytes) -> bool:
    """The converter pads 32 x 128 bytes of Q8_0 to the size of a block, after two copies of their scales."""
    scales, copy = np.split(block[SCALES], 2)
    return bool(scales.any() and np.array_equal(scales, copy) and not block[-512:].any())


def interpreted(codes: Bytes, scales: Array, offsets: Array, has_zero_points: bool) -> QuantizedTensor:
    """The offsets name the formula, and the codes must bear it out. Takes over `codes`."""
    numbers = offsets.astype(np.float32)
    are_nibbles = bool(np.isin(numbers, np.arange(16, dtype=np.float32)).all())
    if has_zero_points:
        if not are_nibbles:
            raise UnknownFormulaError("the type Q4NX has zero points, and its offsets are not integers from 0 to 15")
        return QuantizedTensor(codes, scales, numbers.astype(np.uint8), GROUP, 4)
    sample = slice(None, None, max(1, len(codes) // _SAMPLED_ROWS))
    # Padding, and any other group without a scale, says nothing.
    used = codes[sample][(scales[sample] != 0).repeat(GROUP, 1)[:, : codes.shape[1]]]
    if not numbers.any():
        if used.size and not _look_signed(used, scales):
            raise UnknownFormulaError("its offsets are all 0, as for signed codes, and its codes do not look signed")
        codes ^= _SIGN
        return QuantizedTensor(codes, scales, np.full(scales.shape, _SIGN), GROUP, 4)
    if are_nibbles:
        raise UnknownFormulaError("its type is that of minimums, and its offsets look like zero points")
    if np.array_equal(offsets, scales):
        raise UnknownFormulaError("its offsets repeat its scales, as when the converter cuts Q8_0 codes to 4 bits")
    if used.size and mid_range_share(used) < _LEAST_MID_RANGE:
        raise UnknownFormulaError("it has minimums, as for unsigned codes, and its codes do not look unsigned")
    return QuantizedTensor(codes, scales, np.zeros(scales.shape, np.uint8), GROUP, 4, offsets)


def _look_signed(nibbles: Bytes, scales: Array) -> bool:
    near_zero = mid_range_share(nibbles ^ _SIGN)
    # Q4_0 takes the scale's sign from the largest value. Unsigned codes have no use for a negative scale.
    if (scales < 0).any():
        return near_zero >= _LEAST_MID_RANGE
    # Weights that are never negative have minimums of 0 too, and mostly low codes.
    return near_zero >= _CLEARLY_MID_RANGE and 3 * int(np.count_nonzero(nibbles & _SIGN)) >= nibbles.size
