"""AutoAWQ checkpoints: a layer's qweight, qzeros and scales as one quantized `weight`."""

import reprlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from aiefold.errors import AiefoldError, Position
from aiefold.weights.elements import Array, Bytes
from aiefold.weights.json_objects import member, read_config
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.source import Describe, Hints, TensorSource
from aiefold.weights.storage import Folder, refusal
from aiefold.weights.tensor import Tensor, UnavailableTensorError, spans_of

_PARTS = {"codes": "qweight", "scales": "scales", "zero points": "qzeros"}
_OUTPUT_IN_NIBBLE = (0, 2, 4, 6, 1, 3, 5, 7)

# GPTQ and AWQ's other kernels use the same names for other orders, so only the configuration can tell.
_REQUIRED = {"quant_method": "awq", "bits": "4", "version": "gemm", "format": "gemm", "zero_point": "true"}
_QUANT_CONFIG_KEYS = {"w_bit": "bits", "q_group_size": "group_size"}


def with_awq_weights(name: str, folder: Folder, stored: dict[str, Describe]) -> TensorSource:
    settings = cache(partial(_read_settings, folder))
    describers: dict[str, Describe] = {}
    parts: set[str] = set()
    for stored_name, describe in stored.items():
        describers[stored_name] = describe
        if stored_name.rpartition(".")[2] != "qweight":
            continue
        layer = stored_name.removesuffix("qweight")
        names = {holds: layer + suffix for holds, suffix in _PARTS.items()}
        if layer + "weight" not in stored and all(part in stored for part in names.values()):
            layer_parts = {holds: stored[part] for holds, part in names.items()}
            describers[layer + "weight"] = partial(_describe, layer + "weight", name, layer_parts, settings)
            parts.update(names.values())
    return TensorSource(name, describers, parts)


def _read_settings(folder: Folder) -> dict[str, Any]:
    config = folder.find("config.json")
    settings = member(read_config(config), "quantization_config") if config else None
    if settings is None and (config := folder.find("quant_config.json")):
        settings = {_QUANT_CONFIG_KEYS.get(key, key): value for key, value in read_config(config).items()}
        settings.setdefault("quant_method", "awq")
    if settings is not None and not isinstance(settings, dict):
        raise refusal(config or folder, "quantization_config is not a JSON object")
    return settings or {}


def _objection(settings: dict[str, Any]) -> str | None:
    if "quant_method" not in settings:
        return "no config.json or quant_config.json beside it names the method"
    for key, required in _REQUIRED.items():
        if key in settings and str(settings[key]).lower() != required:
            return f"its configuration has {key} {reprlib.repr(settings[key])}, not {required}"
    return None


def _describe(
    name: str, source: str, stored: dict[str, Describe], settings: Callable[[], dict[str, Any]], _: Hints
) -> Tensor:
    if objection := _objection(settings()):
        message = f"{name!r} cannot be read as 4-bit AutoAWQ: {objection}; --raw lists the stored arrays"
        raise UnavailableTensorError("unsupported quantization", message, source)
    parts = {holds: describe(Hints()) for holds, describe in stored.items()}
    codes, scales, zeros = parts.values()
    if not _fit_together(codes, scales, zeros):
        found = ", ".join(f"{part.dtype} {list(part.shape)}" for part in parts.values())
        raise AiefoldError(
            f"{name!r} needs qweight int32 [K, N/8], scales float [K/G, N] and qzeros int32 [K/G, N/8], "
            f"and has {found}",
            Position(source),
        )
    inputs, (groups, outputs) = codes.shape[0], scales.shape
    group_size = inputs // groups
    declared = settings().get("group_size", group_size)
    if (inputs if declared == -1 else declared) != group_size:
        raise AiefoldError(
            f"sources disagree on the group size of {name!r}: {group_size} from its shapes, "
            f"{reprlib.repr(declared)} from the configuration",
            Position(source),
        )

    def load() -> QuantizedTensor:
        by_output = np.ascontiguousarray(scales.read().T)
        return QuantizedTensor(_unpack(codes.read()), by_output, _unpack(zeros.read()), group_size, bits=4)

    dtype = f"AWQ 4-bit/{group_size}"
    return Tensor(name, dtype, (outputs, inputs), "the header", spans_of(parts), load, has_codes=True)


def _fit_together(codes: Tensor, scales: Tensor, zeros: Tensor) -> bool:
    match codes.shape, scales.shape:
        case (inputs, words), (groups, outputs) if inputs and groups:
            return (
                (codes.dtype, zeros.dtype) == ("int32", "int32")
                and scales.dtype in ("float16", "bfloat16", "float32")
                and (outputs, zeros.shape, inputs % groups) == (8 * words, (groups, words), 0)
            )
    return False


def _unpack(words: Array) -> Bytes:
    """int32 [rows][N/8] as uint8 [N][rows]."""
    rows, columns = words.shape
    codes = np.empty((columns, 8, rows), np.uint8)
    # A few columns at a time keeps the transpose in cache and the temporaries small.
    for first in range(0, columns, 16):
        band = np.ascontiguousarray(words[:, first : first + 16].T)
        for nibble, output in enumerate(_OUTPUT_IN_NIBBLE):
            codes[first : first + 16, output] = (band >> 4 * nibble) & 15
    return codes.reshape(columns * 8, rows)
