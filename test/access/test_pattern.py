from itertools import pairwise

import pytest
from brute_force import addresses
from hypothesis import assume, given
from hypothesis import strategies as st

from aiefold.access import Pattern


def visited(pattern):
    return addresses(pattern.dims, pattern.offset)


@st.composite
def patterns(draw, max_rank=5):
    """Random loops, many of which continue the loop inside them."""
    sizes, strides = [], []
    for _ in range(draw(st.integers(0, max_rank))):
        continuing = sizes[0] * strides[0] if sizes else 1
        strides.insert(0, draw(st.just(continuing) | st.integers(0, 9)))
        sizes.insert(0, draw(st.integers(1, 4)))
    return Pattern.of(sizes, strides, draw(st.integers(0, 2)))


@st.composite
def permutations(draw, sizes=None):
    sizes = sizes or draw(st.lists(st.integers(1, 4), max_size=5))
    dims, stride = [], 1
    for size in sizes:
        dims.append((size, stride))
        stride *= size
    dims = draw(st.permutations(dims))
    return Pattern.of([size for size, _ in dims], [stride for _, stride in dims])


@given(patterns())
def test_measures(pattern):
    expected = visited(pattern)
    steps = [after - before for before, after in pairwise(expected)]
    assert pattern.length == len(expected)
    assert pattern.extent == max(expected) + 1
    assert [pattern.address(i) for i in range(len(expected))] == expected
    assert pattern.run_length == next((i + 1 for i, step in enumerate(steps) if step != 1), len(expected))
    assert pattern.is_contiguous == all(step == 1 for step in steps)


@given(patterns())
def test_normal_form_is_the_one_that_the_addresses_alone_give(pattern):
    sequence, recovered = visited(pattern), []
    while len(sequence) > 1:
        stride = sequence[1] - sequence[0]
        size = next((i for i, a in enumerate(sequence) if a != sequence[0] + i * stride), len(sequence))
        recovered.insert(0, (size, stride))
        sequence = sequence[::size]
    assert list(pattern.normalized().dims) == recovered
    assert visited(pattern.normalized()) == visited(pattern)


def test_equality_of_every_small_pair():
    loops = [(size, stride) for size in (1, 2, 3, 4) for stride in (0, 1, 2, 3)]
    small = [Pattern.of(*zip(a, b, strict=True), offset) for a in loops for b in loops for offset in (0, 1)]
    expanded = [(pattern, visited(pattern)) for pattern in small]
    for left, left_addresses in expanded[::3]:
        for right, right_addresses in expanded:
            assert left.same_addresses(right) == (left_addresses == right_addresses)


@given(patterns(), patterns(max_rank=3))
def test_composition_is_indexing(layout, positions):
    if max(visited(positions)) >= layout.length:
        with pytest.raises(IndexError):
            layout.compose(positions)
    elif (composed := layout.compose(positions)) is not None:
        table = visited(layout)
        assert visited(composed) == [table[i] for i in visited(positions)]


@given(st.data(), st.lists(st.sampled_from([2, 3]), min_size=1, max_size=6))
def test_composition_exists_where_the_loops_line_up(data, factors):
    layout = Pattern.of(factors[::-1], [data.draw(st.integers(0, 40)) for _ in factors], 5)
    positions = data.draw(permutations(factors))
    table = visited(layout)
    assert visited(layout.compose(positions)) == [table[i] for i in visited(positions)]


def test_no_composition_across_an_uneven_wrap():
    # Rows of 3, read two at a time: 0 1 | 2 10 has no fixed strides.
    assert Pattern.of([2, 3], [10, 1]).compose(Pattern.of([4], [1])) is None


@given(patterns() | permutations())
def test_inverse_exists_exactly_for_permutations(pattern):
    sequence = visited(pattern)
    if sorted(sequence) == list(range(len(sequence))):
        assert visited(pattern.inverse()) == [sequence.index(a) for a in range(len(sequence))]
    else:
        assert pattern.inverse() is None


@given(permutations())
def test_inverse_undoes(pattern):
    assume(pattern.length > 1)
    assert visited(pattern.compose(pattern.inverse())) == list(range(pattern.length))


def test_huge_patterns_are_never_expanded():
    transpose = Pattern.of([2**40, 2**41], [1, 2**40])
    assert transpose.compose(transpose.inverse()) == Pattern.of([2**81], [1])


@pytest.mark.parametrize(("sizes", "strides", "offset"), [([0], [1], 0), ([2], [-1], 0), ([2], [1], -1)])
def test_impossible_loops_are_refused(sizes, strides, offset):
    with pytest.raises(ValueError, match="sizes must be positive"):
        Pattern.of(sizes, strides, offset)


@given(patterns(), st.data())
def test_take_gives_a_prefix(pattern, data):
    count = data.draw(st.integers(0, pattern.length))
    assert [address for piece in pattern.take(count) for address in visited(piece)] == visited(pattern)[:count]


@given(patterns(), st.integers(1, 3))
def test_subdivided(pattern, parts):
    assert visited(pattern.subdivided(parts)) == [
        each * parts + part for each in visited(pattern) for part in range(parts)
    ]


@given(patterns(), patterns(), st.data())
def test_first_difference(one, other, data):
    # Unrelated patterns part at once, so mostly share the inner loops.
    if data.draw(st.integers(0, 3)):
        other = Pattern((*other.dims[:1], *one.normalized().dims[data.draw(st.integers(0, 1)) :]), one.offset)
    start = data.draw(st.integers(0, one.length - 1))
    matching = [index for index, address in enumerate(visited(other)) if address == visited(one)[start]]
    other_start = data.draw(st.sampled_from(matching or [0]))
    pairs = list(zip(visited(one)[start:], visited(other)[other_start:], strict=False))
    expected = next((index for index, (a, b) in enumerate(pairs) if a != b), None)
    assert one.first_difference(start, other, other_start, len(pairs)) == expected
