"""weights.safetensors: a standard file, whose metadata says what each packed tensor is and which design it is for."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast

import numpy as np

from aiefold.errors import AiefoldError, Position
from aiefold.lower.gathering import flat_bytes
from aiefold.lower.packed.opening import MODEL_VERSION_KEY, open_tensors
from aiefold.model.packing import Packing
from aiefold.weights.elements import Array, DType, Shape
from aiefold.weights.opening import split_tensor_reference
from aiefold.weights.safetensors import type_code
from aiefold.weights.source import TensorSource
from aiefold.wording import counted, listed

if TYPE_CHECKING:
    from aiefold.lower.packed.model_file import PackedModel

FORMAT_VERSION = 1
ALIGNMENT_BYTES = 64

_VERSION_KEY, _TENSORS_KEY = "aiefold.format", "aiefold.tensors"


class StoredTensor(NamedTuple):
    name: str
    packing: Packing
    #: None for a tensor that every layer has.
    layer: int | None
    sources: list[str]
    rotary: str | None


def write_weights(stream: BinaryIO, entries: Sequence[StoredTensor], tensors: Iterable[Iterable[Array]]) -> None:
    """Each tensor comes in bands, which are hashed and written while they are in the cache."""
    stream.write(_header(entries, ["0" * 64] * len(entries)))
    hashes = []
    for bands in tensors:
        digest = hashlib.sha256()
        for band in bands:
            digest.update(data := flat_bytes(band).data)
            stream.write(data)
        hashes.append(digest.hexdigest())
        del bands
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
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _TENSORS_KEY: json.dumps(described)}
    return header_of(metadata, {entry.name: argument_form(entry.packing) for entry in entries})


def argument_form(packing: Packing) -> tuple[Shape, DType]:
    """A type that safetensors lacks is stored as its bytes."""
    dtype = np.dtype(packing.dtype)
    return (
        ((packing.elements,), dtype)
        if type_code(packing.dtype)
        else ((packing.elements * dtype.itemsize,), np.dtype("uint8"))
    )


def header_of(metadata: Mapping[str, str], forms: Mapping[str, tuple[Shape, DType]]) -> bytes:
    """For tensors of these shapes and types, one after the other."""
    header: dict[str, object] = {"__metadata__": metadata}
    end = 0
    for name, (shape, dtype) in forms.items():
        start, end = end, end + prod(shape) * dtype.itemsize
        header[name] = {"dtype": type_code(dtype.name), "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % ALIGNMENT_BYTES)
    return len(text).to_bytes(8, "little") + text


def check_not_packed(source: TensorSource) -> None:
    """A packed tensor is flat and of the right size, so nothing else would keep it from being packed twice."""
    if _VERSION_KEY in source.metadata:
        raise AiefoldError("these weights are packed already; give the plain ones", Position(source.name))


def read_weights(path: Path, packings: Sequence[Packing], layer: int | None) -> list[Array]:
    """The packed array of each, if the file is for this design."""

    def refusal(message: str) -> AiefoldError:
        return AiefoldError(message, Position(str(path)))

    location, pattern = split_tensor_reference(str(path))
    source = open_tensors(location, raw=True)
    if MODEL_VERSION_KEY in source.metadata:
        return _from_model(cast("PackedModel", source), pattern, packings, layer)
    if pattern is not None:
        raise refusal("names choose among the tensors of a packed model, and this is none")
    if _VERSION_KEY not in (metadata := source.metadata):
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


def _from_model(
    model: "PackedModel", pattern: str | None, packings: Sequence[Packing], layer: int | None
) -> list[Array]:
    def refusal(message: str) -> AiefoldError:
        return AiefoldError(message, Position(model.name))

    if not packings:
        raise refusal("this model is packed, and the design is not; run a design that was written with it")
    entries, arrays = {name: model.entries[name] for name in model.matching(pattern or "*")}, []
    for packing in packings:
        wanted = packing.buffer, packing.fingerprint
        fitting = {
            entry.same_as or name: entry.layer
            for name, entry in entries.items()
            if entry.design and (entry.design.packing.buffer, entry.design.packing.fingerprint) == wanted
        }
        if not fitting:
            raise refusal(
                f"no tensor{f' of {pattern!r}' * bool(pattern)} was packed for argument {packing.argument} here"
            )
        layers = sorted(number for number in set(fitting.values()) if number is not None)
        if (layer is None and len(layers) > 1) or (layer is not None and layers and layer not in layers):
            raise refusal(f"it has {counted(len(layers), 'layer')}; choose {_choices(layers)} with --layer")
        names = [name for name, number in fitting.items() if layer is None or number in (None, layer)]
        if len(names) > 1:
            raise refusal(f"argument {packing.argument} takes {listed(names, 4)}; choose with --weights MODEL:PATTERN")
        data = flat_bytes(model[names[0]].read())
        if data.size != packing.elements * np.dtype(packing.dtype).itemsize:
            raise refusal(f"{names[0]!r} has {data.size:,} bytes, which is not the size of its argument")
        arrays.append(data.view(packing.dtype))
    return arrays


def _choices(numbers: list[int]) -> str:
    """Such as "one of 1 to 3, 7"."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda each: each[1] - each[0])]
    spans = ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"one of {spans}" if numbers[1:] else spans
