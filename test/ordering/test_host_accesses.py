"""Tiles of a matrix that are listed by their first rows, against the sets of their bytes."""

from itertools import combinations

import numpy as np
from brute_force import addresses

from aiefold.access import Pattern
from aiefold.analysis.verify import host_accesses
from aiefold.analysis.verify.host_accesses import Sweep, accesses_of

PITCH = 16


def test_two_accesses_overlap_just_if_their_bytes_do(monkeypatch):
    monkeypatch.setattr(host_accesses, "_MOST_SINGLE_RUNS", 0)
    random, as_tiles = np.random.default_rng(0), 0
    for _ in range(300):
        sweeps, moved = [], []
        for column in range(2):
            height, width = int(random.choice([2, 4])), int(random.integers(1, 9))
            pitch, row = int(random.choice([PITCH] * 7 + [12])), int(random.choice([0, 0, 2, 4, 3]))
            offset = row * PITCH + int(random.integers(12))
            sweeps.append(Sweep(column, True, 0, width, Pattern.of([height], [pitch], offset)))
            moved.append(addresses([(height, pitch), (width, 1)], offset))
        found = list(zip(*accesses_of(sweeps, lambda *_: np.zeros(0, np.int64)), strict=True))
        as_tiles += len(found) < sum(sweep.starts.length for sweep in sweeps)
        listed = [(moved[column][start:end], range(low, high)) for column, _, start, end, low, high in found]
        assert sum(len(own) for own, _ in listed) == sum(map(len, moved))
        for (own, stated), (other, other_stated) in combinations(listed, 2):
            assert set(own).isdisjoint(other) == set(stated).isdisjoint(other_stated)
    assert 25 < as_tiles < 275, "both ways of listing must be tried"
