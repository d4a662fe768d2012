"""Joins a lane's transfers, and drops the waits between them, wherever nothing depends on their order."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from aiefold.access import Pattern
from aiefold.access.nesting import nested
from aiefold.analysis.dataflow import races
from aiefold.lower.schedule.legalizing import Budget, PlanError, planned
from aiefold.lower.schedule.model import Await, Item, Job, Keep, Lane

#: Beyond this many tests for each nest, the nests of a stretch are taken to overlap.
_OVERLAP_TESTS_EACH = 64


class _Nest(NamedTuple):
    pattern: Pattern
    jobs: list[Job]
    #: Whether it has all the patterns of these jobs.
    is_whole: bool


def merged(items: Sequence[Item], budget: Budget) -> list[Item]:
    """A register write, and any transfer that has more to it than its addresses, ends a stretch."""
    result: list[Item] = []
    positions: dict[Lane, int] = {}
    for is_boundary, group in groupby(items, _is_boundary):
        stretch = list(group)
        result += stretch if is_boundary else _merge(stretch, dict(positions), budget)
        _advance(positions, stretch)
    return result


def _is_boundary(item: Item) -> bool:
    if isinstance(item, Job):
        return item.data is None or item.data.memory.kind != "argument"
    return isinstance(item, Keep) and item.has_effect


def _advance(positions: dict[Lane, int], items: Sequence[Item]) -> None:
    for item in items:
        if isinstance(item, Job):
            positions[item.lane] = positions.get(item.lane, 0) + item.length_bytes


def _merge(items: list[Item], positions: dict[Lane, int], budget: Budget) -> list[Item]:
    """`positions` has the bytes pushed to each lane before these items."""
    waits = [index for index, item in enumerate(items) if isinstance(item, Await)]
    last_waits = {wait.lane: wait for index in waits if isinstance(wait := items[index], Await)}
    nests = list(_nests(items, positions, last_waits))
    last_job = max((index for index, item in enumerate(items) if isinstance(item, Job)), default=0)
    between = [index for index in waits if index < last_job]
    if between and _may_overlap(nests):
        cut = between[len(between) // 2] + 1
        first = _merge(items[:cut], dict(positions), budget)
        _advance(positions, items[:cut])
        return first + _merge(items[cut:], positions, budget)
    replaced: dict[Job, list[Job]] = {}
    for nest in nests:
        if nest.is_whole and len(nest.jobs) > 1 and (jobs := _cheaper(nest, budget)):
            replaced |= dict.fromkeys(nest.jobs, []) | {nest.jobs[0]: jobs}  # noqa: RUF024
    result: list[Item] = []
    for item in items:
        result += replaced.get(item, [item]) if isinstance(item, Job) else [item] * isinstance(item, Keep)
    kept = [wait for index in waits if isinstance(wait := items[index], Await) and last_waits[wait.lane] is wait]
    return [*result, *(wait._replace(ordinal=None) for wait in kept[:-1]), *kept[-1:]]


def _nests(items: list[Item], positions: dict[Lane, int], last_waits: dict[Lane, Await]) -> Iterator[_Nest]:
    lanes: dict[Lane, list[tuple[object, Job]]] = {}
    positions = dict(positions)
    for job in (item for item in items if isinstance(item, Job)):
        positions[job.lane] = positions.get(job.lane, 0) + job.length_bytes
        # A task must end where a wait does.
        is_awaited = job.lane in last_waits and positions[job.lane] <= last_waits[job.lane].position_bytes
        lanes.setdefault(job.lane, []).append(((job.data, is_awaited), job))
    for keyed in lanes.values():
        for _, run in groupby(keyed, lambda each: each[0]):
            parts = [(job, pattern) for _, job in run for pattern in job.patterns]
            for pattern, indices in nested([pattern for _, pattern in parts]):
                jobs = list(dict.fromkeys(parts[index][0] for index in indices))
                yield _Nest(pattern, jobs, len(indices) == sum(len(job.patterns) for job in jobs))


def _cheaper(nest: _Nest, budget: Budget) -> list[Job] | None:
    try:
        jobs = list(planned(nest.jobs[0], nest.pattern, budget))
    except PlanError:
        return None
    return jobs if sum(job.descriptors for job in jobs) < sum(job.descriptors for job in nest.jobs) else None


def _may_overlap(nests: list[_Nest]) -> bool:
    """Whether one lane may write what another reads or writes."""
    by_buffer: dict[object, list[tuple[races.Footprint, Lane]]] = {}
    for pattern, (job, *_), _ in nests:
        assert job.data is not None
        bits = pattern.subdivided(job.data.fields.element_bits).normalized()
        start = job.data.base_bits + bits.offset
        footprint = races.Footprint(job.data.memory, start, job.data.base_bits + bits.extent, Pattern(bits.dims))
        by_buffer.setdefault(job.data.memory, []).append((footprint, job.lane))
    tests = _OVERLAP_TESTS_EACH * len(nests)
    for uses in by_buffer.values():
        lanes = {lane for _, lane in uses}
        if len(lanes) == 1 or all(lane.sends for lane in lanes):
            continue
        near: list[tuple[races.Footprint, Lane]] = []
        for footprint, lane in sorted(uses, key=lambda use: use[0].start_bits):
            near = [use for use in near if use[0].end_bits > footprint.start_bits]
            others = [other for other, its in near if its is not lane and not (its.sends and lane.sends)]
            tests -= len(near)
            try:
                if tests < 0 or races.shared_byte([footprint], others):
                    return True
            except races.TooLargeError:
                return True
            near.append((footprint, lane))
    return False
