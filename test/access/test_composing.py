from access.test_pattern import patterns, permutations, visited
from hypothesis import assume, given
from hypothesis import strategies as st

from aiefold.access.composing import gathered, permuted


def all_visited(sequence):
    return [address for pattern in sequence for address in visited(pattern)]


@given(st.lists(patterns(4), min_size=1, max_size=4), st.lists(patterns(3), max_size=3))
def test_gathered(layout, positions):
    addresses = all_visited(layout)
    assume(all(each.extent <= len(addresses) for each in positions))
    assert all_visited(gathered(layout, positions)) == [addresses[at] for at in all_visited(positions)]


@given(st.lists(patterns(3), min_size=1, max_size=3), permutations([2, 3]))
def test_permuted(stream, order):
    stream *= 6
    addresses = all_visited(stream)
    expected = [addresses[start + at] for start in range(0, len(addresses), 6) for at in visited(order)]
    assert all_visited(permuted(stream, [order])) == expected
