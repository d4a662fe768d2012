"""Whether two matrices are no further apart than their formats explain."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from aiefold.weights.comparing.matrix import ALL, CodeGrid, Matrix, bands, per_block, spread
from aiefold.weights.elements import Array

#: The values of a band of rows, as float64.
Rows: TypeAlias = Callable[[slice], Array]

# Root mean squares, in steps. Rounding to nearest errs by 0.29, doing so on both sides by 0.41, and floor by 0.58.
_WINDOW, _WINDOW_STEPS, _OVERALL_STEPS = (1, 32), 1.0, 0.6
_CALIBRATED_ROOM = 2
# At 1 or 2 bits a step is as large as the values. Unrelated tensors are 1.41 apart.
_RELATIVE_ERROR = 0.7
# Noise may lower the slope of one side against the other. Beyond that, quantizing changes it by less than this.
_GAIN = 0.05
# A float16 scale may lose a block that is this far below the tensor's largest value.
_UNDERFLOW = 2.0**-16


def excess(rows: Rows, reference: Matrix, grids: Sequence[CodeGrid], limit: float = math.inf) -> float:
    """The difference over what the grids explain, so 1 at most for quantization error. Infinite if far over `limit`.

    A step comes from the smaller side's values and never from a stored scale, which may be the fault.
    """
    worst = overall = error = allowance = product = norm = np.float64(0)
    levels = [(*level, grid.is_calibrated) for grid in grids for level in grid.levels]
    for band in bands(reference.values.shape, math.lcm(*(block[0] for _, block, _ in levels if block[0] != ALL))):
        if (finite := finite_alike(rows(band), reference.rows(band))) is None:
            return math.inf
        a, b = finite
        steps = np.full((1, 1), reference.largest * _UNDERFLOW)
        for bits, block, is_calibrated in levels:
            sizes: Any = reference.largest
            if block[0] != ALL:
                sizes = np.minimum(per_block(np.maximum, abs(a), block), per_block(np.maximum, abs(b), block))
                sizes = spread(sizes, block, a.shape)
            # Against another quantized tensor, the codes most likely carried over.
            room = _CALIBRATED_ROOM if is_calibrated and len(grids) == 1 else 1
            steps = np.maximum(steps, sizes * (2 * room / (2**bits - 1)))
        errors = per_block(np.add, np.square(a - b), _WINDOW)
        allowed = per_block(np.add, np.broadcast_to(np.square(steps), a.shape), _WINDOW)
        worst = np.maximum(worst, np.sqrt(np.max(errors / allowed, initial=0, where=errors != 0)) / _WINDOW_STEPS)
        error, allowance = error + errors.sum(), allowance + allowed.sum()
        product, norm = product + np.einsum("ij,ij", a, b), norm + np.einsum("ij,ij", b, b)
        overall = np.sqrt(error / allowance) / _OVERALL_STEPS
        if worst > limit or overall > 1.5 * limit:
            return math.inf
    if not error:
        return 0.0
    slope = product / norm - 1
    noise = abs(error / norm - slope**2)
    gain = abs(slope) / (_GAIN + 2 * noise * (slope < 0) + 5 * np.sqrt(noise / reference.values.size))
    result = np.max([worst, overall, gain, np.sqrt(error / norm) / _RELATIVE_ERROR])
    return math.inf if np.isnan(result) else float(result)


def is_quantization_error(first: Matrix, second: Matrix) -> bool:
    if grids := [matrix.grid for matrix in (first, second) if matrix.grid]:
        return excess(first.rows, second, grids) <= 1
    types = first.values.dtype, second.values.dtype
    # Two 8-bit floats are codes, and one unit in their last place is a wrong code.
    if any("float" not in each.name for each in types) or max(each.itemsize for each in types) == 1:
        return False
    return any(
        all(map(partial(_is_rounded, narrow, other, dtype), bands(narrow.values.shape)))
        for narrow, other in ((first, second), (second, first))
        # A file may hold float16 values as float32.
        for dtype in dict.fromkeys([narrow.values.dtype, *map(np.dtype, (ml_dtypes.bfloat16, np.float16, np.float32))])
    )


def _is_rounded(narrow: Matrix, other: Matrix, dtype: np.dtype[Any], band: slice) -> bool:
    """Whether the type holds the narrow side's values, and each is within a unit in its last place of the other's."""
    if (finite := finite_alike(narrow.rows(band), other.rows(band))) is None:
        return False
    (a, b), info = finite, ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    units = np.maximum(abs(a) * float(info.eps), float(info.smallest_subnormal))
    return bool((abs(a - b) <= units).all() and (narrow.values.dtype == dtype or (a.astype(dtype) == a).all()))


def finite_alike(a: Array, b: Array) -> tuple[Array, Array] | None:
    """With 0 for the infinities and NaNs. None unless those are the same on both sides."""
    if np.isfinite(a.sum() + b.sum()):
        return a, b
    finite = np.isfinite(a) & np.isfinite(b)
    is_alike = np.array_equal(a[~finite], b[~finite], equal_nan=True)
    return (np.where(finite, a, 0), np.where(finite, b, 0)) if is_alike else None
