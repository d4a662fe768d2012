"""The addresses that a chain of BDs moves, as a short list of patterns."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import lcm
from typing import NamedTuple

from aiefold.access import Dim, Dims, Pattern
from aiefold.model.bd import AnyBd, Bd, Memory, Origin, Unreadable, runs_of

#: The most runs of a chain that are listed one by one. A queue entry holds 256.
MAX_LISTED_RUNS = 4096
_ONE = Pattern()


class Piece(NamedTuple):
    """Part of what a channel moves."""

    #: What the addresses count from, or what stands in for addresses that are not known.
    source: Memory | Unreadable
    offset_bits: int
    #: In bits, in normal form.
    pattern: Pattern
    origin: Origin


def in_elements(piece: Piece, element_bits: int, base_bits: int = 0) -> Pattern:
    """For a piece that is made of whole elements, counted from `base_bits`."""
    start = (piece.offset_bits + piece.pattern.offset - base_bits) // element_bits
    return Pattern(_dims_in_elements(piece.pattern.dims, element_bits), start)


@lru_cache(maxsize=4096)
def _dims_in_elements(dims: Dims, element_bits: int) -> Dims:
    *outer, (run_bits, _) = dims
    loops = (*(Dim(size, stride // element_bits) for size, stride in outer), Dim(run_bits // element_bits, 1))
    return Pattern(loops).normalized().dims


def chain_pieces(chain: Sequence[AnyBd], loops_to: int | None, runs: int) -> list[Piece]:
    if loops_to is not None:
        return [*_pieces(chain[:loops_to], 1), *_endless(chain[loops_to:])]
    return _pieces(chain, runs)


def _pieces(chain: Sequence[AnyBd], runs: int) -> list[Piece]:
    if len(chain) == 1:
        return _pieces_of(chain[0], 0, runs)
    if runs > MAX_LISTED_RUNS:
        return _too_many(chain, runs)
    return [piece for run in range(runs if chain else 0) for each in chain for piece in _pieces_of(each, run, 1)]


def _pieces_of(bd: AnyBd, skipped: int, runs: int) -> list[Piece]:
    if isinstance(bd, Unreadable):
        return [Piece(bd._replace(facts=(bd.facts, runs)), 0, _ONE, bd.origin)]
    origin, shape = bd.origin, bd.shape
    first = (bd.first_iteration + skipped) % shape.iteration.size
    if shape.padding:
        return _pieces_of(Unreadable(origin, "it is padded", (*_padded(bd), first)), 0, runs)
    if runs > MAX_LISTED_RUNS and len(runs_of(shape, 0, 1)) > 1:
        return _too_many([bd], runs)
    return [Piece(bd.memory, bd.offset_bits, pattern, origin) for pattern in runs_of(shape, first, runs)]


def _padded(bd: Bd) -> tuple[Hashable, ...]:
    """A padded BD's facts in bits, so that MLIR and registers give the same."""
    shape, bits = bd.shape, bd.shape.element_bits
    pads = reversed(shape.padding)
    loops = []
    for axis, (size, stride) in enumerate(reversed(shape.dims)):
        before, after = next(pads, (0, 0))
        scale = 1 if axis else bits
        if axis == 0 or size > 1 or before or after:
            step = stride if axis == 0 else stride * bits * (size > 1)
            loops.append((size * scale, step, before * scale, after * scale))
    iteration = (shape.iteration.size, shape.iteration.stride * bits)
    return bd.memory, bd.offset_bits, shape.length * bits, iteration, tuple(loops)


def _too_many(chain: Sequence[AnyBd], runs: int | None) -> list[Piece]:
    facts = tuple(each.contents for each in chain)
    return _pieces_of(Unreadable(chain[0].origin, f"it has over {MAX_LISTED_RUNS} runs", facts), 0, runs or 0)


def _endless(cycle: Sequence[AnyBd]) -> list[Piece]:
    """Two periods, and then a mark that equals another only if that follows a period of the same length."""
    period = lcm(*(each.shape.iteration.size for each in cycle if isinstance(each, Bd)))
    if period > MAX_LISTED_RUNS:
        return _too_many(cycle, None)
    pieces = _pieces(cycle, period)
    bits = sum(piece.pattern.length for piece in pieces)
    return [*pieces, *pieces, *_pieces_of(Unreadable(cycle[0].origin, "its chain never ends", bits), 0, 1)]
