"""weights.safetensors: a standard file, whose metadata says what each packed tensor is and which design it is for."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from aiefold.errors import AiefoldError, Position
from aiefold.model.packing import Packing
from aiefold.weights.elements import Array
from aiefold.weights.opening import open_tensors
from aiefold.weights.safetensors import SafetensorsFile, type_code
from aiefold.weights.storage import LocalFile
from aiefold.wording import counted

FORMAT_VERSION = 1

_VERSION_KEY, _TENSORS_KEY = "aiefold.format", "aiefold.tensors"
_ALIGNMENT_BYTES = 64


class StoredTensor(NamedTuple):
    name: str
    packing: Packing
    #: None for a tensor that every layer has.
    layer: int | None
    sources: list[str]
    rotary: str | None


def write_weights(stream: BinaryIO, entries: Sequence[StoredTensor], arrays: Iterable[Array]) -> None:
    """Each array is taken when its turn comes, so only one is in memory at a time."""
    stream.write(_header(entries, ["0" * 64] * len(entries)))
    hashes = []
    for array in arrays:
        stream.write(data := array.view(np.uint8).data)
        hashes.append(hashlib.sha256(data).hexdigest())
        del array, data
    stream.seek(0)
    stream.write(_header(entries, hashes))


def _header(entries: Sequence[StoredTensor], hashes: list[str]) -> bytes:
    described = {
        name: {
            "argument": packing.argument,
            "buffer": packing.buffer,
            "layer": layer,
            "fingerprint": packing.fingerprint,
            "sources": sources,
            "sha256": digest,
            "plain_shape": packing.shape,
            "order": packing.numbers,
            "rotary": rotary,
        }
        for (name, packing, layer, sources, rotary), digest in zip(entries, hashes, strict=True)
    }
    header: dict[str, object] = {
        "__metadata__": {_VERSION_KEY: str(FORMAT_VERSION), _TENSORS_KEY: json.dumps(described)}
    }
    sizes = [entry.packing.elements * np.dtype(entry.packing.dtype).itemsize for entry in entries]
    for (name, packing, *_), size, end in zip(entries, sizes, accumulate(sizes), strict=True):
        code = type_code(packing.dtype)
        header[name] = {
            "dtype": code or "U8",
            "shape": [packing.elements if code else size],
            "data_offsets": [end - size, end],
        }
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT_BYTES)
    return len(text).to_bytes(8, "little") + text


def check_not_packed(path: Path) -> None:
    """A packed tensor is flat and of the right size, so nothing else would keep it from being packed twice."""
    if path.suffix == ".safetensors" and path.is_file() and _VERSION_KEY in SafetensorsFile(LocalFile(path)).metadata:
        raise AiefoldError("these weights are packed already; give the plain ones", Position(str(path)))


def read_weights(path: Path, packings: Sequence[Packing], layer: int | None) -> list[Array]:
    """The packed array of each, if the file is for this design."""

    def refusal(message: str) -> AiefoldError:
        return AiefoldError(message, Position(str(path)))

    source, metadata = open_tensors(path, raw=True), SafetensorsFile(LocalFile(path)).metadata
    if _VERSION_KEY not in metadata:
        raise refusal("these weights are not packed, and would give garbage; pack them with `aiefold pack`")
    if metadata[_VERSION_KEY] != str(FORMAT_VERSION):
        raise refusal(f"this file has format {metadata[_VERSION_KEY]!r}, and this aiefold reads {FORMAT_VERSION}")
    if not packings:
        raise refusal("these weights are packed, and the design is not; run the design.mlir that was written with them")
    try:
        described = [
            (name, int(each["buffer"]), each["layer"] and int(each["layer"]), each["fingerprint"], each["sha256"])
            for name, each in json.loads(metadata[_TENSORS_KEY]).items()
        ]
    except (LookupError, TypeError, ValueError, AttributeError):
        raise refusal(f"its {_TENSORS_KEY} is damaged; pack the weights again") from None
    layers = sorted({each[2] for each in described} - {None}) or [0]
    if layer is None and len(layers) == 1:
        layer = layers[0]
    if layer not in layers:
        raise refusal(f"it has {counted(len(layers), 'layer')}; choose {_choices(layers)} with --layer")
    arrays = []
    for packing in packings:
        fitting = (each for each in described if each[1] == packing.buffer and each[2] in (None, layer))
        name, _, _, fingerprint, digest = next(fitting, ("", 0, None, None, None))
        if fingerprint != packing.fingerprint:
            raise refusal(
                f"it was packed for another design: its argument {packing.argument} has another layout, or none"
            )
        data = source.tensor(name).read().view(np.uint8)
        if hashlib.sha256(data.data).hexdigest() != digest:
            raise refusal(f"the bytes of {name!r} have changed since they were packed")
        arrays.append(data.view(packing.dtype))
    return arrays


def _choices(numbers: list[int]) -> str:
    """Such as "one of 1 to 3, 7"."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda each: each[1] - each[0])]
    listed = ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"one of {listed}" if numbers[1:] else listed
