""".npy and .npz files: reading them without pickles, and writing types that numpy would forget."""

import io
import math
import struct
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from aiefold.files import replacing
from aiefold.weights.elements import (
    Array,
    Bytes,
    DType,
    Shape,
    dtype_named,
    is_ml_dtype,
    is_numeric,
    is_shape,
)
from aiefold.weights.source import Describe, Hints, TensorSource
from aiefold.weights.storage import LocalFile, refusal
from aiefold.weights.tensor import Span, Tensor, UnavailableTensorError

# Covers the longest header that numpy accepts.
_HEAD_BYTES = 2**14
_ZIP_MEMBER_HEADER = struct.Struct("<26xHH")
_CHUNK_BYTES = 2**22


class _Header(NamedTuple):
    shape: Shape
    fortran_order: bool
    dtype: DType
    size_bytes: int


def save_array(path: str | PathLike[str], array: Array) -> None:
    """Writes a .npy file, whole or not at all.

    The format has no name for bfloat16 and its kin, so such an array is saved as a record whose one
    field is named after the type. numpy loads that, and `.view(bfloat16)` gives the values.
    """
    array = np.require(array, requirements="C")
    if not is_numeric(array.dtype):
        raise TypeError(f"only numbers can be saved, not {array.dtype}")
    if is_ml_dtype(array.dtype):
        array = array.view([(array.dtype.name, f"V{array.itemsize}")])
    with replacing(Path(path)) as stream:
        npy_format.write_array_header_1_0(stream, npy_format.header_data_from_array_1_0(array))
        stream.write(array.reshape(-1).view(np.uint8).data)


def recorded_type(stored: DType) -> DType | None:
    """The type that `save_array` would have saved as this record."""
    named = dtype_named(stored.names[0]) if stored.names else None
    return named if named is not None and stored == np.dtype([(named.name, f"V{named.itemsize}")]) else None


def open_npy(file: LocalFile) -> TensorSource:
    """The one tensor is named after the file."""
    name = file.path.stem
    header = _parse_header(file, name, file.read(0, min(file.size, _HEAD_BYTES)).tobytes(), file.size)
    span = Span(file.name, header.size_bytes, header.size_bytes, file.size)
    read = partial(file.read, span.start, span.end - span.start)
    return TensorSource(file.name, {name: partial(_describe, name, header, span, read)})


def npz_describers(file: LocalFile) -> dict[str, Describe]:
    with _reporting_zip_errors(file), file.open() as stream, zipfile.ZipFile(stream) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    describers: dict[str, Describe] = {}
    for member in members:
        name = member.filename.removesuffix(".npy")
        if name in describers:
            raise refusal(file, f"the archive has {name!r} more than once")
        describers[name] = partial(_describe_member, file, name, member)
    return describers


def _describe_member(file: LocalFile, name: str, member: zipfile.ZipInfo, hints: Hints) -> Tensor:
    """Goes to the member's bytes directly: zipfile cannot map them, and rereads its directory to open."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
        raise refusal(file, f"{name!r} is encrypted, or compressed by a method that numpy does not write")
    if member.header_offset < 0:
        raise refusal(file, f"cannot read the archive: {name!r} starts before the file does")
    lengths = _ZIP_MEMBER_HEADER.unpack(file.read(member.header_offset, _ZIP_MEMBER_HEADER.size).tobytes())
    start = member.header_offset + _ZIP_MEMBER_HEADER.size + sum(lengths)
    is_compressed = member.compress_type == zipfile.ZIP_DEFLATED

    def content(limit: int) -> Bytes:
        if not is_compressed:
            return file.read(start, limit)
        with _reporting_zip_errors(file):
            return _inflate(file.read(start, member.compress_size), limit)

    def read() -> Bytes:
        data = content(member.file_size)
        if data.size != member.file_size or zlib.crc32(data.data) != member.CRC:
            raise refusal(file, f"{name!r} is damaged: it fails the archive's checksum")
        return data[header.size_bytes :]

    header = _parse_header(file, name, content(min(member.file_size, _HEAD_BYTES)).tobytes(), member.file_size)
    if is_compressed:
        span = Span(file.name, start, start, start + member.compress_size, "compressed values")
    else:
        span = Span(file.name, start + header.size_bytes, start + header.size_bytes, start + member.file_size)
    return _describe(name, header, span, read, hints)


def _inflate(compressed: Bytes, limit: int) -> Bytes:
    inflater, data = zlib.decompressobj(-zlib.MAX_WBITS), bytearray()
    for start in range(0, compressed.size, _CHUNK_BYTES):
        if len(data) >= limit:
            break
        data += inflater.decompress(compressed[start : start + _CHUNK_BYTES].data, limit - len(data))
    return np.frombuffer(data, np.uint8)


@contextmanager
def _reporting_zip_errors(file: LocalFile) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, ValueError, NotImplementedError, OverflowError) as error:
        raise refusal(file, f"cannot read the archive: {error}") from None


def _parse_header(file: LocalFile, name: str, head: bytes, total_bytes: int) -> _Header:
    stream = io.BytesIO(head)
    try:
        # numpy evaluates the header as Python, whose warnings mean nothing to our user.
        with warnings.catch_warnings(action="ignore"):
            major, minor = npy_format.read_magic(stream)
            if major not in (1, 2, 3) or minor:
                raise ValueError(f"version {major}.{minor} is unknown")
            parse = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
            shape, fortran_order, dtype = parse(stream)
    except (ValueError, TypeError, LookupError, SyntaxError, TokenError, RecursionError) as error:
        raise refusal(file, f"{name!r} has no valid .npy header: {ascii(str(error))[1:-1][:200]}") from None
    if not is_shape(shape):
        raise refusal(file, f"{name!r} has an invalid shape")
    needed, present = math.prod(shape) * dtype.itemsize, total_bytes - stream.tell()
    if needed != present and not dtype.hasobject:
        cause = "truncated" if present < needed else "more than one array, or damaged"
        raise refusal(file, f"{cause}: {name!r} {list(shape)} takes {needed:,} bytes and {present:,} follow")
    return _Header(shape, fortran_order, dtype, stream.tell())


def _describe(name: str, header: _Header, span: Span, read: Callable[[], Bytes], hints: Hints) -> Tensor:
    dtype = _element_type(name, header.dtype, span.file, hints.untyped)

    def load() -> Array:
        array = read().view(dtype).reshape(header.shape, order="F" if header.fortran_order else "C")
        return np.require(array, dtype if dtype.isnative else dtype.newbyteorder(), requirements=("C", "A"))

    return Tensor(name, dtype.name, header.shape, "the header", (span,), load)


def _element_type(name: str, stored: DType, file: str, untyped: DType | None) -> DType:
    if is_numeric(stored):
        return stored
    if stored.hasobject:
        message = f"{name!r} holds pickled objects, which could run code; save it as numbers"
        raise UnavailableTensorError("pickled", message, file)
    if (recorded := recorded_type(stored)) is not None:
        return recorded
    if stored.kind == "V" and stored.names is None and stored.subdtype is None:
        if untyped is not None and is_numeric(untyped) and untyped.itemsize == stored.itemsize:
            return untyped
        advice = "name it, as in --untyped bfloat16" if untyped is None else f"{untyped} has another size"
        message = f"{name!r} has {stored.itemsize}-byte elements whose type numpy did not save; {advice}"
        raise UnavailableTensorError("type unknown", message, file)
    raise UnavailableTensorError("unsupported type", f"{name!r} holds {stored!r}, not numbers", file)
