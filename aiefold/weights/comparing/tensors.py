"""Two tensors that should be the same weight: how far apart they are, and why."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aiefold.weights.comparing.matrix import Matrix, bands, read_matrix
from aiefold.weights.comparing.precision import Rows, finite_alike, is_quantization_error
from aiefold.weights.comparing.slips import SlipKind, find_remedy
from aiefold.weights.elements import Array, Shape
from aiefold.weights.rotary import Rotary, source_rows
from aiefold.weights.tensor import Tensor

Outcome: TypeAlias = Literal["same", "quantization", "tolerated", "slip", "different", "unreadable"]


@dataclass(frozen=True)
class Slip:
    kind: SlipKind
    detail: str
    error_when_undone: float | None


@dataclass(frozen=True)
class TensorComparison:
    """A figure is None where it has no finite value."""

    name: str
    other_name: str
    outcome: Outcome
    error: float | None = None
    """The norm of the difference, over the other tensor's."""
    cosine: float | None = None
    worst_row: int | None = None
    """The output of the first tensor whose own error is the largest; of a vector, the element."""
    worst_row_error: float | None = None
    slip: Slip | None = None
    rotary: tuple[str, str] | None = None
    """Both sides' orders, for a part of q or k."""
    notes: tuple[str, ...] = ()
    """What was done to line the two up, or why they could not be."""


class ReadTensor(NamedTuple):
    name: str
    shape: Shape
    matrix: Matrix
    rotary: Rotary | None

    @classmethod
    def read(cls, tensor: Tensor, transpose: bool = False) -> "ReadTensor":
        matrix = read_matrix(tensor)
        if transpose:
            return cls(tensor.name, tensor.shape[::-1], matrix.transposed(), tensor.rotary)
        # Files differ in whether they keep an axis of 1.
        is_vector = sum(side > 1 for side in tensor.shape) == 1 and len(matrix.values) == 1
        return cls(tensor.name, tensor.shape, matrix.transposed() if is_vector else matrix, tensor.rotary)


# Values that are not finite are the files' to have, and each figure allows for them.
@np.errstate(all="ignore")
def compare_read(first: ReadTensor, second: ReadTensor, tolerance: float = 0) -> TensorComparison:
    rotaries = [side.rotary for side in (first, second)]
    orders = [rotary.order if rotary else "unknown" for rotary in rotaries]
    result = TensorComparison(
        first.name, second.name, "different", rotary=(orders[0], orders[1]) if any(rotaries) else None
    )
    a, b, notes = _without_padding(first.matrix, second.matrix)
    rotary = next((rotary for rotary in rotaries if rotary and rotary.heads), None)
    is_alike = a.values.shape == b.values.shape and (notes or _long_axes(first.shape) == _long_axes(second.shape))
    if not is_alike:
        notes = [f"the shapes are {list(first.shape)} and {list(second.shape)}"]
        if first.shape != second.shape[::-1] or not a.values.size:
            return replace(result, notes=tuple(notes))
    stored = b
    if is_alike and (places := _rotary_places(rotaries[0], rotaries[1], rotary, len(b.values))) is not None:
        b = b.part(places)
        notes.append(f"rotary order {orders[0]} against {orders[1]}, converted")
    result = replace(result, notes=tuple(notes))
    if is_alike:
        if _are_equal(a, b):
            return replace(result, outcome="same", error=0.0, cosine=1.0)
        error, cosine, row, row_error = _distance(a.rows, b)
        result = replace(result, error=error, cosine=cosine, worst_row=row, worst_row_error=row_error)
        if is_quantization_error(a, b):
            return replace(result, outcome="quantization")
    found = find_remedy(a, b, rotary)
    if not found and stored is not b and places is not None:
        # A slip in the second's stored rows is undone in its own order.
        found = find_remedy(a.part(places.argsort()), stored, rotary)
    if found:
        remedy, other = found
        return replace(result, outcome="slip", slip=Slip(remedy.kind, remedy.detail, _distance(remedy.rows, other)[0]))
    return replace(result, outcome="tolerated") if result.error and result.error <= tolerance else result


def _rotary_places(first: Rotary | None, second: Rotary | None, known: Rotary | None, rows: int) -> Array | None:
    """The second's rows in the first's order, if they declare different ones. Either may know the heads."""
    if not (first and second and known) or first.order == "unknown" or second.order in ("unknown", first.order):
        return None
    if not (known.heads and known.head_size and known.rotated and known.heads * known.head_size <= rows):
        return None
    return source_rows(rows, known.heads, known.head_size, known.rotated, first.order)


def _without_padding(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix, list[str]]:
    """Crops one that is the other's shape and then zeros."""
    for small, large in ((a, b), (b, a)):
        (height, width), shape = small.values.shape, large.values.shape
        is_larger = small.values.size and (height, width) != shape and height <= shape[0] and width <= shape[1]
        if is_larger and not (large.values[height:].any() or large.values[:, width:].any()):
            cropped = (each.part(slice(height), slice(width)) for each in (a, b))
            return next(cropped), next(cropped), [f"padded with zeros to {list(shape)}"]
    return a, b, []


def _long_axes(shape: Shape) -> list[int]:
    return [side for side in shape if side != 1]


def _are_equal(a: Matrix, b: Matrix) -> bool:
    if a.values.dtype.kind in "iu" and b.values.dtype.kind in "iu":
        # float64 cannot tell large integers apart.
        return all(np.array_equal(a.values[band], b.values[band]) for band in bands(a.values.shape))
    pairs = (finite_alike(a.rows(band), b.rows(band)) for band in bands(a.values.shape))
    return all(pair and np.array_equal(*pair) for pair in pairs)


def _distance(rows: Rows, reference: Matrix) -> tuple[float | None, float | None, int, float | None]:
    """The error, the cosine, the worst row and its error."""
    sums = np.empty((4, len(reference.values)))
    for band in bands(reference.values.shape):
        a, b = rows(band), reference.rows(band)
        a, b = finite_alike(a, b) or (a, b)
        gaps = a - b
        sums[:, band] = [np.einsum("ij,ij->i", *pair) for pair in ((gaps, gaps), (a, a), (b, b), (a, b))]
    gap, own, other, product = np.sum(sums, axis=1)
    by_row = np.sqrt(np.where(sums[0] == 0, 0, sums[0] / sums[2]))
    worst = int(by_row.argmax())
    figures = np.sqrt(gap / other), np.clip(product / np.sqrt(own) / np.sqrt(other), -1, 1), by_row[worst]
    error, cosine, row_error = (finite_or_none(float(each)) for each in figures)
    return error, cosine, worst, row_error


def finite_or_none(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
