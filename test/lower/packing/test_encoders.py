"""The native encoders check the sizes of their arrays, whatever calls them."""

import numpy as np
import pytest

from aiefold.lower.native import _kernel


def zeros(*counts):
    return [np.zeros(count, np.uint8) for count in counts]


@pytest.mark.parametrize(("values", "item_bytes", "blocks"), [(32, 2, 17), (30, 2, 9), (8, 1, 9), (16, 0, 9)])
def test_bfp16(values, item_bytes, blocks):
    with pytest.raises(ValueError, match="do not agree"):
        _kernel.encode_bfp16(*zeros(values), item_bytes, *zeros(blocks), False)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_bfp16_writes_no_byte_past_its_blocks(count):
    memory = np.full(64, 0xAA, np.uint8)
    assert _kernel.encode_bfp16(np.full(8 * count, 0x3F80, np.uint16).view(np.uint8), 2, memory[: 9 * count], False)
    assert memory.tobytes() == (b"\x7f" + b"\x40" * 8) * count + b"\xaa" * (64 - 9 * count)


@pytest.mark.parametrize(
    ("group", "outputs"), [(0, (64, 4, 4)), (16, (64, 8, 8)), (32, (63, 4, 4)), (32, (64, 2, 4)), (32, (64, 4, 2))]
)
def test_quantize(group, outputs):
    with pytest.raises(ValueError, match="do not agree"):
        _kernel.quantize(*zeros(128), 2, group, _kernel.Formula.minimum, *zeros(*outputs))


@pytest.mark.parametrize(("codes", "tiles", "tile_bytes", "start"), [(64, 32, 16, 1), (48, 32, 16, 0), (64, 32, 0, 0)])
def test_pair_codes(codes, tiles, tile_bytes, start):
    with pytest.raises(ValueError, match="do not agree"):
        _kernel.pair_codes(*zeros(codes, tiles), tile_bytes, start)
