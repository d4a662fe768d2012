"""A packed model: a standard safetensors file, whose metadata says what each tensor was and how to get it back."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from aiefold.access import Pattern
from aiefold.errors import AiefoldError, Position
from aiefold.lower.gathering import flat_bytes, gather
from aiefold.lower.layouts.bfp16 import Bfp16
from aiefold.lower.layouts.copy import Copy
from aiefold.lower.layouts.four_bit import FourBit
from aiefold.lower.layouts.layout import Layout, about, exact_bytes
from aiefold.lower.layouts.naming import parse_layout
from aiefold.lower.layouts.streaming import matrices_of
from aiefold.lower.packed.opening import MODEL_VERSION_KEY
from aiefold.model.packing import Packing
from aiefold.weights.elements import Array, Shape, dtype_named, is_shape, is_stored_alike
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.rotary import Rotary
from aiefold.weights.source import Hints, TensorSource
from aiefold.weights.tensor import Tensor

FORMAT_VERSION = 1
_ENTRIES_KEY = "aiefold.model"


@dataclass(frozen=True, kw_only=True)
class DesignArgument:
    """Where a design takes a tensor."""

    #: The packed design, beside the model.
    file: str
    packing: Packing
    transpose: bool
    #: Of the tensor, once it is transposed and padded.
    shape: Shape


@dataclass(frozen=True, kw_only=True)
class ModelEntry:
    #: The stored tensor's name, shape and type in the checkpoint.
    source: str
    shape: Shape
    dtype: str
    #: The model's own number.
    layer: int | None
    #: With every option spelled out. None only for a design.
    layout: str | None
    design: DesignArgument | None = None
    rotary: Rotary | None = None
    #: Whether the checkpoint says that it is [K][N].
    inputs_first: bool = False
    #: For a tied weight, the entry whose bytes it shares.
    same_as: str | None = None

    def as_json(self) -> dict[str, Any]:
        fields = vars(self) | {"rotary": self.rotary and asdict(self.rotary)}
        if self.design:
            packing = self.design.packing
            described = packing._asdict() | {"order": packing.numbers, "fingerprint": packing.fingerprint}
            fields["design"] = vars(self.design) | {"packing": described}
        return fields


def metadata_of(entries: Mapping[str, ModelEntry]) -> dict[str, str]:
    described = json.dumps({name: entry.as_json() for name, entry in entries.items()})
    return {MODEL_VERSION_KEY: str(FORMAT_VERSION), _ENTRIES_KEY: described}


class PackedModel(TensorSource):
    """What `pack_model` wrote. A tensor has the shape that it had in the checkpoint, and the values that are held."""

    def __init__(self, stored: TensorSource, raw: bool) -> None:
        self._stored, self._raw, self.name = stored, raw, stored.name
        if (version := stored.metadata[MODEL_VERSION_KEY]) != str(FORMAT_VERSION):
            raise self._refusal(f"this packed model has format {version!r}, and this aiefold reads {FORMAT_VERSION}")
        try:
            self.entries = {name: _entry(each) for name, each in json.loads(stored.metadata[_ENTRIES_KEY]).items()}
            is_whole = {entry.same_as or name for name, entry in self.entries.items()} == set(stored)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError, AiefoldError):
            is_whole = False
        if not is_whole:
            raise self._refusal(f"its {_ENTRIES_KEY} does not describe its tensors; pack the model again")
        super().__init__(stored.name, {name: partial(self._describe, name) for name in self.entries})
        self.folder, self.metadata = stored.folder, stored.metadata

    def _describe(self, name: str, _: Hints) -> Tensor:
        entry = self.entries[name]
        stored = self._stored[entry.same_as or name]
        layout = parse_layout(entry.layout) if entry.layout else None
        if self._raw:
            # The rows of stored tiles are not those of the heads.
            return replace(stored, name=name, rotary=entry.rotary and Rotary(entry.rotary.order, entry.rotary.reason))
        tensor = replace(
            stored, name=name, rotary=entry.rotary, aliases=(entry.source,), inputs_first=entry.inputs_first
        )
        if isinstance(layout, Copy) and not layout.transpose:
            return tensor
        is_turned = entry.design and entry.design.transpose
        has_codes = isinstance(layout, FourBit) and layout.stored == "nk" and len(entry.shape) == 2 and not is_turned

        def load() -> Array | QuantizedTensor:
            with about(f"{self.name}: {name!r}"):
                data = _before_design(entry, stored.read())
                if has_codes and isinstance(layout, FourBit):
                    return _codes(entry, layout, data)
                return _values(entry, layout, data)

        dtype = _held_type(entry, stored.dtype)
        if isinstance(layout, FourBit | Bfp16):
            dtype = (entry.layout or "").partition(":")[0] + ":stored=kn" * (layout.stored == "kn")
        return replace(
            tensor, dtype=dtype, shape=entry.shape, shape_from="its metadata", load=load, has_codes=has_codes
        )

    def _refusal(self, message: str) -> AiefoldError:
        return AiefoldError(message, Position(self.name))


def _entry(fields: dict[str, Any]) -> ModelEntry:
    """Keys that a later release adds are ignored."""
    design = None
    if given := fields["design"]:
        own = given["packing"]
        order = tuple(Pattern.of(each[1::2], each[2::2], each[0]) for each in own["order"])
        packing = Packing(int(own["argument"]), int(own["buffer"]), own["dtype"], tuple(own["shape"]), order)
        if packing.fingerprint != own["fingerprint"] or not is_shape(given["shape"]):
            raise ValueError
        shape = tuple(given["shape"])
        design = DesignArgument(file=given["file"], packing=packing, transpose=given["transpose"], shape=shape)
    if not is_shape(fields["shape"]) or not (parse_layout(fields["layout"]) if fields["layout"] else design):
        raise ValueError
    return ModelEntry(
        source=str(fields["source"]),
        shape=tuple(fields["shape"]),
        dtype=str(fields["dtype"]),
        layer=fields["layer"] and int(fields["layer"]),
        layout=fields["layout"],
        design=design,
        rotary=fields["rotary"] and Rotary(**{key: fields["rotary"][key] for key in Rotary.__dataclass_fields__}),
        inputs_first=bool(fields["inputs_first"]),
        same_as=fields["same_as"],
    )


def _held_type(entry: ModelEntry, stored: str) -> str:
    """A design's integers have no sign, so unsigned ones come back as they were."""
    own = dtype_named(entry.dtype)
    return entry.dtype if own is not None and is_stored_alike(own, np.dtype(stored)) else stored


def _before_design(entry: ModelEntry, data: Array) -> Array:
    """Elements that the design never reads come back as zeros."""
    dtype = _held_type(entry, data.dtype.name)
    if entry.design:
        packing = entry.design.packing
        if data.nbytes != packing.elements * np.dtype(packing.dtype).itemsize:
            raise AiefoldError(f"it has {data.nbytes:,} bytes, which is not the size of its argument")
        plain = np.zeros(prod(packing.shape), packing.dtype)
        places = np.arange(plain.size, dtype=np.min_scalar_type(plain.size))
        plain[gather(places, packing.order)] = flat_bytes(data).view(packing.dtype)
        data = plain
    return flat_bytes(data).view(dtype)


def _codes(entry: ModelEntry, layout: FourBit, data: Array) -> QuantizedTensor:
    (formula, group), (rows, columns) = layout.coding, entry.shape
    sides = layout.padded_shape(entry.design.shape if entry.design else entry.shape)
    tiles = exact_bytes(data, prod(sides) // layout.tile_values * layout.tile_bytes, sides)
    codes, *groups = layout.take_apart(tiles.reshape(-1, layout.tile_bytes), sides)
    scales, offsets = (field[:rows, : -(-columns // group)] for field in groups)
    sign = np.uint8(8 * (formula == "signed"))
    zero_points = offsets.astype(np.uint8) if formula == "zero-point" else np.full(scales.shape, sign)
    return QuantizedTensor(
        codes[:rows, :columns] ^ sign, scales, zero_points, group, 4, offsets if formula == "min" else None
    )


def _values(entry: ModelEntry, layout: Layout | None, data: Array) -> Array:
    design = entry.design
    shape = design.shape if design else entry.shape
    if layout:
        count, rows, columns = matrices_of(layout, shape)
        if not count or data.size % count:
            raise AiefoldError(f"its {data.size:,} elements are not {count} matrices")
        matrices = [replace(layout, shape=(rows, columns)).unpack(each) for each in data.reshape(count, -1)]
        data = matrices[0] if count == 1 else np.stack(matrices)
    if data.size != prod(shape):
        raise AiefoldError(f"it has {data.size:,} elements, and its shape is {list(shape)}")
    data = data.reshape(shape)
    if design:
        data = data.swapaxes(-1, -2) if design.transpose else data
        data = np.ascontiguousarray(data[tuple(map(slice, entry.shape))])
    return data
