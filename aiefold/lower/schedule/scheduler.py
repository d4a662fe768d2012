"""Gives each push its BD ids and its place in a queue, with as few new waits as it can.

A push stays where the user had it if there is room, and otherwise follows as soon as there is. Room comes from the
user's own waits, from what those show of other channels, and at last from a new wait for the task that ends first.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from math import inf
from typing import NamedTuple

from aiefold.lower.schedule.items import (
    Action,
    AwaitItem,
    ChannelQueue,
    Cost,
    Free,
    Item,
    KeptOp,
    PushItem,
    ScheduledPush,
    WaitFor,
)
from aiefold.lower.schedule.split_transfers import Budget, PlanError
from aiefold.model.bd import Origin
from aiefold.sim.ordering.trace import Trace


class ScheduledSequence(NamedTuple):
    actions: list[Action]
    #: The first push that found no room where it stood.
    held_back: PushItem | None

    @property
    def has_tasks(self) -> bool:
        return any(isinstance(each, ScheduledPush) and not each.item.is_memcpy for each in self.actions)

    @property
    def cost(self) -> Cost:
        pushes = [each for each in self.actions if isinstance(each, ScheduledPush)]
        waits = sum(isinstance(each, WaitFor) for each in self.actions)
        return Cost(sum(each.item.bds for each in pushes), len(pushes), sum(each.token for each in pushes), waits)


def schedule(items: Sequence[Item], budget: Budget, trace: Trace | None) -> ScheduledSequence:
    scheduler = _Scheduler(items, budget, trace)
    for item in items:
        if isinstance(item, PushItem):
            scheduler.add(item)
        elif isinstance(item, AwaitItem):
            scheduler.settle(item)
        else:
            scheduler.keep(item)
    scheduler.push_all()
    scheduler.actions += [
        Free(push) for pushes in scheduler.open.values() for push in pushes if not push.item.is_memcpy
    ]
    return ScheduledSequence(scheduler.actions, scheduler.held_back)


class _Scheduler:
    def __init__(self, items: Sequence[Item], budget: Budget, trace: Trace | None) -> None:
        self._budget = budget
        self._trace = trace
        self._awaited = {(item.queue, item.position_bytes) for item in items if isinstance(item, AwaitItem)}
        self._totals: dict[ChannelQueue, int] = defaultdict(int)
        for item in (item for item in items if isinstance(item, PushItem)):
            self._totals[item.queue] += item.length_bytes
        self._pushed_bytes: dict[ChannelQueue, int] = defaultdict(int)
        self._taken: dict[Hashable, set[int]] = defaultdict(set)
        #: The channels that have pushes which found no room.
        self._pending: dict[ChannelQueue, deque[PushItem]] = {}
        #: The pushes that are not known to be done.
        self.open: dict[ChannelQueue, deque[ScheduledPush]] = defaultdict(deque)
        self.actions: list[Action] = []
        self.held_back: PushItem | None = None

    def add(self, item: PushItem) -> None:
        if item.bds > len(item.queue.ids):
            message = f"this task has {item.bds} descriptors, and its channel can use {len(item.queue.ids)} ids"
            raise PlanError(message, item.origin)
        if item.queue in self._pending or not self._try_push(item):
            self.held_back = self.held_back or item
            self._pending.setdefault(item.queue, deque()).append(item)

    def keep(self, item: KeptOp) -> None:
        if item.has_effect:
            self._before_passing()
        self.actions.append(item)

    def settle(self, wait: AwaitItem) -> None:
        queue, end = wait.queue, self._time(wait.queue, wait.position_bytes)
        while self._pending:
            first = min(self._pending, key=self._next_start)
            if self._pushed_bytes[queue] >= wait.position_bytes and self._next_start(first) > end:
                break
            self._make_room(first if self._next_start(first) <= end else queue)
        self._before_passing()
        self._retire(queue, wait.position_bytes, wait.origin)
        self._push_what_fits()

    def push_all(self) -> None:
        while self._pending:
            self._make_room(min(self._pending, key=self._next_start))

    def _before_passing(self) -> None:
        """To push later than the user did is like a slow DMA, but only a trace shows that it can wait."""
        if self._trace is None:
            self.push_all()

    def _time(self, queue: ChannelQueue, position_bytes: int) -> float:
        """When the channel gets this far. Without a trace, channels are taken to advance evenly."""
        if self._trace is None:
            return position_bytes / self._totals[queue]
        return self._trace.rank(queue.channel, position_bytes)

    def _next_start(self, queue: ChannelQueue) -> float:
        return self._time(queue, self._pushed_bytes[queue] + 1)

    def _is_full(self, queue: ChannelQueue) -> bool:
        return len(self.open[queue]) >= min(queue.depth, self._budget.most_queued)

    def _make_room(self, queue: ChannelQueue) -> None:
        item, usable = self._pending[queue][0], set(queue.ids)
        if self._push_next(queue):
            return
        holders = [each for each, pushes in self.open.items() if each.table == queue.table and pushes]
        holders = [queue] if self._is_full(queue) else [each for each in holders if not usable.isdisjoint(each.ids)]
        oldest = min(
            (self.open[each][0] for each in holders), key=lambda push: self._time(push.item.queue, push.end_bytes)
        )
        awaited = self._latest_to_await(queue) if self._budget.spares_waits and self._is_full(queue) else oldest
        self._retire(awaited.item.queue, awaited.end_bytes, item.origin)
        self._push_what_fits()

    def _latest_to_await(self, queue: ChannelQueue) -> ScheduledPush:
        """Of a full queue. One task stays to keep the channel busy, and no other channel is kept from its next."""
        found, *later = self.open[queue]
        others = min((self._next_start(each) for each in self._pending if each is not queue), default=inf)
        pushed = {each.channel: count for each, count in self._pushed_bytes.items()}
        for push in later[:-1][: len(self._pending[queue]) - 1]:
            if found.token or not self._trace or self._time(queue, push.end_bytes) >= others:
                break
            needs = self._trace.needs(queue.channel, push.end_bytes)
            if any(count > pushed.get(channel, 0) for channel, count in needs.items()):
                break
            found = push
        return found

    def _retire(self, queue: ChannelQueue, position_bytes: int, origin: Origin) -> None:
        pushes = self.open[queue]
        while pushes and pushes[0].end_bytes <= position_bytes:
            earlier = []
            while not (last := pushes.popleft()).token and last.end_bytes < position_bytes:
                earlier.append(last)
            last.token = True
            self._release(last, origin)
            for push in earlier:
                self._release(push, None)
        sent = self._trace.follows(queue.channel, position_bytes) if self._trace else {}
        for other, pushes in self.open.items():
            while pushes and not pushes[0].token and pushes[0].end_bytes <= sent.get(other.channel, 0):
                self._release(pushes.popleft(), None)

    def _release(self, push: ScheduledPush, wait_origin: Origin) -> None:
        self._taken[push.item.queue.table].difference_update(push.ids)
        if push.token:
            self.actions.append(WaitFor(wait_origin, push))
        elif not push.item.is_memcpy:
            self.actions.append(Free(push))

    def _push_what_fits(self) -> None:
        while queues := [queue for queue in self._pending if not self._is_full(queue)]:
            # Ids that one channel waits for must not go to a channel that needs them later.
            blocked = set()
            for queue in sorted(queues, key=self._next_start):
                if queue.table not in blocked and self._push_next(queue):
                    break
                blocked.add(queue.table)
            else:
                return

    def _push_next(self, queue: ChannelQueue) -> bool:
        if not self._try_push(self._pending[queue][0]):
            return False
        self._pending[queue].popleft()
        if not self._pending[queue]:
            del self._pending[queue]
        return True

    def _try_push(self, item: PushItem) -> bool:
        queue, taken = item.queue, self._taken[item.queue.table]
        wished = (each for each in item.wished_ids if each in queue.ids)
        ids = [each for each in dict.fromkeys((*wished, *queue.ids)) if each not in taken][: item.bds]
        if self._is_full(queue) or len(ids) < item.bds:
            return False
        taken.update(ids)
        start = self._pushed_bytes[queue]
        self._pushed_bytes[queue] += item.length_bytes
        # mlir-aie gives every memcpy to the host a token, and a wait must take it before it can take a later one.
        token = (item.is_memcpy and not queue.sends) or (queue, self._pushed_bytes[queue]) in self._awaited
        self.open[queue].append(push := ScheduledPush(item, ids, start, token))
        self.actions.append(push)
        return True
