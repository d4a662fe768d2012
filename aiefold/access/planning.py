"""Plans the tasks that move a pattern of any rank in its own order.

A task runs a chain of descriptors several times, and each descriptor may move on by a stride with each run. So the
pattern's outer loops become the runs, what is inside them becomes the chain, and an outermost loop that is too long
for one task is cut into several.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import gcd, inf
from typing import NamedTuple

from aiefold.access.fitting import BdLimits, fit_run
from aiefold.access.pattern import Dim, Dims, Pattern
from aiefold.access.registers import WORD_BITS
from aiefold.wording import counted

_ONCE = Dim(1, 0)
_MOST_RUNS_GIVEN_UP = 3


class PlanLimits(NamedTuple):
    """What a plan may use."""

    fields: BdLimits
    most_chained: int
    #: Whether a task may run more often than it iterates. A memcpy has one count for both.
    repeats_freely: bool = True

    @property
    def most_repeats(self) -> int:
        return self.fields.limits.runs_per_push if self.repeats_freely else self.fields.limits.iterations


class PlannedTask(NamedTuple):
    #: What each descriptor moves in the first run, in loops that fit its fields.
    chain: tuple[Pattern, ...]
    #: The same for every descriptor.
    iteration: Dim
    runs: int

    @property
    def length(self) -> int:
        return self.runs * sum(link.length for link in self.chain)

    def moved_by(self, offset: int) -> "PlannedTask":
        return self._replace(chain=tuple(Pattern(link.dims, link.offset + offset) for link in self.chain))


class Plan(NamedTuple):
    pushes: int
    descriptors: int
    #: One task, or other plans, each with where it starts and how it is repeated.
    parts: PlannedTask | tuple[tuple[int, Dim, "Plan"], ...]

    def tasks(self, offset: int) -> Iterator[PlannedTask]:
        if isinstance(self.parts, PlannedTask):
            yield self.parts.moved_by(offset)
            return
        for start, (count, stride), part in self.parts:
            for turn in range(count):
                yield from part.tasks(offset + start + turn * stride)


class UnalignedError(ValueError):
    """No DMA can move this."""


def plan(pattern: Pattern, means: PlanLimits) -> Plan:
    """The fewest pushes, and then the fewest descriptors. It leaves out the pattern's offset.

    A pattern that a plain split can move, as one without an inner zero stride, never gets more descriptors than that.
    """
    pattern = pattern.normalized()
    _check_alignment(pattern, means.fields.element_bits)
    most = inf if 0 in pattern.strides[1:] else _plans(pattern.dims, means._replace(most_chained=1))[-1].descriptors
    return next(each for each in _plans(pattern.dims, means) if each.descriptors <= most)


def _check_alignment(pattern: Pattern, bits: int) -> None:
    run = pattern.run_length
    steps = [("a stride", stride) for _, stride in (pattern.dims[:-1] if run > 1 else pattern.dims)]
    for what, elements in (("an unbroken run", run), *steps, ("an offset", pattern.offset)):
        if elements * bits % WORD_BITS:
            raise UnalignedError(
                f"it has {what} of {counted(elements, 'element')} of {bits} bits, which is "
                f"{elements * bits / 8:.12g} bytes, and a DMA moves whole words of 4 bytes"
            )


def _nest(size: int, stride: int, inside: Dims) -> Dims:
    return Pattern((Dim(size, stride), *inside)).normalized().dims


@lru_cache(maxsize=65536)
def _plans(dims: Dims, means: PlanLimits) -> list[Plan]:
    """Those that no other beats in both pushes and descriptors, fewest pushes first."""
    single = _one_task(dims, means)
    if single and single.descriptors == 1:
        return [single]
    found = [single] if single else []
    (size, stride), inside = dims[0], dims[1:]

    def add(part_size: int, part: Plan, count: int, tail: Plan | None) -> None:
        parts = [(0, Dim(count, part_size * stride), part)]
        found.append(_joined([*parts, (count * part_size * stride, _ONCE, tail)] if tail else parts))

    for part in _plans(inside, means) if inside or stride != 1 else ():
        add(1, part, size, None)
    for part_size, is_full in _part_sizes(dims, means):
        if whole := _one_task(_nest(part_size, stride, inside), means):
            count, tail_size = divmod(size, part_size)
            if not tail_size:
                add(part_size, whole, count, None)
                continue
            rest = _nest(tail_size, stride, inside)
            for tail in filter(None, _plans(rest, means) if is_full else [_one_task(rest, means)]):
                add(part_size, whole, count, tail)
            if is_full and count > 1 and whole.descriptors == means.most_chained:
                # The last full task and the tail may share their turns out better.
                for tail in _plans(_nest(part_size + tail_size, stride, inside), means):
                    add(part_size, whole, count - 1, tail)
    best: list[Plan] = []
    for each in sorted(found, key=lambda each: (each.pushes, each.descriptors)):
        if not best or each.descriptors < best[-1].descriptors:
            best.append(each)
    return best


def _joined(parts: list[tuple[int, Dim, Plan]]) -> Plan:
    pushes = sum(turns.size * part.pushes for _, turns, part in parts)
    return Plan(pushes, sum(turns.size * part.descriptors for _, turns, part in parts), tuple(parts))


def _part_sizes(dims: Dims, means: PlanLimits) -> list[tuple[int, bool]]:
    """How many turns of the outermost loop one task might take, and whether that is all that its chain can.

    A few runs less may leave a tail that factors where the shortest does not.
    """
    (size, stride), inside = dims[0], dims[1:]
    each = _most_turns(dims, means.fields) or 1
    most_runs = means.fields.limits.iterations if stride else means.most_repeats
    full, shortened = {each}, set()
    for width in range(each, min(size, each * means.most_chained) + 1, each):
        runs = min(most_runs, size // width)
        full |= {width, width * runs}
        shortened |= {width * (runs - fewer) for fewer in range(1, _MOST_RUNS_GIVEN_UP + 1)}
    if not stride and inside and means.repeats_freely:
        full |= {means.most_repeats // runs for runs in _divisors(inside[0].size, means.fields.limits.iterations)}
    return [(turns, turns in full) for turns in sorted(full | shortened, reverse=True) if 1 < turns < size]


def _divisors(size: int, most: int) -> Iterable[int]:
    return (each for each in range(min(size, most), 1, -1) if size % each == 0)


@lru_cache(maxsize=65536)
def _one_task(dims: Dims, means: PlanLimits) -> Plan | None:
    best: PlannedTask | None = None
    for iteration, runs, body in _ways_to_run(dims, means):
        chain = _chain(body, means.fields, len(best.chain) - 1 if best else means.most_chained)
        if chain:
            best = PlannedTask(chain, iteration, runs)
            if len(chain) == 1:
                break
    return best and Plan(1, len(best.chain), best)


def _ways_to_run(dims: Dims, means: PlanLimits) -> Iterator[tuple[Dim, int, Dims]]:
    """An iteration, a number of runs, and what one run then moves."""

    def iterated(loops: Dims, repeats: int) -> Iterator[tuple[Dim, int, Dims]]:
        (size, stride), limits = loops[0], means.fields.limits
        for turns in _divisors(size, min(limits.iterations, limits.runs_per_push // repeats)):
            if means.fields.holds_iteration(iteration := Dim(turns, size // turns * stride)):
                yield iteration, repeats * turns, _nest(size // turns, stride, loops[1:])

    yield _ONCE, 1, dims
    if dims and dims[0].stride:
        yield from iterated(dims, 1)
    elif dims:
        for runs in _divisors(dims[0].size, means.most_repeats):
            yield _ONCE, runs, _nest(dims[0].size // runs, 0, dims[1:])
        if dims[1:] and means.repeats_freely:
            yield from iterated(dims[1:], dims[0].size)


def _chain(dims: Dims, fields: BdLimits, most: int) -> tuple[Pattern, ...] | None:
    """The fewest descriptors that move this in one run, if `most` are enough."""
    if most < 1:
        return None
    if run := _fitted(dims, fields):
        return (Pattern(run),)
    if not dims or most == 1:
        return None
    (size, stride), inside = dims[0], dims[1:]
    turns = _most_turns(dims, fields) or 1
    count, tail_size = divmod(size, turns)
    part = _chain(_nest(turns, stride, inside), fields, most // count)
    if part is None:
        return None
    tail = _chain(_nest(tail_size, stride, inside), fields, most - count * len(part)) if tail_size else ()
    if tail is None:
        return None
    starts = ((turn * turns * stride, links) for turn, links in enumerate([*[part] * count, tail]))
    return tuple(Pattern(link.dims, link.offset + start) for start, links in starts for link in links)


@lru_cache(maxsize=65536)
def _fitted(dims: Dims, fields: BdLimits) -> Dims | None:
    return fit_run(Pattern(dims), fields)


@lru_cache(maxsize=65536)
def _most_turns(dims: Dims, fields: BdLimits) -> int:
    """How many turns of the outermost loop one descriptor can take; 0 if not even one."""
    (size, stride), inside, wrap = dims[0], dims[1:], fields.limits.wrap
    most = min(size, fields.limits.length_words * WORD_BITS // (Pattern(inside).length * fields.element_bits))
    grain = WORD_BITS // gcd(WORD_BITS, fields.element_bits) if not inside and stride == 1 else 1
    tried = (most - most % grain, most - most % wrap, min(most, wrap), min(most, 1))
    return next((turns for turns in tried if turns and _fitted(_nest(turns, stride, inside), fields)), 0)
