"""Comparing weights across formats, naming schemes and layouts."""

from collections.abc import Callable
from os import PathLike

from numpy.typing import DTypeLike

from aiefold.errors import UsageError
from aiefold.lower.packed.opening import open_tensors
from aiefold.weights.comparing.models import ModelComparison, compare_sources
from aiefold.weights.comparing.tensors import ReadTensor, TensorComparison, compare_read
from aiefold.weights.source import TensorSource
from aiefold.weights.tensor import Tensor


def compare_models(
    first: str | PathLike[str] | TensorSource,
    second: str | PathLike[str] | TensorSource,
    *,
    names: str = "*",
    tolerance: float = 0,
    untyped: DTypeLike | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> ModelComparison:
    """Compares each tensor of `first` that the glob `names` takes with its like in `second`, the reference.

    A difference that is neither quantization error nor a slip passes if its relative error is within `tolerance`.
    `progress` gets the count of pairs that are done, and of all.
    """
    _check(tolerance)
    ours, theirs = (each if isinstance(each, TensorSource) else open_tensors(each) for each in (first, second))
    return compare_sources(ours, theirs, names, tolerance, untyped, progress or (lambda done, total: None))


def compare_tensors(
    first: Tensor, second: Tensor, *, transpose: bool = False, tolerance: float = 0
) -> TensorComparison:
    """As one pair of `compare_models`, but the axes are taken as stored, unless `transpose` turns the second."""
    _check(tolerance)
    # Rotary order goes by outputs, so those become the rows.
    turn = first.inputs_first or (second.inputs_first and not transpose)
    return compare_read(ReadTensor.read(first, turn), ReadTensor.read(second, turn != transpose), tolerance)


def _check(tolerance: float) -> None:
    if not 0 <= tolerance < 1:
        raise UsageError(f"the tolerance is a relative error from 0 to below 1, such as 0.1, not {tolerance}")
