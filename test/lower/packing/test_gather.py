"""The native gather, against numpy's strided views."""

import random

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from aiefold.access import Pattern
from aiefold.lower.gathering import gather
from aiefold.lower.native import _kernel

DTYPES = ["u1", ml_dtypes.bfloat16, "V3", "f4", "u8", "V9", "V16"]


def noise(count, dtype):
    dtype = np.dtype(dtype)
    return np.random.default_rng(count).integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)


def visited(source, patterns):
    items = source.view(f"V{source.itemsize}")
    return b"".join(
        as_strided(items[p.offset :], p.sizes, [stride * source.itemsize for stride in p.strides]).tobytes()
        for p in patterns
    )


def random_pattern(rng):
    """A reordering of an array's axes, some of them replayed, overlapping or with gaps."""
    sizes, strides, step, length = [], [], 1, 1
    for _ in range(rng.randrange(7)):
        size = rng.choice([1, 2, 3, 4, 4, 7, 8, 8, 9, 16, 33, 64, 131, 600])
        if length * size <= 60_000:
            sizes.append(size)
            strides.append(rng.choice([step] * 6 + [0, 1, step + 1]))
            step, length = step * size, length * size
    order = rng.sample(range(len(sizes)), len(sizes))
    return Pattern.of([sizes[i] for i in order], [strides[i] for i in order], rng.choice([0, 0, 1, 13]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_patterns(dtype):
    rng = random.Random(np.dtype(dtype).itemsize)
    for _ in range(300):
        patterns = [random_pattern(rng) for _ in range(rng.randint(1, 3))]
        # No spare element, so that the sanitizer sees a read past the end.
        source = noise(max(pattern.extent for pattern in patterns), dtype)
        result = gather(source, patterns)
        assert (result.dtype, result.ndim) == (source.dtype, 1)
        assert result.tobytes() == visited(source, patterns), patterns


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "pattern",
    [
        Pattern.of([2053, 2063], [1, 2053]),
        Pattern.of([32, 32, 8, 8, 8, 8], [64, 64 * 2048, 8 * 2048, 8, 2048, 1]),
        Pattern.of([32, 32, 8, 16, 8, 4], [64, 64 * 2048, 8 * 2048, 4, 2048, 1]),
        Pattern.of([32, 32, 8, 8, 8, 8], [64 * 2048, 64, 8, 8 * 2048, 1, 2048]),
        Pattern.of([32, 2112, 64], [64, 2048, 1], 1),
        Pattern.of([2048, 257, 9], [8, 16384, 1]),
        Pattern.of([256, 2051, 8], [8, 2048, 1]),
        Pattern.of([3, 1_500_001], [0, 1], 5),
    ],
)
def test_large_enough_for_threads(pattern, threads, dtype):
    source = noise(pattern.extent, dtype)
    patterns = [pattern, Pattern((), 3)]
    assert gather(source, patterns, threads=threads).tobytes() == visited(source, patterns)
    unaligned = np.zeros((pattern.length + 1) * source.itemsize + 1, np.uint8)[1:].view(dtype)
    assert gather(source, patterns, out=unaligned, threads=threads).tobytes() == visited(source, patterns)


def test_read_only_map(tmp_path):
    np.arange(6, dtype=np.int16).tofile(tmp_path / "six")
    source = np.memmap(tmp_path / "six", np.int16, "r", shape=(2, 3))
    assert gather(source, [Pattern.of([3, 2], [1, 3])]).tolist() == [0, 3, 1, 4, 2, 5]
    assert gather(source, []).tolist() == []


def test_refusals():
    source, whole = np.arange(8), [Pattern.of([8], [1])]
    with pytest.raises(IndexError, match="element 8 of a source that has 8"):
        gather(source, [Pattern.of([8], [1], 1)])
    with pytest.raises(ValueError, match="C-contiguous"):
        gather(np.arange(16)[::2], whole)
    with pytest.raises(ValueError, match="memory of its own"):
        gather(source, whole, out=source)
    with pytest.raises(ValueError, match="not as long"):
        gather(source, whole, out=np.arange(7))


@pytest.mark.parametrize(
    ("loops", "offset", "error"),
    [
        ([(4, 1)], 1, IndexError),
        ([], 4, IndexError),
        ([(2, 3), (2, 1)], 0, IndexError),
        ([(4, 1)], 1 << 63, OverflowError),
        ([(4, 1 << 63)], 0, OverflowError),
        ([(5, 1 << 61)], 0, OverflowError),
        ([(1 << 32, 0), (1 << 32, 0)], 0, OverflowError),
        ([(0, 1)], 0, ValueError),
        ([(5, 0)], 0, ValueError),
    ],
)
def test_the_kernel_checks_for_itself(loops, offset, error):
    target = np.zeros(8, np.uint8)
    with pytest.raises(error):
        _kernel.gather(np.ones(8, np.uint8), target, 2, [(loops, offset)], 1)
    assert not target.any()
