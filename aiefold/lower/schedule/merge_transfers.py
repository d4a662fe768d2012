"""Joins a channel's transfers, and drops the waits between them, wherever nothing depends on their order."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from aiefold.access import Pattern
from aiefold.access.nesting import nested
from aiefold.lower.schedule.buffer_sharing import BufferSharing
from aiefold.lower.schedule.items import AwaitItem, ChannelQueue, Item, KeptOp, PushItem
from aiefold.lower.schedule.split_transfers import Budget, PlanError, planned


class _Nest(NamedTuple):
    """All the addresses of several pushes."""

    pattern: Pattern
    pushes: list[PushItem]


class MergedStretch(NamedTuple):
    """A part of a sequence, with only the waits that stay, and the pushes in it that may become one."""

    items: list[Item]
    nests: list[_Nest]


class Caution(Enum):
    """Which waits merging keeps between transfers. The proof, and not this, decides whether they are enough."""

    #: Those between transfers that touch the same bytes of a buffer.
    BUFFERS = auto()
    #: The same, as if buffers with elements of one size were one.
    LIKE_BUFFERS = auto()
    ALL = auto()


def stretches_of(items: Sequence[Item], caution: Caution) -> list[MergedStretch]:
    """A register write, and any transfer that has more to it than its addresses, ends a stretch."""
    free = [item for item in items if isinstance(item, PushItem) and not _is_boundary(item)]
    sharing = None if caution is Caution.ALL else BufferSharing(free, caution is Caution.LIKE_BUFFERS)
    joiner, found = _Joiner(items), list[MergedStretch]()
    for is_boundary, group in reversed([(key, list(group)) for key, group in groupby(items, _is_boundary)]):
        found += (
            [MergedStretch(group, [])] if is_boundary else map(joiner.stretch, _without_conflicts(group, sharing)[::-1])
        )
    return found[::-1]


def merged(stretches: Sequence[MergedStretch], budget: Budget) -> list[Item]:
    replaced: dict[PushItem, list[PushItem]] = {}
    for nest in (nest for stretch in stretches for nest in stretch.nests):
        if pushes := _cheaper(nest, budget):
            replaced |= dict.fromkeys(nest.pushes, []) | {nest.pushes[0]: pushes}  # noqa: RUF024
    result: list[Item] = []
    for item in (item for stretch in stretches for item in stretch.items):
        result += replaced.get(item, [item]) if isinstance(item, PushItem) else [item]
    return result


def _is_boundary(item: Item) -> bool:
    if isinstance(item, PushItem):
        return item.data is None or item.data.memory.kind != "argument"
    return isinstance(item, KeptOp) and item.has_effect


def _without_conflicts(items: list[Item], sharing: BufferSharing | None) -> list[list[Item]]:
    """The fewest parts. Each takes whole rounds, which are some pushes and all the waits that follow them."""
    cuts, has_waited = [0], False
    for at, item in enumerate(items):
        if has_waited and isinstance(item, PushItem):
            cuts.append(at)
            has_waited = False
        has_waited |= isinstance(item, AwaitItem)
    cuts.append(len(items))

    def has_conflict(end: int) -> bool:
        return sharing is None or sharing.may_conflict(items[cuts[start] : end])

    parts, start, last = [], 0, len(cuts) - 1
    while start < last:
        # Ever longer steps, so that a part costs what its own length does.
        fits, beyond = start + 1, start + 2
        while fits < last and not has_conflict(cuts[beyond]):
            fits, beyond = beyond, min(last, start + 4 * (beyond - start))
        end = bisect_left(cuts, True, fits + 1, max(fits + 1, beyond), key=has_conflict) - 1
        parts.append(items[cuts[start] : cuts[end]])
        start = end
    return parts


class _Joiner:
    """It goes from the last stretch to the first, since a task must end where a wait that stays does."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._awaited: dict[ChannelQueue, set[int]] = defaultdict(set)
        self._ends: dict[PushItem, int] = {}
        pushed: Counter[ChannelQueue] = Counter()
        for push in (item for item in items if isinstance(item, PushItem)):
            self._ends[push] = pushed[push.queue] = pushed[push.queue] + push.length_bytes

    def stretch(self, items: list[Item]) -> MergedStretch:
        waits = [item for item in items if isinstance(item, AwaitItem)]
        last_waits = {wait.queue: wait for wait in waits}
        for queue, wait in last_waits.items():
            self._awaited[queue].add(wait.position_bytes)
        others = [item for item in items if not isinstance(item, AwaitItem)]
        return MergedStretch([*others, *(w for w in waits if last_waits[w.queue] is w)], list(self._nests(others)))

    def _nests(self, items: Sequence[Item]) -> Iterator[_Nest]:
        runs: dict[ChannelQueue, list[list[PushItem]]] = defaultdict(lambda: [[]])
        for push in (item for item in items if isinstance(item, PushItem)):
            own = runs[push.queue]
            own[-1].append(push)
            if self._ends[push] in self._awaited[push.queue]:
                own.append([])
        longer = (pushes for own in runs.values() for pushes in own if len(pushes) > 1)
        for _, run in (each for pushes in longer for each in groupby(pushes, lambda push: push.data)):
            parts = [(push, pattern) for push in run for pattern in push.patterns]
            for pattern, indices in nested([pattern for _, pattern in parts]):
                pushes = list(dict.fromkeys(parts[index][0] for index in indices))
                if len(pushes) > 1 and len(indices) == sum(len(push.patterns) for push in pushes):
                    yield _Nest(pattern, pushes)


def _cheaper(nest: _Nest, budget: Budget) -> list[PushItem] | None:
    try:
        pushes = list(planned(nest.pushes[0], nest.pattern, budget))
    except PlanError:
        return None
    return pushes if sum(push.bds for push in pushes) < sum(push.bds for push in nest.pushes) else None
