"""Regrouping a pattern's loops so that they fit the wrap and step fields of one descriptor."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from aiefold.access.devices import DmaLimits
from aiefold.access.pattern import Dim, Dims, Pattern
from aiefold.access.registers import WORD_BITS


class BdLimits(NamedTuple):
    """The dimensions that one descriptor may be given. Depth 0 is the innermost."""

    limits: DmaLimits
    element_bits: int
    dimensions: int
    #: Whether the tile's last dimension, which has no wrap field, may run past the wrap limit.
    open_ended: bool = False
    #: Further bounds, for a compiler that takes less than the hardware does.
    size_elements: float = inf
    stride_elements: float = inf

    def holds(self, dim: Dim, depth: int) -> bool:
        size, stride = dim
        if depth >= self.dimensions or size > self.size_elements or stride > self.stride_elements:
            return False
        if depth == 0 and self.element_bits != WORD_BITS:
            # The DMA moves words, so other elements must come in unbroken runs of whole words.
            return stride == 1 and self._is_words(size, self.limits.wrap)
        if size == 1:
            return True
        unbounded = self.open_ended and depth == self.limits.dimensions - 1
        return (unbounded or size <= self.limits.wrap) and self._is_words(stride, self.limits.step_words)

    def fit(self, dims: Dims) -> bool:
        return all(self.holds(dim, depth) for depth, dim in enumerate(reversed(dims)))

    def holds_iteration(self, dim: Dim) -> bool:
        """Whether a descriptor can be run `dim.size` times, moving on by `dim.stride` each time."""
        steps = dim.stride == 0 or self._is_words(dim.stride, self.limits.step_words)
        return steps and dim.size <= self.limits.iterations

    def _is_words(self, elements: int, most_words: int) -> bool:
        words, spare_bits = divmod(elements * self.element_bits, WORD_BITS)
        return not spare_bits and 1 <= words <= most_words


def merge_adjacent(pattern: Pattern, fields: BdLimits) -> Dims:
    """Drop the unit loops, and merge neighbours for as long as the merged loop fits its fields."""
    rest = [dim for dim in pattern.dims if dim.size > 1]
    # Single wide elements at a stride need their innermost unit loop: it is their run of words.
    if not rest or (fields.element_bits != WORD_BITS and rest[-1].stride != 1 and pattern.dims[-1].size == 1):
        rest.append(Dim(1, 1))
    merged: list[Dim] = []
    while rest:
        run = best = rest.pop()
        left = len(rest)
        for index in reversed(range(len(rest))):
            if rest[index].stride != run.size * run.stride:
                break
            run = Dim(run.size * rest[index].size, run.stride)
            if fields.holds(run, len(merged)):
                best, left = run, index
        merged.append(best)
        del rest[left:]
    return tuple(reversed(merged))


def fewest_dims(pattern: Pattern, fields: BdLimits) -> Dims | None:
    """The same addresses in the fewest loops that fit, longest innermost; None if none fit."""
    normal = pattern.normalized().dims or (Dim(1, 1),)
    if fields.fit(normal):
        return normal
    return min(
        _placements(normal, fields, 0),
        key=lambda dims: (
            sum(dim.size > 1 for dim in dims),
            len(dims),
            [-dim.size for dim in reversed(dims)],
        ),
        default=None,
    )


def fit_run(pattern: Pattern, fields: BdLimits) -> Dims | None:
    """The loops of one descriptor that moves this. A contiguous run is one loop, of any length that it holds."""
    length = pattern.length
    if not fields.limits.holds_length(length, fields.element_bits) or length * fields.element_bits % WORD_BITS:
        return None
    return (Dim(length, 1),) if pattern.is_contiguous else fewest_dims(pattern, fields)


def _placements(dims: Dims, fields: BdLimits, depth: int) -> Iterator[Dims]:
    """Every way to factor `dims` over the fields from `depth` outward."""
    if not dims:
        yield ()
        return
    spare = fields.dimensions - depth - len(dims)
    if spare < 0:
        return
    size, stride = dims[-1]
    choices = [(dims[-1], dims[:-1])]
    if spare:
        longest = min(size // 2, fields.limits.wrap * max(1, WORD_BITS // fields.element_bits))
        choices += [
            (Dim(factor, stride), (*dims[:-1], Dim(size // factor, stride * factor)))
            for factor in range(2, longest + 1)
            if size % factor == 0
        ]
        # A unit loop moves the others outward, where the limits differ.
        choices.append((Dim(1, 0 if depth else 1), dims))
    for placed, rest in choices:
        if fields.holds(placed, depth):
            for outer in _placements(rest, fields, depth + 1):
                yield (*outer, placed)
