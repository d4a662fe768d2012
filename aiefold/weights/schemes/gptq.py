"""GPTQ: codes packed along K, zero points packed along N, and the group of each input in g_idx."""

import numpy as np

from aiefold.weights.block_scales import SCALE_TYPES, dequantize_blocks, grid_of
from aiefold.weights.elements import Array, Bytes, fields_of
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.schemes.layer import QuantizedLayer, is_size
from aiefold.weights.tensor import Tensor, spans_of

# GPTQModel has used both keys.
_FORMAT_KEYS = ("checkpoint_format", "format")


def read_gptq(layer: QuantizedLayer) -> Tensor:
    layer.require("bits", 4, 8)
    layer.require("is_marlin_format", False)
    for key in _FORMAT_KEYS:
        layer.require(key, "gptq", "gptq_v2")
    formats = {str(stated).lower() for key in _FORMAT_KEYS if (stated := layer.settings.get(key))}
    if len(formats) > 1:
        raise layer.unsupported("its configuration names both of the formats gptq and gptq_v2")
    bits, group_size = layer.settings.get("bits"), layer.settings.get("group_size")
    if not (isinstance(bits, int) and isinstance(group_size, int) and (is_size(group_size) or group_size == -1)):
        raise layer.unsupported("its configuration lacks bits or group_size")
    desc_act = bool(layer.settings.get("desc_act"))
    needed, order = {"codes": "qweight", "scales": "scales", "zero points": "qzeros"}, {"groups": "g_idx"}
    parts = layer.parts(needed | order) if desc_act else layer.parts(needed, order)
    codes, scales, zeros, g_idx = parts["codes"], parts["scales"], parts["zero points"], parts.get("groups")
    per_word = 32 // bits
    words, outputs = codes.shape if len(codes.shape) == 2 else (0, 0)
    inputs = words * per_word
    group_size = max(inputs, 1) if group_size == -1 else group_size
    groups, zero_words = grid_of((inputs, outputs), (group_size, per_word))
    if not (
        inputs * outputs
        and codes.dtype == zeros.dtype == "int32"
        and scales.dtype in SCALE_TYPES
        and (scales.shape, zeros.shape) == ((groups, outputs), (groups, zero_words))
        and (g_idx is None or (g_idx.dtype in ("int32", "int64") and g_idx.shape == (inputs,)))
    ):
        shapes = f"qweight int32 [K/{per_word}, N], scales [K/{group_size}, N]"
        raise layer.misfit(parts, f"{shapes}, qzeros int32 [K/{group_size}, N/{per_word}] and g_idx [K]")
    in_order = np.arange(inputs) // group_size
    # With static_groups, or one group to a row, desc_act leaves the groups in order.
    is_scattered = desc_act and not np.array_equal(parts["groups"].read(), in_order)

    def load() -> Array | QuantizedTensor:
        zero_points = fields_of(zeros.read(), bits, outputs).T.copy()
        if formats != {"gptq_v2"}:
            zero_points = _plus_one(layer, zero_points, bits)
        unpacked, by_output = fields_of(codes.read().T, bits, inputs), scales.read().T.copy()
        group_of = g_idx.read() if g_idx else in_order
        if not is_scattered and np.array_equal(group_of, in_order):
            return QuantizedTensor(unpacked, by_output, zero_points, group_size, bits)
        if not is_scattered:
            raise layer.unsupported("its g_idx scatters the groups, though its configuration has no desc_act")
        if not np.array_equal(np.sort(group_of), in_order):
            raise layer.unsupported(f"its g_idx does not make groups of {group_size}")
        by_group = np.argsort(group_of, kind="stable")
        values = dequantize_blocks(unpacked.take(by_group, 1), by_output, zero_points, (1, group_size))
        return values.take(np.argsort(by_group), 1)

    dtype = f"GPTQ {bits}-bit/{group_size}" + " desc_act" * is_scattered
    return Tensor(layer.name, dtype, (outputs, inputs), "the header", spans_of(parts), load, not is_scattered)


def _plus_one(layer: QuantizedLayer, stored: Bytes, bits: int) -> Bytes:
    """The first format stores each zero point less one. Packing a 0 spills into its neighbours."""
    if stored.max() == 2**bits - 1:
        raise layer.unsupported(
            f"a zero point is stored as {2**bits - 1}, which GPTQ's own kernels read as either 0 or {2**bits}"
        )
    return stored + np.uint8(1)
