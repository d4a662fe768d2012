"""Oracles that expand patterns into address lists, and share no code with aiefold."""

from itertools import product


def addresses(dims, offset=0):
    turns = product(*(range(size) for size, _ in dims))
    return [offset + sum(i * stride for i, (_, stride) in zip(turn, dims, strict=True)) for turn in turns]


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
