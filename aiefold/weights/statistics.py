"""Figures that show a wrong read: a summary of one array, and a comparison of two."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from aiefold.errors import AiefoldError
from aiefold.weights.elements import Array, Shape

# Arrays are widened to float64 a tile at a time, which stays in cache and adds no memory.
_TILE_ELEMENTS = 2**16


@dataclass(frozen=True)
class Summary:
    """The mean, minimum and maximum are those of the finite values, and None if there are none."""

    mean: float | None
    minimum: float | None
    maximum: float | None
    non_finite: int


@dataclass(frozen=True, eq=False)
class Comparison:
    """`differing` counts every place; the other figures, the places where both values are finite."""

    differing: int
    largest_difference: float | None
    largest_at: Shape | None
    correlation: float | None
    """Pearson's; None if either side is constant."""
    row_ratios: Array = field(repr=False)
    """For each index of the first axis, the first array's norm over the second's. NaN if both are 0."""


def summarize_array(array: Array) -> Summary:
    rows = _as_rows(array)
    count, total = 0, 0.0
    extremes: list[float] = []
    with np.errstate(all="ignore"):
        for tile in _tiles(rows):
            values = rows[tile] if rows.dtype.kind in "iu" else rows[tile].astype(np.float64)
            finite = np.isfinite(values)
            values = values if finite.all() else values[finite]
            if values.size:
                count += values.size
                total += float(values.sum(dtype=np.float64))
                extremes += [values.min().item(), values.max().item()]
    mean = total / count if count else None
    return Summary(mean, min(extremes, default=None), max(extremes, default=None), rows.size - count)


def compare_arrays(first: Array, second: Array) -> Comparison:
    """Compares by value, so the types may differ. NaN equals NaN."""
    if first.shape != second.shape:
        advice = "; one is the other's transpose, which --transpose undoes"
        raise AiefoldError(
            f"cannot compare the shapes {list(first.shape)} and {list(second.shape)}"
            + (advice if first.shape == second.shape[::-1] else "")
        )
    if (first.dtype.kind == "c") != (second.dtype.kind == "c"):
        raise AiefoldError(f"cannot compare {first.dtype} with {second.dtype}")
    left, right = _as_rows(first), _as_rows(second)
    both_integer = left.dtype.kind in "iu" and right.dtype.kind in "iu"
    differing, largest, largest_at = 0, -1.0, 0
    moments, squares = _Moments(), np.zeros((2, len(left)))
    with np.errstate(all="ignore"):
        for tile in _tiles(left):
            a, b = left[tile].astype(np.float64), right[tile].astype(np.float64)
            # float64 cannot tell large integers apart.
            same = left[tile] == right[tile] if both_integer else (a == b) | (np.isnan(a) & np.isnan(b))
            differing += same.size - int(np.count_nonzero(same))
            finite = np.isfinite(a) & np.isfinite(b)
            gaps = np.where(finite, _integer_gaps(left[tile], right[tile]) if both_integer else abs(a - b), -1.0)
            row, column = np.unravel_index(gaps.argmax(), gaps.shape)
            if gaps[row, column] > largest:
                largest = float(gaps[row, column])
                largest_at = int((tile[0].start + row) * left.shape[1] + tile[1].start + column)
            moments.add(a[finite], b[finite])
            for side, values in enumerate((a, b)):
                squares[side, tile[0]] += np.square(values).sum(axis=1, where=finite)
        row_ratios = np.sqrt(squares[0] / squares[1])
    if largest < 0:
        return Comparison(differing, None, None, None, row_ratios)
    place = np.unravel_index(largest_at // (left.size // first.size), first.shape)
    return Comparison(differing, largest, tuple(map(int, place)), moments.correlation(), row_ratios)


class _Moments:
    """Centred sums of products, merged tile by tile so that a large mean cancels nothing."""

    def __init__(self) -> None:
        self._count = 0
        self._origin = np.zeros(2)
        self._means = np.zeros(2)
        self._products = np.zeros((2, 2))

    def add(self, a: Array, b: Array) -> None:
        if a.size == 0:
            return
        pairs = np.stack([a, b])
        if self._count == 0:
            # Measured from its first value, a constant array has a spread of exactly 0.
            self._origin = pairs[:, 0].copy()
        pairs -= self._origin[:, None]
        means = pairs.mean(axis=1)
        pairs -= means[:, None]
        shift, share = means - self._means, a.size / (self._count + a.size)
        self._products += np.einsum("in,jn->ij", pairs, pairs) + np.outer(shift, shift) * self._count * share
        self._means += shift * share
        self._count += a.size

    def correlation(self) -> float | None:
        spread = math.sqrt(self._products[0, 0]) * math.sqrt(self._products[1, 1])
        return float(np.clip(self._products[0, 1] / spread, -1, 1)) if 0 < spread < math.inf else None


def _integer_gaps(a: Array, b: Array) -> Array:
    """|a - b| from the 32-bit halves, each of which float64 holds exactly."""
    (a_high, a_low), (b_high, b_low) = (
        np.array(np.divmod(values.astype(values.dtype.kind + "8"), 2**32), np.float64) for values in (a, b)
    )
    gaps: Array = abs((a_high - b_high) * 2**32 + (a_low - b_low))
    return gaps


def _as_rows(array: Array) -> Array:
    """[first axis][all the rest], with a complex number as two values."""
    rows = array.reshape(array.shape[0] if array.ndim and array.size else 1, array[:1].size if array.ndim else 1)
    return np.ascontiguousarray(rows).view(rows.real.dtype) if rows.dtype.kind == "c" else rows


def _tiles(rows: Array) -> Iterator[tuple[slice, slice]]:
    height = max(1, _TILE_ELEMENTS // max(1, rows.shape[1]))
    for top in range(0, len(rows), height):
        for left in range(0, rows.shape[1], _TILE_ELEMENTS):
            yield slice(top, top + height), slice(left, left + _TILE_ELEMENTS)
