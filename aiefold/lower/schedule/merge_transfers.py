"""Joins a lane's transfers, and drops the waits between them, wherever nothing depends on their order."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from aiefold.access import Pattern
from aiefold.access.listing import TooLargeError
from aiefold.access.nesting import nested
from aiefold.lower.schedule.items import AwaitItem, ChannelQueue, Item, KeptOp, PushItem
from aiefold.lower.schedule.split_transfers import Budget, PlanError, planned
from aiefold.model.bd import Memory
from aiefold.model.footprints import Footprint, shared_byte

#: Beyond this many tests for each nest, the nests of a stretch are taken to overlap.
_OVERLAP_TESTS_EACH = 64


class _Nest(NamedTuple):
    pattern: Pattern
    jobs: list[PushItem]
    #: Whether it has all the patterns of these jobs.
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
        for job in (item for item in items if isinstance(item, PushItem)):
            self._ends[job] = pushed[job.lane] = pushed[job.lane] + job.length_bytes

    def merge(self, items: list[Item]) -> list[Item]:
        waits = [(index, item) for index, item in enumerate(items) if isinstance(item, AwaitItem)]
        last_waits = {wait.lane: wait for _, wait in waits}
        last_job = max((index for index, item in enumerate(items) if isinstance(item, PushItem)), default=0)
        between = [index for index, _ in waits if index < last_job]
        nests = None if between and self._caution is Caution.ALL else list(self._nests(items, last_waits))
        if nests is None or (between and _may_overlap(nests, self._caution)):
            cut = between[len(between) // 2] + 1
            later = self.merge(items[cut:])
            return self.merge(items[:cut]) + later
        replaced: dict[PushItem, list[PushItem]] = {}
        for nest in nests:
            if nest.is_whole and len(nest.jobs) > 1 and (jobs := _cheaper(nest, self._budget)):
                replaced |= dict.fromkeys(nest.jobs, []) | {nest.jobs[0]: jobs}  # noqa: RUF024
        result: list[Item] = []
        for item in items:
            result += replaced.get(item, [item]) if isinstance(item, PushItem) else [item] * isinstance(item, KeptOp)
        for lane, wait in last_waits.items():
            self._awaited[lane].add(wait.position_bytes)
        return [*result, *(wait for _, wait in waits if last_waits[wait.lane] is wait)]

    def _nests(self, items: list[Item], last_waits: dict[ChannelQueue, AwaitItem]) -> Iterator[_Nest]:
        runs: dict[ChannelQueue, list[list[PushItem]]] = defaultdict(lambda: [[]])
        for job in (item for item in items if isinstance(item, PushItem)):
            own, end = runs[job.lane], self._ends[job]
            own[-1].append(job)
            if end in self._awaited[job.lane] or (
                job.lane in last_waits and last_waits[job.lane].position_bytes == end
            ):
                own.append([])
        for _, run in (each for own in runs.values() for jobs in own for each in groupby(jobs, lambda job: job.data)):
            parts = [(job, pattern) for job in run for pattern in job.patterns]
            for pattern, indices in nested([pattern for _, pattern in parts]):
                jobs = list(dict.fromkeys(parts[index][0] for index in indices))
                yield _Nest(pattern, jobs, len(indices) == sum(len(job.patterns) for job in jobs))


def _cheaper(nest: _Nest, budget: Budget) -> list[PushItem] | None:
    try:
        jobs = list(planned(nest.jobs[0], nest.pattern, budget))
    except PlanError:
        return None
    return jobs if sum(job.descriptors for job in jobs) < sum(job.descriptors for job in nest.jobs) else None


def _may_overlap(nests: list[_Nest], caution: Caution) -> bool:
    """Whether one lane may write what another reads or writes."""
    by_buffer: dict[object, list[tuple[Footprint, ChannelQueue]]] = {}
    for pattern, (job, *_), _ in nests:
        assert job.data is not None
        bits = pattern.subdivided(job.data.fields.element_bits).normalized()
        start = job.data.base_bits + bits.offset
        memory = job.data.memory if caution is Caution.BUFFERS else Memory("argument", job.data.fields.element_bits)
        footprint = Footprint(memory, start, job.data.base_bits + bits.extent, Pattern(bits.dims))
        by_buffer.setdefault(memory, []).append((footprint, job.lane))
    tests = _OVERLAP_TESTS_EACH * len(nests)
    for uses in by_buffer.values():
        lanes = {lane for _, lane in uses}
        if len(lanes) == 1 or all(lane.sends for lane in lanes):
            continue
        near: list[tuple[Footprint, ChannelQueue]] = []
        for footprint, lane in sorted(uses, key=lambda use: use[0].start_bits):
            near = [use for use in near if use[0].end_bits > footprint.start_bits]
            others = [other for other, its in near if its is not lane and not (its.sends and lane.sends)]
            tests -= len(near)
            try:
                if tests < 0 or shared_byte([footprint], others):
                    return True
            except TooLargeError:
                return True
            near.append((footprint, lane))
    return False
