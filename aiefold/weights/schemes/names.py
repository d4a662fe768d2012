"""The names under which quantization schemes store a weight's codes and its scales."""

import re
from collections.abc import Container
from typing import NamedTuple


class TensorSuffixes(NamedTuple):
    """How the names of the codes, the scales and the weight itself end. They start alike."""

    codes: str
    scales: str
    weight: str
    scheme: str = ""


_NAMINGS = (
    TensorSuffixes("qweight", "scales", "weight", "AWQ or GPTQ"),
    TensorSuffixes("qweight", "qscales", "weight", "Quark's AWQ"),
    TensorSuffixes("weight_packed", "weight_scale", "weight", "compressed-tensors"),
    TensorSuffixes("weight._data", "weight._scale", "weight", "Quanto"),
    TensorSuffixes("weight._data._data", "weight._scale", "weight", "Quanto"),
    TensorSuffixes("_weight_qdata", "_weight_scale", "weight", "torchao"),
    TensorSuffixes("_weight_qdata", "_weight_scale_and_zero", "weight", "torchao"),
    TensorSuffixes("proj_blocks", "proj_scales", "proj", "MXFP4"),
    TensorSuffixes("weight.blocks", "weight.scales", "weight", "MXFP4"),
    TensorSuffixes("_blocks", "_scales", "_blocks", "MXFP4"),
    TensorSuffixes("W_q", "scale", "W_q", "HQQ"),
    TensorSuffixes("codes", "codebooks", "codes", "AQLM"),
    TensorSuffixes("weight", "SCB", "weight", "bitsandbytes"),
    TensorSuffixes("", ".absmax", "", "bitsandbytes"),
    TensorSuffixes("", "_scale_inv", "", "FP8 with block scales"),
    *(TensorSuffixes("", end, "") for end in ("_scale", "_scales", "_scaler", ".scale", ".scales", "_quantizer.scale")),
    *(
        TensorSuffixes("weight", end, "weight")
        for end in ("scale", "scales", "scale_inv", "scale_weight", "qscale_weight")
    ),
    *(TensorSuffixes(end, "_scale", end) for end in ("_quantized", "_packed")),
    TensorSuffixes("qweight", "weight_scale", "qweight"),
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
