"""compressed-tensors, as llm-compressor writes it: FP8, W8A8, and integers packed into words."""

import reprlib
from typing import Any, NamedTuple

import numpy as np

from aiefold.weights.block_scales import fills_grid, grid_of
from aiefold.weights.elements import fields_of
from aiefold.weights.json_objects import member
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.schemes.bytewise import (
    FLOAT8_TYPES,
    Block,
    bytewise_tensor,
    check_scales,
    grouped,
    sides_of,
    unsigned,
)
from aiefold.weights.schemes.layer import QuantizedLayer, is_size
from aiefold.weights.tensor import Tensor, UnavailableTensorError, spans_of

_BYTEWISE_FORMATS = ("float-quantized", "int-quantized", "naive-quantized")
_PACKED_FORMAT = "pack-quantized"
_WORDS = ("int32",)


class _Coding(NamedTuple):
    """All of a config group that bears on the values."""

    types: tuple[str, ...]
    bits: int
    block: Block
    symmetric: bool


def read_compressed_tensors(layer: QuantizedLayer) -> Tensor:
    if layer.settings.get("transform_config"):
        raise layer.unsupported("its transform_config rotates the weights")
    if member(layer.settings, "sparsity_config.format") not in (None, "dense"):
        raise layer.unsupported("its sparsity_config stores the weights sparsely")
    groups = layer.settings.get("config_groups")
    # A group's targets name the model's classes, which a checkpoint lacks. So the layer's arrays choose the group.
    fitting: dict[_Coding, Tensor] = {}
    refusals = []
    for group in groups.values() if isinstance(groups, dict) else ():
        if member(group, "weights") is not None:
            try:
                coding = _coding(layer, group)
                fitting[coding] = _packed(layer, coding) if coding.types == _WORDS else _bytewise(layer, coding)
            except UnavailableTensorError as refusal:
                refusals.append(refusal)
    if len(fitting) > 1:
        raise layer.unsupported(f"{len(fitting)} different config_groups fit its arrays")
    if not fitting:
        raise refusals[0] if refusals else layer.unsupported("none of its config_groups is for weights")
    return fitting.popitem()[1]


def _coding(layer: QuantizedLayer, group: dict[str, Any]) -> _Coding:
    storage, weights = group.get("format") or layer.settings.get("format"), group["weights"]
    if storage not in (*_BYTEWISE_FORMATS, _PACKED_FORMAT):
        known = ", ".join((*_BYTEWISE_FORMATS, _PACKED_FORMAT))
        raise layer.unsupported(f"its format is {reprlib.repr(storage)}, not one of {known}")
    block, symmetric = _block(layer, weights), weights.get("symmetric") is not False
    match weights:
        case {"type": "float", "num_bits": 8} if storage != _PACKED_FORMAT:
            return _Coding(FLOAT8_TYPES, 8, block, symmetric)
        case {"type": "int"} if storage != _PACKED_FORMAT:
            return _Coding(("int8",), 4 if weights.get("num_bits") == 4 else 8, block, symmetric)
        case {"type": "int", "num_bits": 4 | 8 as bits}:
            return _Coding(_WORDS, bits, block, symmetric)
    kind, bits = (reprlib.repr(weights.get(key)) for key in ("type", "num_bits"))
    raise layer.unsupported(f"aiefold cannot read {storage} weights of type {kind} and num_bits {bits}")


def _block(layer: QuantizedLayer, weights: object) -> Block:
    match weights:
        case {"strategy": "tensor"}:
            return None, None
        case {"strategy": "channel"}:
            return 1, None
        case {"strategy": "group", "group_size": size} if is_size(size):
            return 1, size
        case {"strategy": "block", "block_structure": [outputs, inputs]} if is_size(outputs) and is_size(inputs):
            return outputs, inputs
    strategy = reprlib.repr(member(weights, "strategy"))
    raise layer.unsupported(f"its strategy {strategy} is not tensor or channel, nor group or block with a size")


def _bytewise(layer: QuantizedLayer, coding: _Coding) -> Tensor:
    needed, zeros = {"codes": "weight", "scales": "weight_scale"}, {"zero points": "weight_zero_point"}
    # Early releases stored the zero points of symmetric layers too.
    parts = layer.parts(needed, zeros) if coding.symmetric else layer.parts(needed | zeros)
    return bytewise_tensor(layer, parts, coding.types, coding.block, coding.bits)


def _packed(layer: QuantizedLayer, coding: _Coding) -> Tensor:
    """Codes are packed along K and zero points along N, each with half the range added."""
    needed = {"codes": "weight_packed", "scales": "weight_scale", "the shape": "weight_shape"}
    parts = layer.parts(needed if coding.symmetric else needed | {"zero points": "weight_zero_point"})
    codes, scales, zeros, stated = parts["codes"], parts["scales"], parts.get("zero points"), parts["the shape"]
    if stated.dtype not in ("int32", "int64") or stated.shape != (2,) or min(shape := stated.read().tolist()) < 1:
        raise layer.misfit(parts, "a weight_shape of two sizes")
    (outputs, inputs), bits = shape, coding.bits
    sides = sides_of(coding.block, outputs, inputs)
    grid = grid_of((outputs, inputs), sides)
    code_words, zero_words = grid_of((outputs, inputs), (1, 32 // bits)), grid_of(grid, (32 // bits, 1))
    if (codes.dtype, codes.shape) != ("int32", code_words):
        raise layer.misfit(parts, f"int32 {list(code_words)} for {bits}-bit codes {shape}")
    check_scales(layer, parts, grid, sides)
    # The library packs zero points only by channel or group.
    has_byte_zeros = zeros is not None and zeros.dtype == "int8" and fills_grid(zeros.shape, grid)
    if zeros and not has_byte_zeros and (zeros.dtype, zeros.shape) != ("int32", zero_words):
        raise layer.misfit(parts, f"zero points packed as int32 {list(zero_words)}")

    def load() -> QuantizedTensor:
        if zeros and not has_byte_zeros:
            zero_points = fields_of(zeros.read().T, bits, grid[0]).T
        else:
            zero_points = unsigned(layer, zeros.read() if zeros else np.zeros(grid, np.int8), bits)
        return grouped(fields_of(codes.read(), bits, inputs), scales.read(), zero_points, sides, bits)

    dtype = f"compressed-tensors {bits}-bit/{sides[1]}"
    return Tensor(layer.name, dtype, (outputs, inputs), "its weight_shape", spans_of(parts), load, has_codes=True)
