"""Sizes that pass a wrap field, split in the way that aiecc has split them since 1.4."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import count
from math import isqrt

from aiefold.access import WORD_BITS, BdLimits, Dim, Dims, Pattern
from aiefold.model.bd import ONCE, PLAIN, Bd, Shape
from aiefold.model.sequence import Channel, Configure, Event, Push, Release, RuntimeSequence, Task

#: A size with a thousand divisors has millions of factorings, so the search gives up after this many.
_MOST_TRIES = 20_000


def split_oversized(sequence: RuntimeSequence) -> RuntimeSequence:
    """What cannot be split stays as it is, for the encoder to refuse."""
    replaced: dict[Task, tuple[Task, int]] = {}
    events: list[Event] = []
    for event in sequence.events:
        if isinstance(event, Configure) and (split := _split(event.task, sequence)):
            replaced[event.task] = split
        if replaced:
            if isinstance(event, Configure | Release) and event.task in replaced:
                event = event._replace(task=replaced[event.task][0])
            elif isinstance(event, Push) and event.first in replaced and isinstance(event.first, Task):
                task, runs = replaced[event.first]
                event = event._replace(first=task, runs=event.runs * runs)
        events.append(event)
    return sequence._replace(events=events)


def _split(task: Task, sequence: RuntimeSequence) -> tuple[Task, int] | None:
    """The task in its place, and how many of its runs make one of the original's."""
    if len(task.chain) != 1 or not isinstance(task.channel, Channel) or not isinstance(whole := task.chain[0], Bd):
        return None
    limits = sequence.device.dmas[sequence.device.kind_of_row(task.channel.row)]
    pieces = decomposed(whole.shape, BdLimits(limits, whole.shape.element_bits, 3, open_ended=True))
    if not pieces or whole.shape.iteration.size > 1 or task.loops_to is not None or whole.next_bd_id is not None:
        return None
    # A memcpy's repeats take the outermost dimension, which factoring needs.
    if task.is_memcpy and task.runs > 1:
        return None
    runs = pieces[0].dims[0].size
    # Each run and each BD would take a lock or start a packet, and a memcpy has one id.
    if (runs > 1 or len(pieces) > 1) and whole.locks_and_packet != PLAIN:
        return None
    if len(pieces) > 1 if task.is_memcpy else any(piece.dims[0].size > 1 for piece in pieces):
        return None
    chain = tuple(as_bd(whole, piece)._replace(bd_id=None if at else whole.bd_id) for at, piece in enumerate(pieces))
    return replace(task, chain=chain, runs=task.runs * runs), runs


def as_bd(whole: Bd, piece: Pattern) -> Bd:
    bits, (iteration, *dims) = whole.shape.element_bits, piece.dims
    shape = Shape(bits, Pattern(tuple(dims)).length, tuple(dims), iteration)
    return whole._replace(offset_bits=whole.offset_bits + piece.offset * bits, shape=shape)


@lru_cache(maxsize=4096)
def decomposed(shape: Shape, fields: BdLimits) -> list[Pattern] | None:
    """Patterns of four entries each; None where there is no need, or no way."""
    if len(shape.dims) > 3 or shape.padding or Pattern(shape.dims).is_contiguous:
        return None
    if fields.fit(shape.dims) and shape.iteration.size <= fields.limits.iterations:
        return None
    # No split fixes a stride or a part of a word.
    if not fields._replace(limits=fields.limits._replace(wrap=fields.limits.length_words)).fit(shape.dims):
        return None
    if shape.length * shape.element_bits > fields.limits.length_words * WORD_BITS * fields.limits.iterations:
        return None
    return _decompose(Pattern((shape.iteration, *(ONCE,) * (3 - len(shape.dims)), *shape.dims)), fields, count())


def _decompose(pattern: Pattern, fields: BdLimits, tries: Iterator[int]) -> list[Pattern] | None:
    if next(tries) > _MOST_TRIES:
        return None
    dims = pattern.dims
    if fields.holds_iteration(dims[0]) and fields.fit(dims[1:]):
        return [pattern]
    for factored in _factorings(dims, fields) if dims[0].size == 1 else ():
        if found := _decompose(Pattern(factored, pattern.offset), fields, tries):
            return found
    index = next(index for index, dim in enumerate(dims) if dim.size > 1)
    size, stride = dims[index]
    wrap = fields.limits.wrap
    most = (fields.limits.iterations, wrap, wrap, wrap * WORD_BITS // fields.element_bits)[index]
    if not 0 < most < size <= most * fields.limits.descriptors:
        return None
    pieces = []
    for start in range(0, size, most):
        part = (*dims[:index], Dim(min(most, size - start), stride), *dims[index + 1 :])
        if not (found := _decompose(Pattern(part, pattern.offset + start * stride), fields, tries)):
            return None
        pieces += found
    return pieces


def _factorings(dims: Dims, fields: BdLimits) -> Iterator[Dims]:
    """One dimension as two, the innermost first, and its larger inner factors first."""
    for index in (3, 2, 1):
        size, stride = dims[index]
        for inner in _divisors(size):
            if index < 3 or inner * fields.element_bits % WORD_BITS == 0:
                yield (*dims[1:index], Dim(size // inner, stride * inner), Dim(inner, stride), *dims[index + 1 :])


@lru_cache(maxsize=4096)
def _divisors(size: int) -> list[int]:
    small = [factor for factor in range(2, isqrt(size) + 1) if size % factor == 0]
    return sorted({*small, *(size // factor for factor in small)}, reverse=True)
