"""GGUF files, through the gguf package."""

import math
import struct
from functools import cache, partial
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType, GGUFValueType

from aiefold.weights.elements import Array, Bytes, Shape, dtype_named, is_shape
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.source import Hints, TensorSource
from aiefold.weights.storage import MAX_HEADER_BYTES, LocalFile, refusal, refuse_overlap
from aiefold.weights.tensor import Span, Tensor, UnavailableTensorError, plain_tensor

MAX_ENTRIES = 50_000

_PREAMBLE = struct.Struct("<4sIQQ")
_PLAIN_TYPES = {
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
}
_Q4_GROUP = 32


class _HeaderReader(gguf.GGUFReader):
    """The package's reader, made to check lengths and to step over metadata arrays.

    Left as it is, it spends seconds on a vocabulary, and never returns from a damaged array length.
    """

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Array:
        # The package sets data_offset once it is past the header.
        in_header = not hasattr(self, "data_offset")
        self._require(int(offset) + int(count) * np.dtype(dtype).itemsize, in_header)
        return super()._get(offset, dtype, count, override_order)

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> tuple[int, list[Array], list[int], list[Any]]:
        if raw_type != GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        return self._end_of_array(orig_offs) - orig_offs, [], [], [GGUFValueType.ARRAY]

    def _end_of_array(self, offset: int) -> int:
        data = self.data.data
        self._require(offset + 12)
        item_type, count = struct.unpack_from("<IQ", data, offset)
        offset += 12
        if scalar := self.gguf_scalar_to_np.get(GGUFValueType(item_type)):
            return self._require(offset + count * np.dtype(scalar).itemsize)
        self._require(offset + 8 * count)
        for _ in range(count):
            if item_type == GGUFValueType.ARRAY:
                offset = self._end_of_array(offset)
            else:
                offset = self._require(offset + 8 + int.from_bytes(data[offset : offset + 8], "little"))
        return offset

    def _require(self, end: int, in_header: bool = True) -> int:
        if end > self.data.size:
            raise ValueError(f"truncated: {end:,} bytes are needed and it has {self.data.size:,}")
        if in_header and end > MAX_HEADER_BYTES:
            raise ValueError(f"the header is over the limit of {MAX_HEADER_BYTES:,} bytes")
        return end


def open_gguf(file: LocalFile, raw: bool) -> TensorSource:
    reader = _read_header(file)
    data_start = int(reader.data_offset)
    spans = [(entry.data_offset, entry.data_offset + entry.n_bytes, entry.name) for entry in reader.tensors]
    refuse_overlap(file, spans)
    describers = {}
    for entry in reader.tensors:
        # GGUF lists the fastest axis first.
        shape = tuple(reversed(entry.shape.tolist()))
        if not is_shape(shape):
            raise refusal(file, f"{entry.name!r} has an invalid shape")
        if entry.data_offset % int(reader.alignment):
            raise refusal(file, f"the offset of {entry.name!r} is not a multiple of {reader.alignment}")
        span = Span(file.name, data_start, entry.data_offset, entry.data_offset + entry.n_bytes)
        describers[entry.name] = partial(_describe, file, entry.name, entry.tensor_type, shape, span, raw)
    return TensorSource(file.name, describers)


def _read_header(file: LocalFile) -> gguf.GGUFReader:
    magic, version, tensors, keys = _PREAMBLE.unpack(file.read(0, _PREAMBLE.size).tobytes())
    if magic != b"GGUF":
        raise refusal(file, f"not a GGUF file: it starts with {magic!r}")
    if version and version % 2**16 == 0:
        raise refusal(file, "big-endian GGUF is not supported; gguf-convert-endian converts it")
    if max(tensors, keys) > MAX_ENTRIES:
        message = f"the header claims {tensors:,} tensors and {keys:,} keys; the limit is {MAX_ENTRIES:,}"
        raise refusal(file, message)
    try:
        # An offset that wraps around 2^64 would otherwise land in the header.
        with np.errstate(over="raise"):
            return _HeaderReader(file.path)
    except (ValueError, LookupError, ArithmeticError, RecursionError, OSError) as error:
        raise refusal(file, f"cannot read the GGUF header: {ascii(str(error))[1:-1][:200]}") from None


def _describe(
    file: LocalFile, name: str, kind: GGMLQuantizationType, shape: Shape, span: Span, raw: bool, _: Hints
) -> Tensor:
    if dtype := dtype_named(_PLAIN_TYPES.get(kind.name, "")):
        return plain_tensor(name, dtype, shape, "the header", file, span.data_start, span.start)
    byte_shape = gguf.quant_shape_to_byte_shape(shape, kind)
    blocks = plain_tensor(name, np.dtype("uint8"), byte_shape, "the header", file, span.data_start, span.start)
    if raw:
        return blocks
    if not _can_dequantize(kind):
        message = f"{name!r} is {kind.name}, which the gguf package cannot decode; --raw reads its bytes"
        raise UnavailableTensorError("unsupported type", message, file.name)
    has_codes = kind in (GGMLQuantizationType.Q4_0, GGMLQuantizationType.Q4_1)
    decode = _split_q4 if has_codes else _dequantize
    return Tensor(name, kind.name, shape, "the header", (span,), lambda: decode(blocks.read(), kind, shape), has_codes)


@cache
def _can_dequantize(kind: GGMLQuantizationType) -> bool:
    try:
        gguf.dequantize(np.zeros((1, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8), kind)
    except NotImplementedError:
        return False
    return True


def _dequantize(data: Bytes, kind: GGMLQuantizationType, shape: Shape) -> Array | QuantizedTensor:
    if math.prod(shape) == 0:
        return np.empty(shape, np.float32)
    with np.errstate(all="ignore"):
        return gguf.dequantize(data, kind)


def _split_q4(data: Bytes, kind: GGMLQuantizationType, shape: Shape) -> Array | QuantizedTensor:
    """A block is an fp16 scale, for Q4_1 an fp16 minimum, then 16 bytes: byte i has codes i and i + 16."""
    blocks = data.reshape(*shape[:-1], shape[-1] // _Q4_GROUP, gguf.GGML_QUANT_SIZES[kind][1])
    half = _Q4_GROUP // 2
    codes = np.empty((*blocks.shape[:-1], _Q4_GROUP), np.uint8)
    np.bitwise_and(blocks[..., -half:], 15, out=codes[..., :half])
    np.right_shift(blocks[..., -half:], 4, out=codes[..., half:])
    halves = blocks.view(np.float16)
    minimums = halves[..., 1].copy() if kind == GGMLQuantizationType.Q4_1 else None
    zero_points = np.full(blocks.shape[:-1], 8 if minimums is None else 0, np.uint8)
    return QuantizedTensor(codes.reshape(shape), halves[..., 0].copy(), zero_points, _Q4_GROUP, 4, minimums)
