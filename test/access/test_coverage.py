"""What patterns cover, against the counts of their addresses."""

import random
from collections import Counter
from itertools import count

from brute_force import addresses

from aiefold.access import Pattern
from aiefold.access.coverage import coverage, overlap


def random_patterns(rng):
    """Often several of one shape at even steps, as the tiles of a matrix are."""
    patterns = []
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        depth, start, step = rng.randint(0, 3), rng.choice([0, 0, 1, 8, 40]), rng.choice([0, 1, 2, 4, 16])
        sizes, strides = rng.choices([1, 2, 3, 4], k=depth), rng.choices([0, 1, 1, 2, 3, 4, 8, 16], k=depth)
        patterns += [Pattern.of(sizes, strides, start + step * turn) for turn in range(rng.randint(1, 4))]
    return rng.sample(patterns, len(patterns))


def visits(patterns):
    return Counter(address for each in patterns for address in addresses(each.dims, each.offset))


def test_size_gap_and_repeat_are_those_of_the_addresses():
    rng = random.Random(0)
    for _ in range(2000):
        patterns, others = random_patterns(rng), random_patterns(rng)
        counts, (size, first_gap, repeated) = visits(patterns), coverage(patterns)
        assert (size, first_gap) == (len(counts), next(each for each in count() if each not in counts)), patterns
        assert max(counts.values(), default=0) < 2 if repeated is None else counts[repeated] > 1, patterns
        assert overlap(patterns, others) == bool(counts.keys() & visits(others).keys())


def test_tiles_of_a_vast_matrix_are_not_listed():
    side, tile = 2**24, 2**18
    tiles = [
        Pattern.of([tile // 4, tile, 4], [4, side, 1], row * side + column)
        for column in range(0, side, tile)
        for row in range(0, side, tile)
    ]
    assert coverage(tiles) == (side * side, side * side, None)
