"""Lays a weight out in the order in which it is consumed, and points its transfers there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

from aiefold.access import Dim, Pattern
from aiefold.access.composing import gathered, permuted
from aiefold.access.nesting import nested
from aiefold.lower.schedule.items import ChannelQueue, PushItem

Order = tuple[Pattern, ...]


def lay_out(jobs: Sequence[PushItem], orders: Mapping[ChannelQueue, Order]) -> tuple[Order, dict[PushItem, PushItem]]:
    """The weight's elements as they are stored, and what becomes of each job. Raises IrregularError."""
    starts: dict[Order, int] = {}
    size = 0
    new: dict[PushItem, PushItem] = {}
    # ChannelQueue by lane, so that what a lane reads next lies next.
    for lane in dict.fromkeys(job.lane for job in jobs):
        order = orders.get(lane, (Pattern(),))
        period = sum(each.length for each in order)
        for group in _whole_blocks([job for job in jobs if job.lane is lane], period):
            patterns = []
            for replays, once in _without_replays([each for job in group for each in job.patterns], period):
                stored = tuple(permuted(once, order)) if period > 1 else tuple(once)
                if stored not in starts:
                    starts[stored] = size
                    size += sum(each.length for each in stored)
                patterns.append(Pattern(replays.dims, starts[stored]).normalized())
            new |= _shared_out(group, patterns)
    return tuple(pattern for pattern, _ in nested([each for stored in starts for each in stored])), new


def _whole_blocks(jobs: list[PushItem], period: int) -> list[list[PushItem]]:
    """Jobs that end inside a block go with those that complete it."""
    groups: list[list[PushItem]] = []
    length = 0
    for job in jobs:
        if length % period:
            groups[-1].append(job)
        else:
            groups.append([job])
        length += sum(each.length for each in job.patterns)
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
    """Each job keeps its length, so that the waits keep their meaning."""
    new, done = {}, 0
    for job in group:
        length = sum(each.length for each in job.patterns)
        own = patterns if len(group) == 1 else gathered(patterns, [Pattern.of([length], [1], done)])
        new[job], done = replace(job, patterns=own, source=None, fault=None), done + length
    return new


def implied_shape(jobs: Sequence[PushItem], elements: int) -> tuple[int, ...]:
    """A flat buffer as rows: the jump after each unbroken run is a row's length. Flat if that says nothing clear."""
    loops = (each.dims for job in jobs for each in job.patterns)
    rows = {dims[-2].stride for dims in loops if len(dims) > 1 and dims[-1].stride == 1 and dims[-2].stride}
    row = rows.pop() if len(rows) == 1 else 0
    return (elements // row, row) if row and elements % row == 0 else (elements,)
