"""From tensors to the plain weight that an argument holds."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from aiefold.access import Pattern
from aiefold.access.composing import IrregularError, gathered
from aiefold.errors import AiefoldError, UsageError
from aiefold.lower.layouts.dense import Dense
from aiefold.lower.layouts.four_bit import FourBit
from aiefold.lower.layouts.layout import about
from aiefold.lower.packed.selecting import Selected
from aiefold.lower.packed.through_layout import BFP16_DTYPE, as_argument, layout_for_design, missing_layout
from aiefold.model.packing import Packing
from aiefold.weights.elements import Array, DType, Shape, cast_with_losses, is_real, is_stored_alike
from aiefold.weights.quantized import QuantizedTensor

_CHUNK_ELEMENTS = 2**18


class Assembled(NamedTuple):
    #: The packed weight is the elements of `source` in this order.
    source: Array
    order: Sequence[Pattern]
    #: The zeros that were added, and the largest change that a conversion made.
    padded_elements: int
    largest_error: float


def assembled(parts: Sequence[Selected], packing: Packing, argument: str, *, measures: bool = True) -> Assembled:
    """Without `measures`, the change that a layout makes is not worked out, which takes longer than packing."""
    stated = next((part.request.shape for part in parts if part.request.shape), None)
    if any(part.request.layout for part in parts):
        return _through_layout(parts, stated, packing, argument, measures)
    shape, dtype = target_shape(stated, packing, argument), np.dtype(packing.dtype)
    arrays, errors = zip(*(_converted(part, dtype, argument) for part in parts), strict=True)
    views = [_transposed(array, part) for array, part in zip(arrays, parts, strict=True)]
    corners, filled = _side_by_side(views, parts)
    if len(filled) == 1 and filled == (prod(shape),):
        shape = filled
    if filled != shape and not (any(part.request.pad for part in parts) and _fits(filled, shape)):
        raise AiefoldError(_misfit(parts, filled, shape, argument))
    if len(parts) == 1 and filled == shape:
        # A transpose is one more pattern, so the weight is copied just once.
        layout = Pattern.of(shape, [stride // dtype.itemsize for stride in views[0].strides])
        try:
            return Assembled(arrays[0], gathered([layout], packing.order), 0, errors[0])
        except IrregularError:
            pass
    whole = _joined(views, corners, shape)
    return Assembled(whole, packing.order, whole.size - prod(filled), max(errors))


def _joined(views: Sequence[Array], corners: list[list[int]], shape: Shape) -> Array:
    whole = np.zeros(shape, views[0].dtype)
    for corner, view in zip(corners, views, strict=True):
        whole[tuple(slice(start, start + side) for start, side in zip(corner, view.shape, strict=True))] = view
    return whole


def _through_layout(
    parts: Sequence[Selected], stated: Shape | None, packing: Packing, argument: str, measures: bool
) -> Assembled:
    label = " with ".join(part.label for part in parts)
    if len(layouts := {layout_for_design(part.request.layout) for part in parts if part.request.layout}) > 1:
        raise UsageError(f"the parts of {argument} have different layouts")
    [layout] = layouts
    weights = [
        _converted(part, np.dtype(packing.dtype), argument)
        if part.request.cast and isinstance(layout, Dense)
        else (part.load(), 0.0)
        for part in parts
    ]
    keeps_codes = isinstance(layout, FourBit) and not layout.requantize
    views, coded = [], []
    for (each, _), part in zip(weights, parts, strict=True):
        if isinstance(each, QuantizedTensor) and keeps_codes:
            coded.append(each.T if part.request.transpose else each)
            views.append(coded[-1].codes)
        else:
            views.append(_transposed(each.dequantize() if isinstance(each, QuantizedTensor) else each, part))
    corners, filled = _side_by_side(views, parts)
    sides = stated or filled
    if sides != filled and not (any(part.request.pad for part in parts) and _fits(filled, sides)):
        raise AiefoldError(_misfit(parts, filled, sides, "its ,shape"))
    if coded:
        weight: Array | QuantizedTensor = _joined_codes(coded, corners, sides, label)
    elif len({view.dtype for view in views}) > 1:
        weight = _joined([view.astype(np.float32) for view in views], corners, sides)
    else:
        weight = views[0] if sides == views[0].shape else _joined(views, corners, sides)
    with about(label):
        tiles = layout.pack(weight)
    plain = as_argument(tiles, layout, sides, packing, label, argument)
    error = max(layout.largest_error(weight, tiles) if measures else 0.0, *(each for _, each in weights))
    return Assembled(plain, packing.order, prod(layout.padded_shape(sides)) - prod(filled), error)


def _joined_codes(parts: list[QuantizedTensor], corners: list[list[int]], sides: Shape, label: str) -> QuantizedTensor:
    first = parts[0]
    if first.codes.shape == sides:
        return first
    if all(each.by_column for each in parts):
        return _joined_codes([each.T for each in parts], [each[::-1] for each in corners], sides[::-1], label).T
    kinds = {(each.group_size, each.bits, each.scales.dtype, each.by_column, each.minimums is None) for each in parts}
    if len(kinds) > 1 or len(parts) < len(corners) or any(corner[-1] for corner in corners):
        raise AiefoldError(
            f"the codes of {label} can be joined only output after output, and only if all are quantized alike; "
            "the layout's option requantize rounds the values anew"
        )
    groups = (*sides[:-1], -(-sides[-1] // first.group_size))
    scales = _joined([each.scales for each in parts], corners, groups)
    zero_points = _joined([each.zero_points for each in parts], corners, groups)
    minimums = [each.minimums for each in parts if each.minimums is not None]
    if not minimums:
        # Where there is no scale any zero point serves, and formula=signed takes only 8.
        zero_points[scales == 0] = 8
    # A code that is added is its group's zero point.
    codes = zero_points.repeat(first.group_size, -1)[..., : sides[-1]].copy()
    for (row, *_), each in zip(corners, parts, strict=True):
        codes[row : row + len(each.codes), ..., : each.codes.shape[-1]] = each.codes
    joined = _joined(minimums, corners, groups) if minimums else None
    return replace(first, codes=codes, scales=scales, zero_points=zero_points, minimums=joined)


def target_shape(stated: Shape | None, packing: Packing, argument: str) -> Shape:
    if stated and prod(stated) != prod(packing.shape):
        raise AiefoldError(f"{argument} has {prod(packing.shape)} elements, and the shape {list(stated)} does not")
    return stated or packing.shape


def _transposed(array: Array, part: Selected) -> Array:
    if part.request.transpose and array.ndim < 2:
        raise AiefoldError(f"{part.label} is {list(array.shape)}, which has no transpose")
    return array.swapaxes(-1, -2) if part.request.transpose else array


def _side_by_side(views: list[Array], parts: Sequence[Selected]) -> tuple[list[list[int]], tuple[int, ...]]:
    """Where each part starts, and the shape that they have together."""
    filled, corners = list(views[0].shape), [[0] * views[0].ndim]
    for view, part in zip(views[1:], parts[1:], strict=True):
        axis = part.request.axis + view.ndim * (part.request.axis < 0)
        others = [[side for index, side in enumerate(shape) if index != axis] for shape in (filled, view.shape)]
        if view.ndim != len(filled) or axis not in range(view.ndim) or others[0] != others[1]:
            raise AiefoldError(f"{part.label} is {list(view.shape)}, and cannot follow {filled} along axis {axis}")
        corners.append([side * (index == axis) for index, side in enumerate(filled)])
        filled[axis] += view.shape[axis]
    return corners, tuple(filled)


def _fits(inner: Sequence[int], outer: Sequence[int]) -> bool:
    return len(inner) == len(outer) and all(side <= room for side, room in zip(inner, outer, strict=True))


def _misfit(parts: Sequence[Selected], filled: tuple[int, ...], shape: tuple[int, ...], argument: str) -> str:
    start = f"{' with '.join(part.label for part in parts)} is {list(filled)}, and {argument} is {list(shape)}"
    swapped = (*filled[:-2], *filled[:-3:-1])
    if len(shape) == 1 < len(filled):
        return f"{start}; its transfers do not show its rows, so say what they are with ,shape=ROWSxCOLUMNS"
    if swapped == shape:
        return f"{start}; {'leave out' if parts[0].request.transpose else 'add'} ,transpose"
    if prod(filled) == prod(shape):
        return f"{start}; if its elements are in the argument's order, add ,shape={'x'.join(map(str, filled))}"
    if _fits(filled, shape):
        return f"{start}; add ,pad to fill the rest with zeros"
    return f"{start}; add ,transpose,pad if it is the other way round" if _fits(swapped, shape) else start


def _from_bytes(values: Array, dtype: DType, part: Selected, argument: str) -> Array:
    """For elements that numpy has no type for, such as blocks of floats. A layout's rows are only its tiles."""
    if dtype == BFP16_DTYPE and not part.request.raw:
        raise missing_layout(argument)
    if values.dtype != np.uint8 or values.size % dtype.itemsize:
        raise AiefoldError(
            f"{part.label} is {values.dtype} {list(values.shape)}, and {argument} takes uint8, "
            f"{dtype.itemsize} to an element"
        )
    return values.reshape(-1).view(dtype)


def _converted(part: Selected, dtype: DType, argument: str) -> tuple[Array, float]:
    values = part.load()
    values = values.dequantize() if isinstance(values, QuantizedTensor) else values
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if is_stored_alike(values.dtype, dtype):
        return values.view(dtype), 0.0
    if dtype.name.startswith("void"):
        return _from_bytes(values, dtype, part, argument), 0.0
    if not is_real(values.dtype):
        raise AiefoldError(f"{part.label} is {values.dtype}, which holds no real numbers")
    if not part.request.cast:
        raise AiefoldError(f"{part.label} is {values.dtype}, and {argument} is {dtype}; add ,cast to convert it")
    is_integer = dtype.kind in "biu"
    result, error = np.empty(values.shape, dtype), 0.0
    nonzero_count = distorted_count = 0
    for start in range(0, values.size, _CHUNK_ELEMENTS):
        exact = values.reshape(-1)[start : start + _CHUNK_ELEMENTS].astype(np.float64)
        rounded, is_lost = cast_with_losses(np.rint(exact) if is_integer else exact, dtype)
        if is_lost.any():
            raise AiefoldError(f"{part.label} has the value {exact[is_lost][0]:g}, which {dtype} cannot hold")
        result.reshape(-1)[start : start + _CHUNK_ELEMENTS] = rounded
        with np.errstate(invalid="ignore"):
            change = np.abs(rounded.astype(np.float64) - exact)
        error = max(error, float(np.nanmax(change, initial=0)))
        if is_integer:
            nonzero_count += int(np.count_nonzero(exact))
            distorted_count += int(np.count_nonzero(16 * change > np.abs(exact)))
    if is_integer:
        _check_is_scaled(part.label, result, nonzero_count, distorted_count)
    return result, error


def _check_is_scaled(label: str, integers: Array, nonzero_count: int, distorted_count: int) -> None:
    """Counts decide, since a few large values would hide the loss of all the others from a norm."""
    zeroed_count = nonzero_count - int(np.count_nonzero(integers))
    if 4 * zeroed_count > nonzero_count or 2 * distorted_count > nonzero_count:
        raise AiefoldError(
            f"{label} is not scaled to integers: rounding to {integers.dtype} would change {distorted_count:,} of its "
            f"{integers.size:,} values by more than a sixteenth, {zeroed_count:,} of them to zero. ,cast does not "
            "quantize: scale and round the values first, or take a quantized checkpoint's own codes with ,raw"
        )
