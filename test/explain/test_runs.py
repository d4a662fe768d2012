"""Run lengths and drawn blocks, against brute-force address lists."""

from collections import Counter

from brute_force import addresses
from explain.expanded import runs_in
from hypothesis import example, given
from hypothesis import strategies as st

from aiefold.access import Dim, Pattern
from aiefold.report.page.blocks import MOST_BLOCKS, lay_out
from aiefold.report.runs import count_runs, weighted_median

LOOPS = st.lists(st.builds(Dim, st.integers(1, 4), st.integers(0, 9)), max_size=4).map(tuple)
PATTERNS = st.builds(Pattern, LOOPS, st.integers(0, 12))


@given(st.lists(PATTERNS, min_size=1, max_size=4))
@example([Pattern.of([3, 2, 2], [5, 3, 1])])  # The last run of one turn goes on in the first of the next.
@example([Pattern.of([4], [1]), Pattern.of([2, 2], [4, 1], 4), Pattern.of([3], [1], 10)])
def test_runs(patterns):
    runs = runs_in([address for each in patterns for address in addresses(each.dims, each.offset)])
    assert dict(count_runs(patterns)) == dict(Counter(runs))
    run_of_each_address = sorted(length for length in runs for _ in range(length))
    assert weighted_median(Counter(runs)) == run_of_each_address[(len(run_of_each_address) - 1) // 2]


@given(PATTERNS, st.sampled_from([(), (200,), (40, 3), (20, 8), (2, 9, 9)]))
@example(Pattern.of([2, 3, 4], [1, 8, 1], 6), (20, 8))  # Each row of a block passes the end of the tensor's.
def test_blocks_cover_the_addresses_in_order(pattern, shape):
    layout = lay_out(pattern, shape)
    once = addresses([dim for dim in pattern.dims if dim.stride], pattern.offset)
    assert layout.repeats * len(once) == len(addresses(pattern.dims))
    assert list(layout.blocks) == list(range(layout.block_count))
    size = len(once) // layout.block_count
    for index, boxes in layout.blocks.items():
        drawn = [
            (box.row + row, box.column + column)
            for box in boxes
            for row in range(box.rows)
            for column in range(box.columns)
        ]
        assert sorted(drawn) == sorted(divmod(each, layout.row_length) for each in once[index * size :][:size])


def test_the_row_length_is_the_shapes_or_else_the_strides():
    tiles = Pattern.of([4, 8, 16], [16, 64, 1])
    assert [lay_out(tiles, shape).row_length for shape in [(4096,), (32, 128)]] == [64, 128]


def test_many_blocks_are_sampled_from_first_to_last():
    layout = lay_out(Pattern.of([10**12], [2]), (2 * 10**6, 10**6))
    assert len(layout.blocks) == MOST_BLOCKS
    assert (layout.blocks[0], layout.blocks[10**12 - 1]) == ([(0, 0, 1, 1)], [(2 * 10**6 - 1, 10**6 - 2, 1, 1)])
