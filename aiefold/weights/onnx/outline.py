"""A model's protobuf without its tensors' bytes.

The onnx package copies all inline data into memory and forgets where it was. So each `raw_data` is
replaced by its place in the file, and the package parses what is left.
"""

import mmap
import struct
from collections.abc import Iterator
from itertools import count

import onnx
from google.protobuf.message import DecodeError

from aiefold.weights.storage import LocalFile, refusal

MAX_FIELDS = 5_000_000

_MAX_PROTOBUF_BYTES = 2**31
# The graph, 20 subgraphs of three messages each, and the node, attribute and tensor of a constant.
_MAX_DEPTH = 64
_PLACE = struct.Struct("<QQ")
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}

# The fields of each message, by their numbers in onnx.proto, that lead to a tensor's bytes.
_LEADS_TO = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 11: "graph"},
    "tensor": {9: "raw_data"},
}


def read_outline(file: LocalFile) -> onnx.GraphProto:
    if file.size == 0:
        raise refusal(file, "not an ONNX model: the file is empty")
    if file.size > _MAX_PROTOBUF_BYTES:
        raise refusal(file, f"an ONNX file cannot be over 2 GiB, and this one has {file.size:,} bytes")
    model = onnx.ModelProto()
    with file.open() as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            model.ParseFromString(_outline(data, 0, file.size, "model", 0, count()))
        except DecodeError as error:
            raise refusal(file, f"cannot read the ONNX model: {error}") from None
    if not model.HasField("graph"):
        raise refusal(file, "not an ONNX model: it has no graph")
    return model.graph


def inline_place(tensor: onnx.TensorProto) -> tuple[int, int]:
    """The start and length in the file of an outlined tensor's `raw_data`."""
    return _PLACE.unpack(tensor.raw_data) if tensor.raw_data else (0, 0)


def _outline(data: mmap.mmap, offset: int, end: int, message: str, depth: int, fields: Iterator[int]) -> bytes:
    if message == "raw_data":
        return _PLACE.pack(offset, end - offset) if end > offset else b""
    if depth > _MAX_DEPTH:
        raise DecodeError("its subgraphs are nested too deeply")
    leads_to = _LEADS_TO[message]
    result = bytearray()
    copied = offset
    while offset < end:
        if next(fields) >= MAX_FIELDS:
            raise DecodeError(f"it is over the limit of {MAX_FIELDS:,} protobuf fields")
        field_start = offset
        tag, tag_end = _varint(data, offset, end)
        number, wire_type = tag >> 3, tag & 7
        if number == 0 or wire_type not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_BYTES):
            raise DecodeError(f"no field starts at byte {field_start:,}")
        if wire_type in _FIXED_BYTES:
            offset = tag_end + _FIXED_BYTES[wire_type]
        else:
            value, content_start = _varint(data, tag_end, end)
            offset = content_start + (value if wire_type == _LENGTH_DELIMITED else 0)
        if offset > end:
            raise DecodeError(f"truncated: the field at byte {field_start:,} needs {offset - end:,} more bytes")
        if wire_type == _LENGTH_DELIMITED and number in leads_to:
            content = _outline(data, content_start, offset, leads_to[number], depth + 1, fields)
            result += data[copied:tag_end] + _encode_varint(len(content)) + content
            copied = offset
    return bytes(result) + data[copied:end]


def _varint(data: mmap.mmap, start: int, end: int) -> tuple[int, int]:
    value = 0
    for offset in range(start, min(start + 10, end)):
        value |= (data[offset] & 0x7F) << 7 * (offset - start)
        if data[offset] < 0x80:
            return value, offset + 1
    raise DecodeError(f"truncated: the number at byte {start:,} does not end")


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
