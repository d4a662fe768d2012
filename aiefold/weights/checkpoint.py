"""A checkpoint's stored arrays as its weights. Quantized ones are read by value or refused, never as bare codes."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property, partial

from aiefold.weights.elements import can_hold_codes
from aiefold.weights.schemes.layer import QuantizedLayer
from aiefold.weights.schemes.names import StoredWeight, is_parameter, renamed_weight, stored_weight
from aiefold.weights.schemes.readers import READERS
from aiefold.weights.schemes.settings import Settings, method_of, scheme_of, stores_values
from aiefold.weights.source import Describe, FindRemainder, Hints, TensorSource
from aiefold.weights.tensor import Tensor, UnavailableTensorError, unsupported_quantization

Q4NX_SUFFIX = ".q4nx"

_COMPANIONS = ("qzeros", "qqzeros", "g_idx", "weight_zero_point", "weight_shape")


def weights_by_value(
    name: str, stored: dict[str, Describe], settings: Callable[[], Settings], remainder: FindRemainder
) -> TensorSource:
    """`settings` and `remainder` read other files, so they are called only for what may be codes."""
    checkpoint = _Checkpoint(name, stored, cache(settings), remainder)
    describers: dict[str, Describe] = {}
    parts: set[str] = set()
    for stored_name in stored:
        describers[stored_name] = partial(checkpoint.stored, stored_name)
        if weight := renamed_weight(stored_name, stored):
            describers[weight.name] = partial(checkpoint.quantized, weight)
            start = weight.name.removesuffix("weight")
            parts.update([weight.codes, weight.scales], (start + companion for companion in _COMPANIONS))
    return TensorSource(name, describers, parts, remainder)


class _Checkpoint:
    def __init__(
        self, name: str, stored: dict[str, Describe], settings: Callable[[], Settings], remainder: FindRemainder
    ) -> None:
        self._name = name
        self._stored = stored
        self._settings = settings
        self._remainder = remainder

    def quantized(self, weight: StoredWeight, _: Hints) -> Tensor:
        """Hands the weight to its scheme's reader."""
        settings, (owner, _dot, own_name) = self._settings(), weight.name.rpartition(".")
        layer = QuantizedLayer(
            weight.name, self._name, self._layers[owner], settings, scheme_of(settings) or weight.scheme
        )
        cannot_apply = f"aiefold cannot apply the scales in {weight.scales!r} to the codes in {weight.codes!r}"
        if not (method := method_of(settings)):
            raise layer.unsupported(f"no config.json or quant_config.json beside it names the method: {cannot_apply}")
        if method not in READERS or own_name != "weight":
            raise layer.unsupported(cannot_apply)
        return READERS[method](layer)

    def stored(self, name: str, hints: Hints) -> Tensor:
        tensor = self._stored[name](hints)
        weight = stored_weight(name, self._stored)
        if weight and tensor.shape and (can_hold_codes(tensor.dtype) or self._may_have_float_codes(weight)):
            if weight.name != name:
                raise self._refusal(f"{name!r} holds only the codes of the quantized weight {weight.name!r}")
            return self.quantized(weight, hints)
        if can_hold_codes(tensor.dtype) and len(tensor.shape) > 1 and not is_parameter(name):
            self._check_has_no_scales_elsewhere(tensor)
        return tensor

    @cached_property
    def _layers(self) -> dict[str, dict[str, Describe]]:
        layers: dict[str, dict[str, Describe]] = defaultdict(dict)
        for name, describe in self._stored.items():
            owner, _, own_name = name.rpartition(".")
            layers[owner][own_name] = describe
        # A reader must also see what hangs from the weight itself, as weight.absmax and weight_quantizer._amax do.
        for name, describe in self._stored.items():
            owner, found, rest = name.rpartition(".weight")
            if found and "." in rest:
                layers[owner][f"weight{rest}"] = describe
        return layers

    def _may_have_float_codes(self, weight: StoredWeight) -> bool:
        """bitsandbytes may store its bytes as any type, and BitNet its -1, 0 and 1 as bfloat16."""
        if weight.scheme == "bitsandbytes" or weight.scales.endswith("_scale_inv"):
            return True
        return weight.scales.endswith("weight_scale") and not stores_values(self._settings())

    def _check_has_no_scales_elsewhere(self, tensor: Tensor) -> None:
        start = f"{tensor.name!r} is {tensor.dtype}"
        if remainder := self._remainder():
            if remainder.names is None:
                raise self._refusal(f"{start}, and may be quantized, with scales in another shard: {remainder.reason}")
            if weight := stored_weight(tensor.name, remainder.names):
                raise self._refusal(f"{start}, and its scales {weight.scales!r} are not here: {remainder.reason}")
        if scheme := scheme_of(self._settings()):
            raise self._refusal(f"{start} in a quantized checkpoint ({scheme}), and its scales were not found")

    def _refusal(self, reason: str) -> UnavailableTensorError:
        return unsupported_quantization(reason, self._name)
