"""Oracles that expand patterns into address lists, and share no code with aiefold."""

import numpy as np


def address_array(dims):
    sequence = np.zeros(1, np.int64)
    for size, stride in dims:
        sequence = np.add.outer(sequence, np.arange(size) * stride).ravel()
    return sequence


def addresses(dims, offset=0):
    return (address_array(dims) + offset).tolist()


def dims_fit(dims, bits, *, wrap, step, rank, open_ended=False):
    """The hardware's rules, stated on the word counts that go into the registers."""
    if len(dims) > rank:
        return False
    for depth, (size, stride) in enumerate(reversed(dims)):
        if depth == 0 and bits != 32:
            if stride != 1 or size * bits % 32 or size * bits // 32 > wrap:
                return False
        elif size > 1:
            if stride == 0 or stride * bits % 32 or stride * bits // 32 > step:
                return False
            if size > wrap and not (open_ended and depth == rank - 1):
                return False
    return True
