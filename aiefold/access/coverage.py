"""Which addresses some patterns visit, whatever their order. Tiles that fit together are joined, and not listed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from aiefold.access.listing import MAX_LISTED, TooLargeError, listed
from aiefold.access.nesting import nested
from aiefold.access.pattern import Dim, Dims, Pattern

#: Listing so many runs costs what trying to join one pattern does.
_RUNS_WORTH_A_JOIN = 64


class Coverage(NamedTuple):
    #: How many different addresses are visited.
    size: int
    #: The lowest address that is not.
    first_gap: int
    #: One that is visited more than once.
    repeated: int | None


def coverage(patterns: Iterable[Pattern]) -> Coverage:
    """Raises TooLargeError where too many scattered runs remain."""
    repeats: list[int] = []
    parts = _joined(list(patterns), repeats)
    if len(parts) == 1 and _is_spread(only := parts[0]):
        return Coverage(only.length, 0 if only.offset else only.run_length, min(repeats, default=None))
    if sum(part.length // part.run_length for part in parts) > MAX_LISTED:
        raise TooLargeError
    runs = [(listed(Pattern(part.dims[: -1 if part.run_length > 1 else None], part.offset)), part) for part in parts]
    # Sorted apart, starts and ends still pair up into runs that visit each address as often.
    starts = np.sort(np.concatenate([[0], *(each for each, _ in runs)]))
    ends = np.sort(np.concatenate([[0], *(each + part.run_length for each, part in runs)]))
    starts, before, ends, reach = starts[1:], ends[:-1], ends[1:], int(ends[-1])
    repeats += starts[starts < before][:1].tolist()
    first_gap = min(before[starts > before][:1].tolist(), default=reach)
    return Coverage(int((ends - np.maximum(starts, before)).sum()), first_gap, min(repeats, default=None))


def overlap(*groups: Iterable[Pattern]) -> bool:
    """Whether some address is in two of the groups. Raises TooLargeError."""
    if len(groups) < 2:
        return False
    parts = [_joined(list(group), []) for group in groups]
    return coverage(each for own in parts for each in own).size < sum(coverage(own).size for own in parts)


def _joined(patterns: list[Pattern], repeats: list[int]) -> list[Pattern]:
    while True:
        offsets: dict[Dims, list[int]] = defaultdict(list)
        for each in patterns:
            offsets[each.dims].append(each.offset)
        alike: dict[Dims, list[int]] = defaultdict(list)
        for dims, own in offsets.items():
            rising, repeated = _by_stride(dims)
            alike[rising] += own
            repeats += [] if repeated is None else [min(own) + repeated]
        parts = [Pattern(dims, offset) for dims, own in alike.items() for offset in sorted(own)]
        if sum(part.length // part.run_length for part in parts) <= _RUNS_WORTH_A_JOIN * len(parts):
            return parts
        patterns = [pattern for pattern, _ in nested(parts)]
        if len(patterns) == len(parts):
            return parts


def _by_stride(dims: Dims) -> tuple[Dims, int | None]:
    """The same addresses with the longest stride outermost, and one of them that these loops repeat."""
    run, outer, repeated = 1, list[Dim](), None
    for size, stride in sorted((dim for dim in dims if dim.size > 1), key=lambda dim: dim.stride):
        if stride > run:
            outer.insert(0, Dim(size, stride))
            continue
        repeated = stride if stride < run else repeated
        run += (size - 1) * stride
    return Pattern((*outer, Dim(run, 1))).normalized().dims, repeated


def _is_spread(pattern: Pattern) -> bool:
    """Whether each loop steps past all that the loops inside it reach."""
    return all(dim.stride >= Pattern(pattern.dims[at + 1 :]).extent for at, dim in enumerate(pattern.dims))
