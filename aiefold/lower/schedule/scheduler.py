"""Gives each job its BD ids and its place in a queue, with as few new waits as it can.

A job is pushed where the user had it if there is room, and otherwise as soon as there is. Room comes from the user's
own waits, from what those show of other lanes, and at last from a new wait for the task that ends first.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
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
from aiefold.sim.trace import Trace


class ScheduledSequence(NamedTuple):
    actions: list[Action]
    #: The first job that found no room where it stood.
    held_back: PushItem | None

    @property
    def has_tasks(self) -> bool:
        return any(isinstance(each, ScheduledPush) and not each.job.is_memcpy for each in self.actions)

    @property
    def cost(self) -> Cost:
        pushes = [each for each in self.actions if isinstance(each, ScheduledPush)]
        waits = sum(isinstance(each, WaitFor) for each in self.actions)
        return Cost(
            sum(each.job.descriptors for each in pushes), len(pushes), sum(each.token for each in pushes), waits
        )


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
    scheduler.actions += [Free(push) for queue in scheduler.open.values() for push in queue if not push.job.is_memcpy]
    return ScheduledSequence(scheduler.actions, scheduler.held_back)


class _Scheduler:
    def __init__(self, items: Sequence[Item], budget: Budget, trace: Trace | None) -> None:
        self._budget = budget
        self._trace = trace
        self._awaited = {(item.lane, item.position_bytes) for item in items if isinstance(item, AwaitItem)}
        self._totals: dict[ChannelQueue, int] = defaultdict(int)
        for job in (item for item in items if isinstance(item, PushItem)):
            self._totals[job.lane] += job.length_bytes
        self._pushed_bytes: dict[ChannelQueue, int] = defaultdict(int)
        self._taken: dict[Hashable, set[int]] = defaultdict(set)
        #: The lanes that have jobs which found no room.
        self._pending: dict[ChannelQueue, deque[PushItem]] = {}
        #: The pushes that are not known to be done.
        self.open: dict[ChannelQueue, deque[ScheduledPush]] = defaultdict(deque)
        self.actions: list[Action] = []
        self.held_back: PushItem | None = None

    def add(self, job: PushItem) -> None:
        if job.descriptors > len(job.lane.ids):
            message = f"this task has {job.descriptors} descriptors, and its channel can use {len(job.lane.ids)} ids"
            raise PlanError(message, job.origin)
        if job.lane in self._pending or not self._try_push(job):
            self.held_back = self.held_back or job
            self._pending.setdefault(job.lane, deque()).append(job)

    def keep(self, item: KeptOp) -> None:
        if item.has_effect:
            self._before_passing()
        self.actions.append(item)

    def settle(self, wait: AwaitItem) -> None:
        lane, end = wait.lane, self._time(wait.lane, wait.position_bytes)
        while self._pending:
            first = min(self._pending, key=self._next_start)
            if self._pushed_bytes[lane] >= wait.position_bytes and self._next_start(first) > end:
                break
            self._make_room(first if self._next_start(first) <= end else lane)
        self._before_passing()
        self._retire(lane, wait.position_bytes, wait.origin)
        self._push_what_fits()

    def push_all(self) -> None:
        while self._pending:
            self._make_room(min(self._pending, key=self._next_start))

    def _before_passing(self) -> None:
        """To push a job later than the user did is like a slow DMA, but only a trace shows that it can wait."""
        if self._trace is None:
            self.push_all()

    def _time(self, lane: ChannelQueue, position_bytes: int) -> float:
        """When the lane gets this far. Without a trace, lanes are taken to advance evenly."""
        if self._trace is None:
            return position_bytes / self._totals[lane]
        return self._trace.time(lane.channel, position_bytes)

    def _next_start(self, lane: ChannelQueue) -> float:
        return self._time(lane, self._pushed_bytes[lane] + 1)

    def _is_full(self, lane: ChannelQueue) -> bool:
        return len(self.open[lane]) >= min(lane.queue_depth, self._budget.most_queued)

    def _make_room(self, lane: ChannelQueue) -> None:
        job, usable = self._pending[lane][0], set(lane.ids)
        if self._push_next(lane):
            return
        holders = [each for each, queue in self.open.items() if each.table == lane.table and queue]
        holders = [lane] if self._is_full(lane) else [each for each in holders if not usable.isdisjoint(each.ids)]
        oldest = min(
            (self.open[each][0] for each in holders), key=lambda push: self._time(push.job.lane, push.end_bytes)
        )
        self._retire(oldest.job.lane, oldest.end_bytes, job.origin)
        self._push_what_fits()

    def _retire(self, lane: ChannelQueue, position_bytes: int, origin: Origin) -> None:
        queue = self.open[lane]
        while queue and queue[0].end_bytes <= position_bytes:
            earlier = []
            while not (last := queue.popleft()).token and last.end_bytes < position_bytes:
                earlier.append(last)
            last.token = True
            self._release(last, origin)
            for push in earlier:
                self._release(push, None)
        sent = self._trace.follows(lane.channel, position_bytes) if self._trace else {}
        for other, queue in self.open.items():
            while queue and not queue[0].token and queue[0].end_bytes <= sent.get(other.channel, 0):
                self._release(queue.popleft(), None)

    def _release(self, push: ScheduledPush, wait_origin: Origin) -> None:
        self._taken[push.job.lane.table].difference_update(push.ids)
        if push.token:
            self.actions.append(WaitFor(wait_origin, push))
        elif not push.job.is_memcpy:
            self.actions.append(Free(push))

    def _push_what_fits(self) -> None:
        while lanes := [lane for lane in self._pending if not self._is_full(lane)]:
            # Ids that one lane waits for must not go to a lane that needs them later.
            blocked = set()
            for lane in sorted(lanes, key=self._next_start):
                if lane.table not in blocked and self._push_next(lane):
                    break
                blocked.add(lane.table)
            else:
                return

    def _push_next(self, lane: ChannelQueue) -> bool:
        if not self._try_push(self._pending[lane][0]):
            return False
        self._pending[lane].popleft()
        if not self._pending[lane]:
            del self._pending[lane]
        return True

    def _try_push(self, job: PushItem) -> bool:
        lane, taken = job.lane, self._taken[job.lane.table]
        wished = (each for each in job.wished_ids if each in lane.ids)
        ids = [each for each in dict.fromkeys((*wished, *lane.ids)) if each not in taken][: job.descriptors]
        if self._is_full(lane) or len(ids) < job.descriptors:
            return False
        taken.update(ids)
        start = self._pushed_bytes[lane]
        self._pushed_bytes[lane] += job.length_bytes
        # mlir-aie gives every memcpy to the host a token, and a wait must take it before it can take a later one.
        token = (job.is_memcpy and not lane.sends) or (lane, self._pushed_bytes[lane]) in self._awaited
        self.open[lane].append(push := ScheduledPush(job, ids, start, token))
        self.actions.append(push)
        return True
