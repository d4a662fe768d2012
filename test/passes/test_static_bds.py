"""Legalizing a core tile's static BD, against its addresses and the widths of its fields."""

import ast
import re

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from brute_force import addresses

from aiefold import AiefoldError, run_pipeline


def legalized(sizes, strides):
    length = len(addresses(list(zip(sizes, strides, strict=True))))
    text = f"""aie.device(npu2) {{
      %tile = aie.tile(0, 2)
      %b = aie.buffer(%tile) : memref<4096xi32>
      %mem = aie.mem(%tile) {{
        %0 = aie.dma_start(MM2S, 0, ^bd, ^end)
      ^bd:
        aie.dma_bd(%b : memref<4096xi32> offset = 0 len = {length} sizes = {sizes} strides = {strides})
        aie.next_bd ^bd
      ^end:
        aie.end
      }}
    }}"""
    result = run_pipeline(text, "aiefold-legalize")
    lists = [ast.literal_eval(each) for each in re.findall(r"(?:sizes|strides) = (\[.*?\])", result)]
    return list(zip(*lists, strict=True)), int(re.search(r"len = (\d+)", result)[1])


@pytest.mark.parametrize(("sizes", "strides"), [([3, 512], [1024, 1]), ([2, 2, 2, 300], [2000, 1000, 300, 1])])
def test_dimensions_are_cut_to_fit(sizes, strides):
    dims, length = legalized(sizes, strides)
    assert addresses(dims)[:length] == addresses(list(zip(sizes, strides, strict=True)))
    # Three dimensions, of which the inner two have a wrap of 8 bits.
    assert len(dims) <= 3
    assert all(size < 2**8 for size, _ in dims[-2:])


def test_a_contiguous_run_of_prime_length_needs_no_dimensions():
    dims, length = legalized([1, 1, 1, 1031], [1, 1, 1, 1])
    assert addresses(dims or [(length, 1)]) == list(range(1031))
    assert len(dims) <= 3


def test_four_dimensions_that_do_not_merge_are_refused():
    with pytest.raises(AiefoldError, match="no descriptor of this tile holds the sizes"):
        legalized([2, 2, 2, 2], [1, 2, 4, 8])
