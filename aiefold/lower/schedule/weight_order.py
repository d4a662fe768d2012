"""Lays a weight out in the order in which it is consumed, and points its transfers there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

from aiefold.access import Dim, Pattern
from aiefold.access.composing import gathered, permuted
from aiefold.access.nesting import nested
from aiefold.lower.schedule.items import ChannelQueue, PushItem

Order = tuple[Pattern, ...]


def lay_out(pushes: Sequence[PushItem], orders: Mapping[ChannelQueue, Order]) -> tuple[Order, dict[PushItem, PushItem]]:
    """The weight's elements as they are stored, and what becomes of each push. Raises IrregularError."""
    starts: dict[Order, int] = {}
    size = 0
    new: dict[PushItem, PushItem] = {}
    # Channel by channel, so that what one reads next lies next.
    for queue in dict.fromkeys(push.queue for push in pushes):
        order = orders.get(queue, (Pattern(),))
        period = sum(each.length for each in order)
        for group in _whole_blocks([push for push in pushes if push.queue is queue], period):
            patterns = []
            for replays, once in _without_replays([each for push in group for each in push.patterns], period):
                stored = tuple(permuted(once, order)) if period > 1 else tuple(once)
                if stored not in starts:
                    starts[stored] = size
                    size += sum(each.length for each in stored)
                patterns.append(Pattern(replays.dims, starts[stored]).normalized())
            new |= _shared_out(group, patterns)
    return tuple(pattern for pattern, _ in nested([each for stored in starts for each in stored])), new


def _whole_blocks(pushes: list[PushItem], period: int) -> list[list[PushItem]]:
    """Pushes that end inside a block go with those that complete it."""
    groups: list[list[PushItem]] = []
    length = 0
    for push in pushes:
        if length % period:
            groups[-1].append(push)
        else:
            groups.append([push])
        length += sum(each.length for each in push.patterns)
    return groups


def _without_replays(patterns: list[Pattern], period: int) -> list[tuple[Pattern, list[Pattern]]]:
    """For each part of a stream: how its stored copy is read, and what that copy holds."""
    nests = [pattern for pattern, _ in nested(patterns)]
    if any(each.length % period for each in nests):
        return [(Pattern.of([sum(each.length for each in nests)], [1]), nests)]
    parts = []
    for nest in nests:
        kept: list[Dim] = []
        reads: list[Dim] = []
        for size, stride in reversed(nest.dims):
            inside = prod(dim.size for dim in kept)
            # A repeat within a block is part of that block's order, and must be stored.
            is_replay = not stride and inside % period == 0
            reads.insert(0, Dim(size, 0 if is_replay else inside))
            kept = kept if is_replay else [Dim(size, stride), *kept]
        parts.append((Pattern(tuple(reads)), [Pattern(tuple(kept), nest.offset).normalized()]))
    return parts


def _shared_out(group: list[PushItem], patterns: list[Pattern]) -> dict[PushItem, PushItem]:
    """Each push keeps its length, so that the waits keep their meaning."""
    new, done = {}, 0
    for push in group:
        length = sum(each.length for each in push.patterns)
        own = patterns if len(group) == 1 else gathered(patterns, [Pattern.of([length], [1], done)])
        new[push], done = replace(push, patterns=own, source=None, fault=None), done + length
    return new


def implied_shape(pushes: Sequence[PushItem], elements: int) -> tuple[int, ...]:
    """A flat buffer as rows: the jump after each unbroken run is a row's length. Flat if that says nothing clear."""
    loops = (each.dims for push in pushes for each in push.patterns)
    rows = {dims[-2].stride for dims in loops if len(dims) > 1 and dims[-1].stride == 1 and dims[-2].stride}
    row = rows.pop() if len(rows) == 1 else 0
    return (elements // row, row) if row and elements % row == 0 else (elements,)
