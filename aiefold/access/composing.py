"""Composition for sequences of addresses that are no single nest of loops."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

from aiefold.access.nesting import nested
from aiefold.access.pattern import Dim, Pattern

#: The most patterns that a composition may fall into.
MAX_PIECES = 200_000


class IrregularError(ValueError):
    """The result is too irregular to be held as patterns."""


def gathered(layout: Sequence[Pattern], positions: Sequence[Pattern]) -> list[Pattern]:
    """The addresses that `layout`, taken as one sequence, has at these positions."""
    starts = list(accumulate((each.length for each in layout), initial=0))
    found = list(
        islice((each for at in positions for each in _gather(layout, starts, at.normalized())), MAX_PIECES + 1)
    )
    if len(found) > MAX_PIECES:
        raise IrregularError(f"its order falls into over {MAX_PIECES:,} pieces")
    return [pattern for pattern, _ in nested(found)]


def permuted(stream: Sequence[Pattern], order: Sequence[Pattern], period: int | None = None) -> list[Pattern]:
    """The stream with each block in this order. A block is as long as the order, unless that skips or repeats."""
    period, result, waiting = period or sum(each.length for each in order), [], list[Pattern]()
    order, length = [pattern for pattern, _ in nested(order)], 0
    for pattern in stream:
        waiting.append(pattern)
        blocks, spare = divmod(length := length + pattern.length, period)
        if not spare:
            result += gathered(waiting, repeated(order, blocks, period))
            waiting, length = [], 0
    if waiting:
        raise IrregularError(f"its transfers end inside an object of {period} elements")
    return result


def repeated(order: Sequence[Pattern], times: int, period: int | None = None) -> list[Pattern]:
    """An order, for several blocks one after the other."""
    period = period or sum(each.length for each in order)
    if len(order) == 1:
        return [Pattern((Dim(times, period), *order[0].dims), order[0].offset)]
    if times * len(order) > MAX_PIECES:
        raise IrregularError(f"its order falls into over {MAX_PIECES:,} pieces")
    return [Pattern(each.dims, each.offset + turn * period) for turn in range(times) for each in order]


def _gather(layout: Sequence[Pattern], starts: list[int], at: Pattern) -> Iterator[Pattern]:
    if at.extent > starts[-1]:
        raise IrregularError(f"it reaches element {at.extent - 1} of {starts[-1]}")
    index = bisect_right(starts, at.offset) - 1
    (size, stride), inside = at.dims[0] if at.dims else Dim(1, 1), at.dims[1:]
    if at.extent <= starts[index + 1]:
        own = layout[index].normalized()
        if whole := own.compose(Pattern(at.dims, at.offset - starts[index])):
            yield whole
            return
    # A run is cut where a piece ends, or a turn of its loops; any other loop is taken turn by turn.
    if not inside and stride == 1:
        cut = starts[index + 1] if at.extent > starts[index + 1] else _turn_within(layout[index], starts[index], at)
        parts = [Pattern.of([cut - at.offset], [1], at.offset), Pattern.of([at.extent - cut], [1], cut)]
        while parts[-1].extent > (end := starts[bisect_right(starts, parts[-1].offset)]):
            last = parts.pop()
            parts += [Pattern.of([end - last.offset], [1], last.offset), Pattern.of([last.extent - end], [1], end)]
        for part in parts:
            yield from _gather(layout, starts, part.normalized())
        return
    for turn in range(size):
        yield from _gather(layout, starts, Pattern(inside, at.offset + turn * stride))


def _turn_within(piece: Pattern, start: int, run: Pattern) -> int:
    """A place inside the run at which the piece's outermost possible loop starts a turn."""
    first, end, span = run.offset - start, run.extent - start, piece.length
    for size, _ in piece.normalized().dims:
        span //= size
        for cut in (first + -first % span, end - end % span):
            if first < cut < end:
                return start + cut
    return start + (first + end) // 2
