"""The names under which quantization schemes store a weight's codes and its scales."""

import re
from collections.abc import Container
from typing import NamedTuple


class Naming(NamedTuple):
    """How the names of the codes, the scales and the weight itself end. They start alike."""

    codes: str
    scales: str
    weight: str
    scheme: str = ""


_NAMINGS = (
    Naming("qweight", "scales", "weight", "AWQ or GPTQ"),
    Naming("qweight", "qscales", "weight", "Quark's AWQ"),
    Naming("weight_packed", "weight_scale", "weight", "compressed-tensors"),
    Naming("weight._data", "weight._scale", "weight", "Quanto"),
    Naming("weight._data._data", "weight._scale", "weight", "Quanto"),
    Naming("_weight_qdata", "_weight_scale", "weight", "torchao"),
    Naming("_weight_qdata", "_weight_scale_and_zero", "weight", "torchao"),
    Naming("proj_blocks", "proj_scales", "proj", "MXFP4"),
    Naming("weight.blocks", "weight.scales", "weight", "MXFP4"),
    Naming("_blocks", "_scales", "_blocks", "MXFP4"),
    Naming("W_q", "scale", "W_q", "HQQ"),
    Naming("codes", "codebooks", "codes", "AQLM"),
    Naming("weight", "SCB", "weight", "bitsandbytes"),
    Naming("", ".absmax", "", "bitsandbytes"),
    Naming("", "_scale_inv", "", "FP8 with block scales"),
    *(Naming("", end, "") for end in ("_scale", "_scales", "_scaler", ".scale", ".scales", "_quantizer.scale")),
    *(Naming("weight", end, "weight") for end in ("scale", "scales", "scale_inv", "scale_weight", "qscale_weight")),
    *(Naming(end, "_scale", end) for end in ("_quantized", "_packed")),
    Naming("qweight", "weight_scale", "qweight"),
)
_RENAMED_CODES = tuple(naming.codes for naming in _NAMINGS if naming.weight != naming.codes)
_PARAMETER = re.compile(r"scale|zero|absmax|idx|ids$|mask")


class StoredWeight(NamedTuple):
    """A weight's own name, and those of the arrays that would be its codes and scales."""

    name: str
    codes: str
    scales: str
    scheme: str


def stored_weight(codes: str, names: Container[str]) -> StoredWeight | None:
    """If one of `names` is named as the scales of `codes` would be. Types are the caller's to check."""
    for naming in _NAMINGS:
        start = codes.removesuffix(naming.codes)
        if codes.endswith(naming.codes) and start + naming.scales in names:
            return StoredWeight(start + naming.weight, codes, start + naming.scales, naming.scheme)
    return None


def renamed_weight(codes: str, names: Container[str]) -> StoredWeight | None:
    """The same for a weight that is not stored under its own name, as `up.weight` is under `up.qweight`."""
    weight = stored_weight(codes, names) if codes.endswith(_RENAMED_CODES) else None
    return weight if weight and weight.name not in names else None


def is_parameter(name: str) -> bool:
    """Whether it is named as scales, zero points, indices and masks are, whose integers stand for themselves."""
    return bool(_PARAMETER.search(name.rpartition(".")[2].lower()))
