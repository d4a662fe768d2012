"""Packing a matrix for a kernel, without a design."""

from dataclasses import replace

from aiefold.errors import UsageError
from aiefold.lower.layouts.naming import parse_layout
from aiefold.weights.elements import Array, Shape
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.tensor import Tensor


def pack_layout(weight: Array | Tensor | QuantizedTensor, layout: str) -> Array:
    """The matrix in the layout NAME[:option=value,...], one tile to a row.

    Dense layouts keep the element type, and block formats give bytes. A 4-bit source keeps its codes in a 4-bit format.
    """
    return parse_layout(layout).pack(weight.load() if isinstance(weight, Tensor) else weight)


def unpack_layout(packed: Array, layout: str, *, shape: Shape | None = None) -> Array:
    """The plain matrix; float32 from a block format. Its shape is given here or as the layout's option."""
    parsed = parse_layout(layout)
    if shape is not None:
        if len(shape) != 2 or parsed.shape not in (None, tuple(shape)):
            raise UsageError(f"shape must be rows and columns that agree with the layout's, not {list(shape)}")
        parsed = replace(parsed, shape=(shape[0], shape[1]))
    return parsed.unpack(packed)
