from itertools import pairwise, product
from math import prod

import pytest
from brute_force import addresses, dims_fit
from hypothesis import given
from hypothesis import strategies as st

from aiefold.access import DEVICES, BdLimits, Pattern, TileKind, fewest_dims, merge_adjacent

# Scaled down, so that an exhaustive search is short and every limit is met often.
TINY = DEVICES["npu2"].dmas[TileKind.SHIM]._replace(step_words=24, wrap=6)
BITS = st.sampled_from([4, 8, 16, 32, 32, 32, 64, 72])


@st.composite
def loops(draw):
    dims = []
    for _ in range(draw(st.integers(1, 4))):
        continuing = prod(dims[0]) if dims else 1
        stride = draw(st.sampled_from([continuing, continuing, continuing, 0, 2, 4, 12, 16, 40]))
        dims.insert(0, (draw(st.sampled_from([1, 2, 2, 3, 4, 7, 8])), stride))
    return dims


def pattern_of(dims):
    return Pattern.of(*zip(*dims, strict=True))


def fits(dims, bits, open_ended=False):
    return dims_fit(dims, bits, wrap=6, step=24, rank=3, open_ended=open_ended)


def every_three_loop_form(sequence):
    count = len(sequence)
    divisors = [d for d in range(1, count + 1) if count % d == 0]
    for inner, middle in product(divisors, divisors):
        if count % (inner * middle) == 0:
            dims = [
                (size, sequence[step] if size > 1 else 1)
                for size, step in ((count // inner // middle, inner * middle), (middle, inner), (inner, 1))
            ]
            if addresses(dims) == sequence:
                yield dims


def real_loops(dims):
    return sum(size > 1 for size, _ in dims)


@given(loops(), BITS, st.booleans())
def test_fewest_dims_equals_an_exhaustive_search(dims, bits, open_ended):
    found = fewest_dims(pattern_of(dims), BdLimits(TINY, bits, 3, open_ended))
    legal = [form for form in every_three_loop_form(addresses(dims)) if fits(form, bits, open_ended)]
    assert (found is not None) == bool(legal)
    if legal:
        assert addresses(found) == addresses(dims)
        assert fits(found, bits, open_ended)
        assert real_loops(found) == min(map(real_loops, legal))


@given(loops(), BITS)
def test_merging_keeps_addresses_and_legality_and_leaves_nothing(dims, bits):
    fields = BdLimits(TINY, bits, 3)
    merged = merge_adjacent(pattern_of(dims), fields)
    assert addresses(merged) == addresses(dims)
    assert merge_adjacent(Pattern(merged), fields) == merged
    assert all(size > 1 for size, _ in merged[:-1])
    if fits(dims, bits):
        assert fits(merged, bits)
        for index, (outer, inner) in enumerate(pairwise(merged)):
            further = [*merged[:index], (outer[0] * inner[0], inner[1]), *merged[index + 2 :]]
            assert addresses(further) != addresses(dims) or not fits(further, bits)


@pytest.mark.parametrize(
    ("kind", "bits", "longest_run", "longest_stride"),
    [
        (TileKind.SHIM, 32, 1023, 1_048_576),
        (TileKind.SHIM, 16, 2046, 2_097_152),
        (TileKind.MEM, 8, 4092, 524_288),
        (TileKind.CORE, 4, 2040, 65_536),
        (TileKind.CORE, 64, 127, 4096),
        (TileKind.MEM, 72, 452, 58_252),
    ],
)
def test_limits_count_words(kind, bits, longest_run, longest_stride):
    fields = BdLimits(DEVICES["npu2"].dmas[kind], bits, 3)
    assert fields.fit(pattern_of([(2, longest_stride), (longest_run, 1)]).dims)
    for more in range(1, 17):
        assert not fields.fit(pattern_of([(2, longest_stride), (longest_run + more, 1)]).dims)
        assert not fields.fit(pattern_of([(2, longest_stride + more), (longest_run, 1)]).dims)


def test_tile_kinds_by_row():
    assert [DEVICES["npu1_2col"].kind_of_row(row).value for row in range(3)] == ["shim", "mem", "core"]
    assert [DEVICES["xcve2802"].kind_of_row(row).value for row in range(4)] == ["shim", "mem", "mem", "core"]
