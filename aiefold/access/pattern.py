"""The access pattern: an ordered sequence of addresses, held as nested loops and never expanded."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple


class Dim(NamedTuple):
    """One loop: `size` turns, `stride` elements apart."""

    size: int
    stride: int


Dims = tuple[Dim, ...]
#: A long sequence has many offsets and few shapes.
_by_shape = lru_cache(maxsize=4096)


@_by_shape
def _are_loops(dims: Dims) -> bool:
    return all(size >= 1 and stride >= 0 for size, stride in dims)


@_by_shape
def _length(dims: Dims) -> int:
    return prod(size for size, _ in dims)


@_by_shape
def _reach(dims: Dims) -> int:
    return sum((size - 1) * stride for size, stride in dims)


@_by_shape
def _normalized(dims: Dims) -> Dims:
    merged: list[Dim] = []
    for size, stride in dims:
        if size == 1:
            continue
        if merged and merged[-1].stride == size * stride:
            size *= merged.pop().size
        merged.append(Dim(size, stride))
    return tuple(merged)


@dataclass(frozen=True, slots=True)
class Pattern:
    """The addresses `offset + sum(turn * stride)` of nested loops, outermost first, in elements.

    `==` compares the loops as written. `same_addresses` compares what they visit.
    """

    dims: Dims = ()
    offset: int = 0

    def __post_init__(self) -> None:
        if self.offset < 0 or not _are_loops(self.dims):
            raise ValueError(f"sizes must be positive, and strides and offset not negative: {self}")

    @classmethod
    def of(cls, sizes: Iterable[int], strides: Iterable[int], offset: int = 0) -> "Pattern":
        return cls(tuple(Dim(*pair) for pair in zip(sizes, strides, strict=True)), offset)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(dim.size for dim in self.dims)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(dim.stride for dim in self.dims)

    @property
    def length(self) -> int:
        """How many addresses are visited, repeats included."""
        return _length(self.dims)

    @property
    def extent(self) -> int:
        """The fewest elements that a buffer needs: one past the highest address."""
        return self.offset + _reach(self.dims) + 1

    @property
    def run_length(self) -> int:
        """How many consecutive addresses are visited before the first jump."""
        dims = _normalized(self.dims)
        return dims[-1].size if dims and dims[-1].stride == 1 else 1

    @property
    def is_contiguous(self) -> bool:
        return self.run_length == self.length

    def offset_of(self, turns: Iterable[int]) -> int:
        """The address at one turn of each loop. The turns may lie outside the sizes."""
        return self.offset + sum(turn * dim.stride for turn, dim in zip(turns, self.dims, strict=True))

    def address(self, position: int) -> int:
        """The address at one position of the sequence."""
        if not 0 <= position < self.length:
            raise IndexError(f"position {position} is outside a pattern of {self.length} addresses")
        return self.offset_of(self._turns(position))

    def normalized(self) -> "Pattern":
        """The one shortest form of this sequence: no unit loop, and no loop that continues the next."""
        return Pattern(_normalized(self.dims), self.offset)

    def same_addresses(self, other: "Pattern") -> bool:
        """Whether both visit the same addresses in the same order."""
        return self.normalized() == other.normalized()

    def take(self, count: int) -> list["Pattern"]:
        """The first `count` addresses, as at most one pattern a loop. The outermost loop goes on as needed."""
        pieces, offset, inside = [], self.offset, self.length
        for depth, (size, stride) in enumerate(self.dims or (Dim(1, 0),)):
            inside //= size
            turns, count = divmod(count, inside)
            if turns:
                pieces.append(Pattern((Dim(turns, stride), *self.dims[depth + 1 :]), offset))
                offset += turns * stride
        return pieces

    def subdivided(self, parts: int) -> "Pattern":
        """The same places, counted in elements that are `parts` times smaller."""
        dims = tuple(Dim(size, stride * parts) for size, stride in self.dims)
        return Pattern((*dims, Dim(parts, 1)), self.offset * parts)

    def first_difference(self, start: int, other: "Pattern", other_start: int, count: int) -> int | None:
        """How far from its start each pattern first differs from the other, within `count` addresses."""
        if self.address(start) != other.address(other_start):
            return 0
        if count == 1 or (start == other_start and self.dims == other.dims):
            return None
        period, other_period = self.length // self.dims[0].size, other.length // other.dims[0].size
        if period < other_period:
            return other.first_difference(other_start, self, start, count)
        # The steps between addresses repeat with the outermost loop. Two periodic sequences that agree
        # for the sum of their periods agree for ever (Fine and Wilf), so a few turns decide.
        count, done = min(count, period + other_period + 1), 0
        while done < count:
            turn, within = divmod(start + done, period)
            taken = min(period - within, count - done)
            one_turn = Pattern(self.dims[1:], self.offset + turn * self.dims[0].stride)
            if (found := one_turn.first_difference(within, other, other_start + done, taken)) is not None:
                return done + found
            done += taken
        return None

    def compose(self, positions: "Pattern") -> "Pattern | None":
        """The pattern whose i-th address is `self.address(positions.address(i))`.

        None where `positions` crosses from one turn of our loops to the next at irregular places.
        """
        if positions.extent > self.length:
            raise IndexError(f"position {positions.extent - 1} is outside a pattern of {self.length}")
        layout = self.normalized()
        furthest = layout._turns(positions.offset)
        dims: list[Dim] = []
        for size, stride in reversed(positions.normalized().dims):
            while size > 1:
                step = layout._turns(stride)
                # The steps stay evenly spaced until one of the layout's loops wraps.
                limits = [(dim.size - 1) // turn + 1 for turn, dim in zip(step, layout.dims, strict=True) if turn]
                taken = min([size, *limits])
                if size % taken:
                    return None
                dims.append(Dim(taken, layout.offset_of(step) - layout.offset))
                furthest = [far + (taken - 1) * turn for far, turn in zip(furthest, step, strict=True)]
                size, stride = size // taken, stride * taken
        if any(far >= dim.size for far, dim in zip(furthest, layout.dims, strict=True)):
            return None
        return Pattern(tuple(reversed(dims)), layout.address(positions.offset)).normalized()

    def inverse(self) -> "Pattern | None":
        """The pattern from each address to its position; None unless this reorders 0 .. length - 1."""
        loops: list[tuple[Dim, int]] = []
        positions_per_turn = 1
        for dim in reversed(self.normalized().dims):
            loops.append((dim, positions_per_turn))
            positions_per_turn *= dim.size
        loops.sort(key=lambda loop: -loop[0].stride)
        if self.offset or not Pattern(tuple(dim for dim, _ in loops)).is_contiguous:
            return None
        return Pattern(tuple(Dim(dim.size, step) for dim, step in loops)).normalized()

    def _turns(self, position: int) -> list[int]:
        turns = []
        for dim in reversed(self.dims):
            position, turn = divmod(position, dim.size)
            turns.append(turn)
        return turns[::-1]
