"""What one buffer descriptor moves, whether MLIR or registers describe it."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from aiefold.access import WORD_BITS, Dim, Dims, Pattern
from aiefold.model.bd_attributes import Stated

#: Where something came from: an MLIR location, or a byte offset in a stream.
Origin = object

ONCE = Dim(1, 0)


class Memory(NamedTuple):
    """What a BD's addresses count from."""

    #: "argument", "tile", "buffer" (one that has no address yet) or "address" (no patch, so physical).
    kind: str
    which: Hashable = None
    #: What is added at run time, if anything.
    shifted_by: Hashable = None

    def __str__(self) -> str:
        name = "physical memory" if self.kind == "address" else f"{self.kind} {self.which}"
        return name if self.shifted_by is None else f"{name} plus a run-time offset"


class Shape(NamedTuple):
    """The addresses of a BD, apart from where they start. All in elements."""

    element_bits: int
    #: What one run moves.
    length: int
    #: As written, unit entries included. None of them for a linear run. The outermost never wraps.
    dims: Dims = ()
    #: Each run starts one stride further on, and after `size` runs at the start again.
    iteration: Dim = ONCE
    #: Elements of padding before and after each dimension.
    padding: tuple[tuple[int, int], ...] = ()


class LockUse(NamedTuple):
    #: As the tile's DMA numbers it, or a name where it has no number yet.
    lock: Hashable
    #: To acquire, v >= 0 waits for exactly v, and v < 0 waits for at least -v and takes that much.
    value: int


class LocksAndPacket(NamedTuple):
    """What happens around each run."""

    #: The header's type and id.
    packet: tuple[int, int] | None = None
    acquire: LockUse | None = None
    release: LockUse | None = None
    #: Those of `BD_ATTRIBUTES` that change what is sent, such as compression.
    flags: Stated = ()


PLAIN = LocksAndPacket()


class Bd(NamedTuple):
    origin: Origin
    memory: Memory
    offset_bits: int
    shape: Shape
    locks_and_packet: LocksAndPacket = PLAIN
    first_iteration: int = 0
    #: The id that the source asks for, and the one that it says comes next.
    bd_id: int | None = None
    next_bd_id: int | None = None
    #: Those of `BD_ATTRIBUTES` that change only how fast it moves.
    hints: Stated = ()
    #: The part of the offset that is its buffer's, or its subview's.
    base_bits: int = 0

    @property
    def addresses(self) -> Hashable:
        return self.memory, self.offset_bits, self.shape

    @property
    def contents(self) -> Hashable:
        """Equal for two that differ only in where they came from."""
        return self[1:]

    def at(self, origin: Origin, memory: Memory, offset_bits: int, bd_id: int | None) -> "Bd":
        """The same BD in another place. `_replace` is slower, and a stream needs this for each BD."""
        _, _, _, shape, locks_and_packet, first, _, next_bd_id, hints, _ = self
        return Bd(origin, memory, offset_bits, shape, locks_and_packet, first, bd_id, next_bd_id, hints)

    @property
    def length_bytes(self) -> int:
        return self.length_bits // 8

    @property
    def length_bits(self) -> int:
        """Of one run."""
        return self.shape.length * self.shape.element_bits


class Unreadable(NamedTuple):
    """Stands for a BD whose addresses are not known. Two with the same facts do the same."""

    origin: Origin
    why: str
    facts: Hashable
    #: Whether it is wrong as it stands, and not merely beyond us.
    is_fault: bool = False
    #: For a BD with more loops than a task has: one that has them all, and how many runs it stands for.
    whole: tuple[Bd, int] | None = None

    @property
    def addresses(self) -> Hashable:
        return self.why, self.facts, self.is_fault

    @property
    def contents(self) -> Hashable:
        return self[1:]


AnyBd = Bd | Unreadable


def static_dims(dims: Dims, element_bits: int, length: int, dimensions: int) -> Dims:
    """What a static BD with these dims does. A run that outlasts them goes on a word further."""
    if not dims or len(dims) > dimensions or WORD_BITS % element_bits:
        return dims
    # An innermost size under a word becomes a wrap of 0, which never wraps. That is right just for a plain run.
    if dims[-1].size * element_bits < WORD_BITS and dims[-1].stride == 1 and Pattern(dims).is_contiguous:
        return ()
    if len(dims) == dimensions or length <= Pattern(dims).length:
        return dims
    return (Dim(1, WORD_BITS // element_bits), *dims)


@lru_cache(maxsize=4096)
def runs_of(shape: Shape, first: int, runs: int) -> tuple[Pattern, ...]:
    """What several runs move, starting at one turn of the iteration: normal forms, in bits."""
    if not shape.length:
        return ()
    one_run = Pattern(shape.dims or (Dim(1, 1),)).take(shape.length)
    turns, step = shape.iteration
    first %= turns
    if len(one_run) > 1:
        # The run ends inside a loop, so the runs together are no single nest of loops.
        starts = [(first + run) % turns * step for run in range(runs)]
        pieces = [Pattern(piece.dims, piece.offset + start) for start in starts for piece in one_run]
    else:
        dims = one_run[0].dims
        opening = min(runs, turns - first) if first else 0
        pieces = [Pattern((Dim(opening, step), *dims), first * step)] if opening else []
        starts_after = Pattern((Dim(1, 0), shape.iteration)).take(runs - opening)
        pieces += [Pattern((*start.dims, *dims), start.offset) for start in starts_after]
    return tuple(piece.subdivided(shape.element_bits).normalized() for piece in pieces)


@lru_cache(maxsize=4096)
def extent_bits(shape: Shape, first: int = 0, runs: int | None = None) -> int:
    """How far from its start a BD reaches in these runs, or in any."""
    if shape.padding:
        shape = shape._replace(length=Pattern(shape.dims).length, padding=())
    return max((piece.extent for piece in runs_of(shape, first, runs or shape.iteration.size)), default=0)
