import math

import ml_dtypes
import numpy as np
import pytest
from weights.samples import normal, refusal_of

from aiefold import Summary, compare_arrays, summarize_array

# Some have more elements than a tile, along either axis.
SHAPES = [(7,), (5, 3, 4), (700, 300), (2, 150_000)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_a_summary_leaves_out_and_counts_what_is_not_finite(shape, dtype):
    array = normal(shape, dtype=dtype)
    array.flat[[0, 3, -1]] = np.nan, np.inf, -np.inf
    finite = [value for value in array.astype(float).ravel().tolist() if math.isfinite(value)]
    mean = pytest.approx(math.fsum(finite) / len(finite))
    assert summarize_array(array) == Summary(mean, min(finite), max(finite), 3)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.zeros((0, 3)), Summary(None, None, None, 0)),
        (np.zeros((3, 0)), Summary(None, None, None, 0)),
        (np.array(np.nan), Summary(None, None, None, 1)),
        (np.array([2**63 - 1] * 2), Summary(2.0**63, 2**63 - 1, 2**63 - 1, 0)),
        (np.array([True, False]), Summary(0.5, 0, 1, 0)),
        (np.array([-8, 7], ml_dtypes.int4), Summary(-0.5, -8, 7, 0)),
        (np.array([1 + 3j]), Summary(2, 1, 3, 0)),
    ],
)
def test_summaries_at_the_edges(array, expected):
    assert summarize_array(array) == expected


@pytest.mark.parametrize("shape", SHAPES)
def test_a_comparison_equals_numpy_on_the_whole_arrays(shape):
    trend = np.linspace(1e6, 1e6 + 5, math.prod(shape)).reshape(shape)
    first = trend + normal(shape, 1)
    second = first + normal(shape, 2)
    second.flat[0] = first.flat[0]
    second.flat[-2] += 9
    result = compare_arrays(first, second)
    gaps = abs(first - second)
    assert result.differing == first.size - 1
    assert (result.largest_difference, result.largest_at) == (
        gaps.max(),
        np.unravel_index(gaps.argmax(), shape),
    )
    assert result.correlation == pytest.approx(np.corrcoef(first.ravel(), second.ravel())[0, 1], rel=1e-9)
    norms = [np.linalg.norm(array.reshape(shape[0], -1), axis=1) for array in (first, second)]
    np.testing.assert_allclose(result.row_ratios, norms[0] / norms[1], rtol=1e-12)


def test_values_that_are_not_finite_differ_but_spoil_no_figure():
    result = compare_arrays(np.array([[np.nan, np.inf, np.nan, 2, 4]]), np.array([[np.nan, np.inf, 9, 1, 2]]))
    assert (result.differing, result.largest_difference, result.largest_at) == (3, 2, (0, 4))
    assert (result.correlation, result.row_ratios.tolist()) == (pytest.approx(1), [2])


def test_integers_are_compared_exactly():
    result = compare_arrays(np.array([2**62, -5]), np.array([2**62 + 1, -5]))
    assert (result.differing, result.largest_difference, result.largest_at) == (1, 1, (0,))
    assert compare_arrays(np.array([-128], np.int8), np.array([255], np.uint8)).largest_difference == 383


def test_a_constant_or_empty_array_has_no_correlation():
    assert compare_arrays(np.full(999, 0.1), normal(999)).correlation is None
    assert compare_arrays(np.zeros((0, 2)), np.zeros((0, 2))).largest_difference is None


def test_shapes_must_match():
    assert "[2, 3] and [3, 2]; one is the other's transpose" in refusal_of(
        compare_arrays, *map(normal, [(2, 3), (3, 2)])
    )
    assert refusal_of(compare_arrays, normal(6), normal((2, 3))).endswith("[6] and [2, 3]")
