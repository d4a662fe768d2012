"""Joins a channel's transfers, and drops the waits between them, wherever nothing depends on their order."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from aiefold.access import Pattern
from aiefold.access.coverage import overlap
from aiefold.access.listing import TooLargeError
from aiefold.access.nesting import nested
from aiefold.lower.schedule.items import AwaitItem, ChannelQueue, Item, KeptOp, PushItem
from aiefold.lower.schedule.split_transfers import Budget, PlanError, planned


class _Nest(NamedTuple):
    pattern: Pattern
    pushes: list[PushItem]
    #: Whether it has all the patterns of these pushes.
    is_whole: bool


class Caution(Enum):
    """Which waits merging keeps between transfers. The proof, and not this, decides whether they are enough."""

    #: Those between transfers that touch the same bytes of a buffer.
    BUFFERS = auto()
    #: The same, as if buffers with elements of one size were one.
    LIKE_BUFFERS = auto()
    ALL = auto()


def merged(items: Sequence[Item], budget: Budget, caution: Caution) -> list[Item]:
    """A register write, and any transfer that has more to it than its addresses, ends a stretch."""
    merger = _Merger(items, budget, caution)
    stretches = [(is_boundary, list(group)) for is_boundary, group in groupby(items, _is_boundary)]
    parts = [stretch if is_boundary else merger.merge(stretch) for is_boundary, stretch in reversed(stretches)]
    return [item for part in reversed(parts) for item in part]


def _is_boundary(item: Item) -> bool:
    if isinstance(item, PushItem):
        return item.data is None or item.data.memory.kind != "argument"
    return isinstance(item, KeptOp) and item.has_effect


class _Merger:
    """It goes from the last stretch to the first, since a task must end where a wait that stays does."""

    def __init__(self, items: Sequence[Item], budget: Budget, caution: Caution) -> None:
        self._budget = budget
        self._caution = caution
        self._awaited: dict[ChannelQueue, set[int]] = defaultdict(set)
        self._ends: dict[PushItem, int] = {}
        pushed: Counter[ChannelQueue] = Counter()
        for push in (item for item in items if isinstance(item, PushItem)):
            self._ends[push] = pushed[push.queue] = pushed[push.queue] + push.length_bytes

    def merge(self, items: list[Item]) -> list[Item]:
        waits = [(index, item) for index, item in enumerate(items) if isinstance(item, AwaitItem)]
        last_waits = {wait.queue: wait for _, wait in waits}
        last_push = max((index for index, item in enumerate(items) if isinstance(item, PushItem)), default=0)
        between = [index for index, _ in waits if index < last_push]
        nests = None if between and self._caution is Caution.ALL else list(self._nests(items, last_waits))
        if nests is None or (between and _may_overlap(nests, self._caution)):
            cut = between[len(between) // 2] + 1
            later = self.merge(items[cut:])
            return self.merge(items[:cut]) + later
        replaced: dict[PushItem, list[PushItem]] = {}
        for nest in nests:
            if nest.is_whole and len(nest.pushes) > 1 and (pushes := _cheaper(nest, self._budget)):
                replaced |= dict.fromkeys(nest.pushes, []) | {nest.pushes[0]: pushes}  # noqa: RUF024
        result: list[Item] = []
        for item in items:
            result += replaced.get(item, [item]) if isinstance(item, PushItem) else [item] * isinstance(item, KeptOp)
        for queue, wait in last_waits.items():
            self._awaited[queue].add(wait.position_bytes)
        return [*result, *(wait for _, wait in waits if last_waits[wait.queue] is wait)]

    def _nests(self, items: list[Item], last_waits: dict[ChannelQueue, AwaitItem]) -> Iterator[_Nest]:
        runs: dict[ChannelQueue, list[list[PushItem]]] = defaultdict(lambda: [[]])
        for push in (item for item in items if isinstance(item, PushItem)):
            own, end = runs[push.queue], self._ends[push]
            own[-1].append(push)
            if end in self._awaited[push.queue] or (
                push.queue in last_waits and last_waits[push.queue].position_bytes == end
            ):
                own.append([])
        for _, run in (
            each for own in runs.values() for pushes in own for each in groupby(pushes, lambda push: push.data)
        ):
            parts = [(push, pattern) for push in run for pattern in push.patterns]
            for pattern, indices in nested([pattern for _, pattern in parts]):
                pushes = list(dict.fromkeys(parts[index][0] for index in indices))
                yield _Nest(pattern, pushes, len(indices) == sum(len(push.patterns) for push in pushes))


def _cheaper(nest: _Nest, budget: Budget) -> list[PushItem] | None:
    try:
        pushes = list(planned(nest.pushes[0], nest.pattern, budget))
    except PlanError:
        return None
    return pushes if sum(push.bds for push in pushes) < sum(push.bds for push in nest.pushes) else None


def _may_overlap(nests: list[_Nest], caution: Caution) -> bool:
    """Whether one channel may write what another reads or writes."""
    by_buffer: dict[object, dict[ChannelQueue | None, list[Pattern]]] = defaultdict(lambda: defaultdict(list))
    for pattern, (push, *_), _ in nests:
        assert push.data is not None
        bits = pattern.subdivided(push.data.fields.element_bits)
        buffer = push.data.memory if caution is Caution.BUFFERS else push.data.fields.element_bits
        # Those that only read count as one.
        user = None if push.queue.sends else push.queue
        by_buffer[buffer][user].append(Pattern(bits.dims, push.data.base_bits + bits.offset))
    try:
        return any(overlap(*uses.values()) for uses in by_buffer.values())
    except TooLargeError:
        return True
