"""Finds the loops in a list of patterns."""

from collections.abc import Sequence

from aiefold.access.pattern import Dim, Pattern


def nested(patterns: Sequence[Pattern]) -> list[tuple[Pattern, range]]:
    """The same addresses in fewer patterns, each with the indices of those that it stands for."""
    nests = [(pattern.normalized(), range(index, index + 1)) for index, pattern in enumerate(patterns)]
    while True:
        fewer = _with_tails(_in_loops(nests))
        if len(fewer) == len(nests):
            return nests
        nests = fewer


def _in_loops(nests: list[tuple[Pattern, range]]) -> list[tuple[Pattern, range]]:
    """Neighbours of one shape at even steps become a loop."""
    result, start = [], 0
    while start < len(nests):
        first, end = nests[start][0], start + 1
        step = nests[end][0].offset - first.offset if end < len(nests) else -1
        while (
            step >= 0 and end < len(nests) and nests[end][0] == Pattern(first.dims, first.offset + (end - start) * step)
        ):
            end += 1
        loop = Pattern((Dim(end - start, max(step, 0)), *first.dims), first.offset).normalized()
        result.append((loop, range(nests[start][1].start, nests[end - 1][1].stop)))
        start = end
    return result


def _with_tails(nests: list[tuple[Pattern, range]]) -> list[tuple[Pattern, range]]:
    """A neighbour that goes on with the outermost loop joins it."""
    result = nests[:1]
    for pattern, indices in nests[1:]:
        last, earlier = result[-1]
        (size, stride), inside = last.dims[0] if last.dims else Dim(1, 1), last.dims[1:]
        turns = pattern.length // Pattern(inside).length
        if turns and pattern.same_addresses(Pattern((Dim(turns, stride), *inside), last.offset + size * stride)):
            result[-1] = Pattern((Dim(size + turns, stride), *inside), last.offset), range(earlier.start, indices.stop)
        else:
            result.append((pattern, indices))
    return result
