"""What the configuration beside a checkpoint says of its quantization."""

import reprlib
from typing import Any, TypeAlias

from aiefold.weights.json_objects import member, read_config
from aiefold.weights.storage import Folder, refusal

Settings: TypeAlias = dict[str, Any]

_PLACES = ("quantization_config", "text_config.quantization_config", "compression_config")
_OWN_FILES = {"quant_config.json": "awq", "quantize_config.json": "gptq"}
_QUANT_CONFIG_KEYS = {"w_bit": "bits", "q_group_size": "group_size"}


def read_settings(folder: Folder) -> Settings:
    """Empty if there are none."""
    if file := folder.find("config.json"):
        config = read_config(file)
        if isinstance(mlx := config.get("quantization"), dict) and "group_size" in mlx:
            return {"quant_method": "mlx"} | mlx
        for place in _PLACES:
            if isinstance(settings := member(config, place), dict):
                return settings
            if settings is not None:
                raise refusal(file, f"{place} is not a JSON object")
    for name, method in _OWN_FILES.items():
        if file := folder.find(name):
            settings = {_QUANT_CONFIG_KEYS.get(key, key): value for key, value in read_config(file).items()}
            return {"quant_method": method} | settings
    return {}


def method_of(settings: Settings) -> str:
    """Empty if none is named."""
    return str(settings.get("quant_method") or "").lower()


def stores_values(settings: Settings) -> bool:
    """Whether floats beside a scale are the weights themselves, as in a checkpoint that is only fake-quantized."""
    is_fake = member(settings, "export.weight_format") == "fake_quantized"
    return not settings or is_fake or settings.get("format") in ("dense", "fakequant")


def scheme_of(settings: Settings) -> str:
    """Such as "quant_method 'compressed-tensors', format 'pack-quantized'"."""
    return ", ".join(f"{key} {reprlib.repr(settings[key])}" for key in ("quant_method", "format") if key in settings)
