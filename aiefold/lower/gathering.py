"""Copying the elements that access patterns visit, at the speed of memory."""

import os
from collections.abc import Sequence

import numpy as np

from aiefold.access import Pattern
from aiefold.weights.elements import Array, Bytes

_LINE_BYTES = 64
# A few threads use all the bandwidth that memory has.
_MOST_THREADS = 8
# Starting and joining a thread can take as long as moving several megabytes.
_BYTES_PER_THREAD = 16 << 20


def gather(
    source: Array, patterns: Sequence[Pattern], *, out: Array | None = None, threads: int | None = None
) -> Array:
    """The elements of `source`, taken as flat, that the patterns visit, one pattern after the other.

    `source` and `out` are C-contiguous. Raises IndexError where a pattern leaves the source.
    """
    from aiefold.lower.native import _kernel

    if (extent := max((pattern.extent for pattern in patterns), default=0)) > source.size:
        raise IndexError(f"a pattern reads element {extent - 1} of a source that has {source.size}")
    if out is None:
        out = aligned_bytes(sum(pattern.length for pattern in patterns) * source.itemsize).view(source.dtype)
    elif out.dtype != source.dtype or np.may_share_memory(source, out):
        raise ValueError("out must have the type of the source, and memory of its own")
    loops = [(pattern.normalized().dims, pattern.offset) for pattern in patterns]
    threads = threads or max(1, min(default_threads(), out.nbytes // _BYTES_PER_THREAD))
    _kernel.gather(flat_bytes(source), flat_bytes(out), source.itemsize, loops, threads)
    return out


def default_threads() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_THREADS)


def aligned_bytes(count: int) -> Bytes:
    """Uninitialized bytes that start a cache line, so that no micro-tile straddles one more than it must."""
    memory = np.empty(count + _LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _LINE_BYTES
    return memory[start : start + count]


def flat_bytes(array: Array) -> Bytes:
    """The array's own memory."""
    if not array.flags.c_contiguous:
        raise ValueError("the array must be C-contiguous")
    return np.asarray(array).reshape(-1).view(np.uint8)
