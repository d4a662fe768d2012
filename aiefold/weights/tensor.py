"""A tensor as its file describes it, before any of its data is read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from aiefold.errors import AiefoldError, Position, UsageError
from aiefold.weights.elements import Array, DType, Shape, decode, stored_bytes
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.rotary import ROTARY_ORDERS, Rotary, RotaryOrder, source_rows
from aiefold.weights.storage import File


class Span(NamedTuple):
    """Bytes of a file. Offsets count from the file's first byte, and `end` is one past the last."""

    file: str
    data_start: int
    """Where the file's own offsets count from."""
    start: int
    end: int
    holds: str = "values"


class UnavailableTensorError(AiefoldError):
    """A sound file names a tensor that cannot be had from it. Listings show it and go on."""

    def __init__(self, summary: str, message: str, file: str, shape: Shape | None = None) -> None:
        super().__init__(message, Position(file))
        self.summary = summary
        #: Where the file shows the shape, though not the values.
        self.shape = shape
        self.args = (summary, message, file, shape)


def unsupported_quantization(reason: str, file: str) -> UnavailableTensorError:
    way_out = "for the stored arrays, with no scale applied, give --raw (,raw after a --weight; raw=True in Python)"
    return UnavailableTensorError("unsupported quantization", f"{reason}; {way_out}", file)


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    dtype: str
    """numpy's name for the type, or the name of the quantization."""
    shape: Shape
    shape_from: str
    spans: tuple[Span, ...]
    """Empty only for an ONNX tensor that is stored as a list of numbers."""
    load: Callable[[], Array | QuantizedTensor] = field(repr=False)
    """Reads a QuantizedTensor if `has_codes`, and otherwise an array."""
    has_codes: bool = False
    rotary: Rotary | None = None
    """None unless this is a q or k projection, its bias or its norm."""
    aliases: tuple[str, ...] = ()
    """What the file says that other files call it."""
    inputs_first: bool = False
    """Whether the file says that this is [K][N], as the weight of an ONNX MatMul is."""

    @property
    def size_bytes(self) -> int:
        return sum(span.end - span.start for span in self.spans)

    def read(self) -> Array:
        """The values, in C order and native byte order; quantized ones as float32. May be read-only."""
        content = self.load()
        return content.dequantize() if isinstance(content, QuantizedTensor) else content

    def read_quantized(self) -> QuantizedTensor:
        content = self.load() if self.has_codes else None
        if not isinstance(content, QuantizedTensor):
            raise AiefoldError(
                f"{self.name!r} is {self.dtype}; codes can be read where they are integers in groups, "
                "as in MatMulNBits, AWQ, GPTQ, Q4NX, Q4_0 and Q4_1"
            )
        return content

    def outputs(self, rows: slice | Array) -> Array | QuantizedTensor:
        """As `load`, with only these rows; or columns, if `inputs_first`."""
        if not self.inputs_first:
            return self.load()[rows]
        taken = self.load().T[rows].T
        return taken if isinstance(taken, QuantizedTensor) else np.ascontiguousarray(taken)

    def in_rotary_order(self, order: RotaryOrder) -> "Tensor":
        """Whole rows move, so codes and scales stay exact. A tensor that is no part of q or k is returned as it is."""
        if order not in ROTARY_ORDERS:
            raise UsageError(f"the rotary order is {' or '.join(ROTARY_ORDERS)}, not {order!r}")
        if (rotary := self.rotary) is None or rotary.order == order:
            return self
        if not (rotary.heads and rotary.head_size and rotary.rotated):
            raise AiefoldError(f"cannot put {self.name!r} in the rotary order {order}: its order is {rotary}")
        rows = source_rows(self.shape[self.inputs_first], rotary.heads, rotary.head_size, rotary.rotated, order)
        converted = replace(rotary, order=order, reason=f"converted from {rotary.order}")
        return replace(self, load=lambda: self.outputs(rows), rotary=converted)


def plain_tensor(
    name: str, dtype: DType, shape: Shape, shape_from: str, file: File, data_start: int, start: int
) -> Tensor:
    """A tensor whose elements follow one another from byte `start`."""
    length = stored_bytes(dtype, shape)
    span = Span(file.name, data_start, start, start + length)
    return Tensor(name, dtype.name, shape, shape_from, (span,), lambda: decode(file.read(start, length), dtype, shape))


def spans_of(parts: dict[str, Tensor]) -> tuple[Span, ...]:
    """The spans of a quantized tensor's stored arrays, each marked with what it holds."""
    return tuple(span._replace(holds=holds) for holds, part in parts.items() for span in part.spans)
