"""safetensors: a u64 header length, that many bytes of JSON, then the data. Also its sharded form."""

import re
import reprlib
from functools import cache, partial
from typing import Any, NamedTuple

from aiefold.weights.elements import Shape, dtype_named, is_shape, stored_bytes
from aiefold.weights.json_objects import read_json_object
from aiefold.weights.source import Describe, Hints, Remainder
from aiefold.weights.storage import MAX_HEADER_BYTES, File, Folder, refusal, refuse_overlap, stays_inside
from aiefold.weights.tensor import Tensor, UnavailableTensorError, plain_tensor

SINGLE_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"

_LENGTH_BYTES = 8
_SHARD_NAME = re.compile(r"(?P<model>.+)-(?P<number>[0-9]{1,9})-of-(?P<count>[0-9]{1,9})\.safetensors")
_TYPE_NAMES = {
    "BOOL": "bool",
    "F4": "float4_e2m1fn",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_DTYPES = {code: dtype_named(name) for code, name in _TYPE_NAMES.items()}


def type_code(dtype_name: str) -> str | None:
    return next((code for code, name in _TYPE_NAMES.items() if name == dtype_name), None)


class _Entry(NamedTuple):
    type_code: str
    shape: Shape
    start: int
    end: int


class SafetensorsFile:
    """A file whose whole header has been checked."""

    def __init__(self, file: File) -> None:
        self.file = file
        header_bytes = self._header_length()
        self.data_start = _LENGTH_BYTES + header_bytes
        header = read_json_object(file, "the header", _LENGTH_BYTES, header_bytes)
        self.metadata: dict[str, str] = header.pop("__metadata__", None) or {}
        if not isinstance(self.metadata, dict) or any(type(v) is not str for v in self.metadata.values()):
            raise refusal(file, "the header's __metadata__ is not a table of strings")
        self.entries = {name: self._entry(name, fields) for name, fields in header.items()}
        refuse_overlap(file, ((entry.start, entry.end, name) for name, entry in self.entries.items()))
        # Spare bytes are the only sign of a header length that is too short, which shifts every tensor.
        end = max((entry.end for entry in self.entries.values()), default=self.data_start)
        if end != file.size:
            raise refusal(
                file,
                f"the header accounts for {end:,} bytes but the file has {file.size:,}, "
                "so its offsets cannot be trusted",
            )

    def describers(self) -> dict[str, Describe]:
        return {name: partial(self.describe, name) for name in self.entries}

    def describe(self, name: str, _: Hints) -> Tensor:
        entry = self.entries[name]
        dtype = _DTYPES.get(entry.type_code)
        if dtype is None:
            message = f"{name!r} has the type {entry.type_code!r}; known types are {', '.join(_DTYPES)}"
            raise UnavailableTensorError("unsupported type", message, self.file.name)
        return plain_tensor(name, dtype, entry.shape, "the header", self.file, self.data_start, entry.start)

    def _header_length(self) -> int:
        first_bytes = self.file.read(0, _LENGTH_BYTES).tobytes()
        length = int.from_bytes(first_bytes, "little")
        if length > MAX_HEADER_BYTES:
            raise refusal(
                self.file,
                f"not a safetensors file: it starts with {first_bytes!r}, a header length of {length:,} "
                f"bytes, and the limit is {MAX_HEADER_BYTES:,}",
            )
        if _LENGTH_BYTES + length > self.file.size:
            rest = self.file.size - _LENGTH_BYTES
            raise refusal(self.file, f"truncated: the header needs {length:,} bytes and {rest:,} follow")
        return length

    def _entry(self, name: str, fields: Any) -> _Entry:
        match fields:
            case {"dtype": str(code), "shape": shape, "data_offsets": [first, last]} if (
                is_shape(shape) and type(first) is type(last) is int and 0 <= first <= last < 2**64
            ):
                entry = _Entry(code, tuple(shape), self.data_start + first, self.data_start + last)
            case _:
                raise refusal(
                    self.file,
                    f"{name!r} needs a dtype, a valid shape and two rising data_offsets, "
                    f"and has {reprlib.repr(fields)}",
                )
        dtype = _DTYPES.get(code)
        if dtype is not None and (needed := stored_bytes(dtype, entry.shape)) != last - first:
            raise refusal(
                self.file,
                f"{name!r} is {code} {shape}, which takes {needed:,} bytes, but its data_offsets span {last - first:,}",
            )
        if entry.end > self.file.size:
            raise refusal(
                self.file,
                f"truncated: {name!r} needs the file to have {entry.end:,} bytes, and it has {self.file.size:,}",
            )
        return entry


def read_index(index: File) -> dict[str, str]:
    """Each tensor's shard."""
    shards = read_json_object(index, "the index", 0, index.size).get("weight_map")
    if not isinstance(shards, dict):
        raise refusal(index, "not a safetensors index: it has no weight_map")
    for name, shard in shards.items():
        if not (isinstance(shard, str) and stays_inside(shard)):
            raise refusal(index, f"{name!r} is in {reprlib.repr(shard)}, which is no file of this folder")
    return shards


def sharded_describers(folder: Folder, index: File, shards: dict[str, str]) -> dict[str, Describe]:
    """A shard's header is read only when one of its tensors is asked for."""

    @cache
    def opened(shard: str) -> SafetensorsFile:
        file = folder.find(shard)
        if file is None:
            raise refusal(index, f"the shard {shard!r} is missing")
        return SafetensorsFile(file)

    def describe(name: str, hints: Hints) -> Tensor:
        shard = opened(shards[name])
        if name not in shard.entries:
            raise refusal(index, f"the index puts {name!r} in {shards[name]!r}, which has no such tensor")
        return shard.describe(name, hints)

    return {name: partial(describe, name) for name in shards}


def other_shards(folder: Folder, file_name: str) -> Remainder | None:
    """What the rest of the checkpoint holds, if an index or the file's own name says that it is a shard."""
    shard = _SHARD_NAME.fullmatch(file_name)
    for index_name in dict.fromkeys([f"{shard['model']}.safetensors.index.json" if shard else INDEX_FILE, INDEX_FILE]):
        index = folder.find(index_name)
        if index and file_name in (shards := read_index(index)).values():
            names = {name for name, home in shards.items() if home != file_name}
            return Remainder(f"this is one shard of a checkpoint; name {index_name} for the whole", names)
    if shard and (count := int(shard["count"])) > 1:
        return Remainder(f"this is shard {int(shard['number'])} of {count}, and no index beside it lists the others")
    return None


def folder_describers(folder: Folder) -> SafetensorsFile | dict[str, Describe] | None:
    """The tensors of a folder that uses the standard file names: its one file, or those of its shards."""
    index, single = folder.find(INDEX_FILE), folder.find(SINGLE_FILE)
    if index is None:
        return None if single is None else SafetensorsFile(single)
    shards = read_index(index)
    if single is not None and SINGLE_FILE not in shards.values():
        raise refusal(folder, f"{SINGLE_FILE} and {INDEX_FILE} are different checkpoints; name one")
    return sharded_describers(folder, index, shards)
