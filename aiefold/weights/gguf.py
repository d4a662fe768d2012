"""GGUF files, through the gguf package."""

import math
import struct
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType, GGUFValueType

from aiefold.weights.architectures import gguf_attention
from aiefold.weights.elements import Array, Bytes, Shape, can_hold_codes, dtype_named, is_shape
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.schemes.names import stored_weight
from aiefold.weights.source import Describe, Hints, Remainder, TensorSource
from aiefold.weights.split_gguf import part_name
from aiefold.weights.storage import MAX_HEADER_BYTES, LocalFile, LocalFolder, refusal, refuse_overlap
from aiefold.weights.tensor import Span, Tensor, UnavailableTensorError, plain_tensor, unsupported_quantization

MAX_ENTRIES = 50_000

_PREAMBLE = struct.Struct("<4sIQQ")
_PLAIN_TYPES = {
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
}
_Q4_GROUP = 32
_SPLIT_KEYS = ("split.no", "split.count", "split.tensors.count")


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


class _Part(NamedTuple):
    file: LocalFile
    header: gguf.GGUFReader


def open_gguf(file: LocalFile, raw: bool) -> TensorSource:
    """Any part of a split model opens all the parts that lie beside it."""
    parts, remainder = _all_parts(_Part(file, _read_header(file)))
    describers: dict[str, Describe] = {}
    for part in parts:
        own = _describers(*part, raw)
        if repeated := own.keys() & describers.keys():
            raise refusal(part.file, f"{min(repeated)!r} is in another part too, so the parts are not of one model")
        describers |= own
    if not raw:
        for name, scale in _scaled_weights(parts, remainder).items():
            describers[name] = partial(_refuse_scaled, file, name, scale)
    source = TensorSource(file.name, describers, remainder=lambda: remainder)
    return source.with_attention(lambda: gguf_attention(partial(_value_of, parts[0].header)))


def _value_of(header: gguf.GGUFReader, key: str) -> object:
    """An array, which is not read, and a string that is not UTF-8 give ()."""
    if (field := header.get_field(key)) is None:
        return None
    with suppress(UnicodeDecodeError):
        if field.types[0] != GGUFValueType.ARRAY:
            return field.contents()
    return ()


def _all_parts(given: _Part) -> tuple[list[_Part], Remainder | None]:
    place, count, tensors = _split_keys(given)
    # Merging leaves the keys in place, with a count of 0.
    if count <= 1:
        return [given], None
    if not place < count < 2**16:
        raise refusal(given.file, f"damaged: split.no is {place} and split.count is {count}")
    own_name, which = given.file.path.name, f"this is part {place + 1} of {count} of a split model"
    if part_name(own_name, place + 1) != own_name:
        advice = f"name it NAME-{place + 1:05}-of-{count:05}.gguf and put the others beside it"
        return [given], Remainder(f"{which}; {advice}")
    parts, missing = [], []
    for index in range(count):
        name = part_name(own_name, index + 1) or own_name
        if file := LocalFolder(given.file.path.parent).find(name):
            parts.append(given if index == place else _Part(file, _read_header(file)))
            if _split_keys(parts[-1]) != (index, count, tensors):
                raise refusal(file, f"its split keys are not those of part {index + 1} of the model of {own_name}")
        else:
            missing.append(name)
    if missing:
        others = f" and {len(missing) - 1} more are" if missing[1:] else " is"
        return parts, Remainder(f"{which}, and {missing[0]}{others} missing")
    if tensors not in (0, found := sum(len(part.header.tensors) for part in parts)):
        raise refusal(given.file, f"split.tensors.count is {tensors}, and the {count} parts have {found} tensors")
    return parts, None


def _split_keys(part: _Part) -> tuple[int, ...]:
    """The part's index, the count of parts and that of all their tensors; 0 for a key that is absent."""
    numbers = []
    for key in _SPLIT_KEYS:
        field = part.header.get_field(key)
        if field and (not field.types[0].name.startswith(("INT", "UINT")) or field.contents() < 0):
            raise refusal(part.file, f"damaged: {key} is not a count")
        numbers.append(int(field.contents()) if field else 0)
    return tuple(numbers)


def _scaled_weights(parts: list[_Part], remainder: Remainder | None) -> dict[str, str]:
    """llama.cpp multiplies these by a tensor LAYER.scale. Other tensors of that name are a model's own gains."""
    entries = {entry.name: entry for part in parts for entry in part.header.tensors}
    scaled = {}
    for name, entry in entries.items():
        scale_name, kind = name.removesuffix("weight") + "scale", entry.tensor_type.name
        scale = entries.get(scale_name)
        if kind == "NVFP4" and (scale or remainder):
            scaled[name] = repr(scale_name) if scale else f"a {scale_name!r} that a missing part may have"
        elif scale and scale.n_elements == 1 and kind not in _PLAIN_TYPES:
            scaled[name] = repr(scale_name)
        elif can_hold_codes(_PLAIN_TYPES.get(kind, "")) and (weight := stored_weight(name, entries)):
            scaled[name] = repr(weight.scales)
    return scaled


def _refuse_scaled(file: LocalFile, name: str, scale: str, _: Hints) -> Tensor:
    raise unsupported_quantization(f"{name!r} is quantized, and aiefold cannot apply its scale in {scale}", file.name)


def _describers(file: LocalFile, reader: gguf.GGUFReader, raw: bool) -> dict[str, Describe]:
    data_start = int(reader.data_offset)
    spans = [(entry.data_offset, entry.data_offset + entry.n_bytes, entry.name) for entry in reader.tensors]
    refuse_overlap(file, spans)
    describers: dict[str, Describe] = {}
    for entry in reader.tensors:
        # GGUF lists the fastest axis first.
        shape = tuple(reversed(entry.shape.tolist()))
        if not is_shape(shape):
            raise refusal(file, f"{entry.name!r} has an invalid shape")
        if entry.data_offset % int(reader.alignment):
            raise refusal(file, f"the offset of {entry.name!r} is not a multiple of {reader.alignment}")
        span = Span(file.name, data_start, entry.data_offset, entry.data_offset + entry.n_bytes)
        describers[entry.name] = partial(_describe, file, entry.name, entry.tensor_type, shape, span, raw)
    return describers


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
