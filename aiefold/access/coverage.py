"""Which addresses some patterns visit, whatever their order. Tiles that fit together are joined, and not listed."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from aiefold.access.listing import MAX_LISTED, TooLargeError, listed
from aiefold.access.nesting import nested
from aiefold.access.pattern import Dim, Dims, Pattern

#: Listing so many runs costs what trying to join one pattern does.
_RUNS_WORTH_A_JOIN = 64
#: The offsets of the patterns that have each nest of loops. A long sequence has few of those.
_Alike = dict[Dims, list[int]]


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
    return _covered(_joined(_by_dims(patterns), repeats), repeats)


def _covered(parts: _Alike, repeats: list[int]) -> Coverage:
    if _count(parts) == 1 and _is_spread(only := _patterns(parts)[0]):
        return Coverage(only.length, 0 if only.offset else only.run_length, min(repeats, default=None))
    if _runs(parts) > MAX_LISTED:
        raise TooLargeError
    runs = []
    for dims, offsets in parts.items():
        length = Pattern(dims).run_length
        runs.append((np.add.outer(offsets, listed(Pattern(dims[: -1 if length > 1 else None]))).ravel(), length))
    # Sorted apart, starts and ends still pair up into runs that visit each address as often.
    starts = np.sort(np.concatenate([[0], *(each for each, _ in runs)]))
    ends = np.sort(np.concatenate([[0], *(each + length for each, length in runs)]))
    starts, before, ends, reach = starts[1:], ends[:-1], ends[1:], int(ends[-1])
    repeats += starts[starts < before][:1].tolist()
    first_gap = min(before[starts > before][:1].tolist(), default=reach)
    return Coverage(int((ends - np.maximum(starts, before)).sum()), first_gap, min(repeats, default=None))


def overlap(*groups: Iterable[Pattern]) -> bool:
    """Whether some address is in two of the groups. Raises TooLargeError."""
    if len(groups) < 2:
        return False
    alike = [_by_dims(group) for group in groups]
    if not _ranges_meet(alike, lambda pattern: pattern.extent):
        return False
    if _ranges_meet(alike, lambda pattern: pattern.run_length):
        return True
    # Only patterns that interleave come this far.
    parts = [_joined(own, []) for own in alike]
    together: _Alike = defaultdict(list)
    for dims, offsets in (each for own in parts for each in own.items()):
        together[dims] += offsets
    return _covered(_joined(together, []), []).size < sum(_covered(own, []).size for own in parts)


def _ranges_meet(groups: list[_Alike], length_of: Callable[[Pattern], int]) -> bool:
    """Whether two groups do, if each pattern stands for so many addresses from its first."""
    ranges = []
    for group, parts in enumerate(groups):
        for dims, offsets in parts.items():
            length = length_of(Pattern(dims))
            ranges += [(start, start + length, group) for start in offsets]
    reach, last_group = 0, None
    for start, end, group in sorted(ranges):
        if start < reach and group != last_group:
            return True
        reach, last_group = max(reach, end), group
    return False


def _by_dims(patterns: Iterable[Pattern]) -> _Alike:
    offsets: _Alike = defaultdict(list)
    for each in patterns:
        offsets[each.dims].append(each.offset)
    return offsets


def _patterns(parts: _Alike) -> list[Pattern]:
    return [Pattern(dims, offset) for dims, own in parts.items() for offset in sorted(own)]


def _count(parts: _Alike) -> int:
    return sum(map(len, parts.values()))


def _runs(parts: _Alike) -> int:
    return sum(len(own) * Pattern(dims).length // Pattern(dims).run_length for dims, own in parts.items())


def _joined(offsets: _Alike, repeats: list[int]) -> _Alike:
    while True:
        alike: _Alike = defaultdict(list)
        for dims, own in offsets.items():
            rising, repeated = _by_stride(dims)
            alike[rising] += own
            repeats += [] if repeated is None else [min(own) + repeated]
        if _runs(alike) <= _RUNS_WORTH_A_JOIN * _count(alike):
            return alike
        offsets = _by_dims(pattern for pattern, _ in nested(_patterns(alike)))
        if _count(offsets) == _count(alike):
            return alike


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
