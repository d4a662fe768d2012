"""Quark's own export: grouped 4-bit in AWQ's shapes, and 8-bit for each tensor or channel."""

import reprlib
from fnmatch import fnmatchcase

from aiefold.weights.json_objects import member
from aiefold.weights.schemes.awq import pack_method, packed_along_outputs
from aiefold.weights.schemes.bytewise import Block, bytewise_tensor
from aiefold.weights.schemes.layer import QuantizedLayer
from aiefold.weights.tensor import Tensor

_BYTE_TYPES = {"int8": "int8", "uint8": "uint8", "fp8_e4m3": "float8_e4m3fn", "fp8_e5m2": "float8_e5m2"}
_SCALED = {"codes": "weight", "scales": "weight_scale"}
_ZEROS = {"zero points": "weight_zero_point"}


def read_quark(layer: QuantizedLayer) -> Tensor:
    block: Block
    match spec := _weight_spec(layer):
        case {"dtype": "int4" | "uint4" as dtype, "qscheme": "per_group", "ch_axis": 1 | -1, "group_size": size}:
            if (method := pack_method(layer)) is None:
                raise layer.unsupported("its configuration has no pack_method")
            parts = layer.parts(_SCALED | _ZEROS)
            return packed_along_outputs(layer, parts, "Quark", size, method, lambda *_: dtype == "int4")
        case {"dtype": str(dtype), "qscheme": "per_tensor"} if dtype in _BYTE_TYPES:
            block = None, None
        case {"dtype": str(dtype), "qscheme": "per_channel", "ch_axis": 0} if dtype in _BYTE_TYPES:
            block = 1, None
        case list():
            raise layer.unsupported("aiefold cannot read Quark's quantization in several stages")
        case _:
            stated = ", ".join(f"{key} {reprlib.repr(member(spec, key))}" for key in ("dtype", "qscheme", "ch_axis"))
            raise layer.unsupported(f"aiefold cannot read Quark's {stated}")
    parts = layer.parts(_SCALED | _ZEROS) if "int" in dtype else layer.parts(_SCALED, _ZEROS)
    return bytewise_tensor(layer, parts, (_BYTE_TYPES[dtype],), block)


def _weight_spec(layer: QuantizedLayer) -> object:
    """That of the first pattern that matches the layer's name, or else the global one."""
    by_name, by_type = (layer.settings.get(key) or {} for key in ("layer_quant_config", "layer_type_quant_config"))
    if not (isinstance(by_name, dict) and isinstance(by_type, dict)):
        raise layer.unsupported("its layer_quant_config or layer_type_quant_config is not a JSON object")
    for pattern, config in by_name.items():
        if fnmatchcase(layer.name.removesuffix(".weight"), pattern):
            return member(config, "weight")
    spec = member(layer.settings, "global_quant_config.weight")
    if any(member(config, "weight") not in (None, spec) for config in by_type.values()):
        raise layer.unsupported("its layer_type_quant_config goes by the layer's class, which a checkpoint lacks")
    return spec
