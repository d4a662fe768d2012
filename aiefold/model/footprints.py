"""The host bytes that a task touches, and where those of two tasks overlap."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiefold.access import Pattern
from aiefold.access.listing import listed, split_run
from aiefold.access.registers import WORD_BYTES
from aiefold.model.bd import Memory
from aiefold.model.pieces import Piece


class Footprint(NamedTuple):
    memory: Memory
    start_bits: int
    end_bits: int
    pattern: Pattern


def footprints(pieces: Sequence[Piece]) -> list[Footprint]:
    return [
        Footprint(source, offset, offset + pattern.extent, pattern)
        for source, offset, pattern, _ in pieces
        if isinstance(source, Memory) and source.kind == "argument"
    ]


def shared_byte(first: Sequence[Footprint], second: Sequence[Footprint]) -> tuple[Memory, int] | None:
    for one in first:
        for other in second:
            if one.memory == other.memory and one.start_bits < other.end_bits and other.start_bits < one.end_bits:
                byte = _shared_byte(one.pattern, other.pattern, (other.start_bits - one.start_bits) // 8)
                if byte is not None:
                    return one.memory, one.start_bits // 8 + byte
    return None


@lru_cache(maxsize=4096)
def _shared_byte(one: Pattern, other: Pattern, shift_bytes: int) -> int | None:
    (run, starts), (other_run, other_starts) = _sorted_runs(one), _sorted_runs(other)
    other_starts = other_starts + shift_bytes
    # For each of the other's runs, the first of ours that ends after it starts.
    ours = starts[np.searchsorted(starts + run, other_starts, "right").clip(max=len(starts) - 1)]
    hits = np.flatnonzero((ours < other_starts + other_run) & (other_starts < ours + run))
    return int(max(ours[hits[0]], other_starts[hits[0]])) if len(hits) else None


def _sorted_runs(bits: Pattern) -> tuple[int, NDArray[np.int64]]:
    run, starts = split_run(bits)
    return run, np.sort(listed(Pattern(tuple(dim for dim in starts.dims if dim.stride), starts.offset)))


def _words(prints: Sequence[Footprint], memory: Memory) -> NDArray[np.int64]:
    """The address of each word that a transfer moves, in order; -1 for those of other buffers."""
    parts = []
    for each in prints:
        run, starts = split_run(each.pattern)
        words = Pattern.of((*starts.sizes, run // WORD_BYTES), (*starts.strides, WORD_BYTES), starts.offset)
        parts.append(listed(words) + each.start_bits // 8 if each.memory == memory else np.full(words.length, -1))
    return np.concatenate(parts)


def early_write(
    reads: Sequence[Footprint], writes: Sequence[Footprint], memory: Memory, log: Sequence[tuple[float, float]]
) -> int | None:
    """A byte that may be written before it is last read.

    Each entry of `log` has the bytes that the writer has received, and the least that the reader has sent by then.
    """
    read, written = _words(reads, memory), _words(writes, memory)
    order = np.argsort(read, kind="stable")
    last_read = order[(np.searchsorted(read[order], written, "right") - 1).clip(0)]
    received, sent = np.array([*log, (np.inf, np.inf)]).T
    read_by_then = sent[np.searchsorted(received, np.arange(len(written)) * WORD_BYTES, "right")]
    early = np.flatnonzero((read[last_read] == written) & (written >= 0) & (last_read * WORD_BYTES >= read_by_then))
    return int(written[early[0]]) if len(early) else None
