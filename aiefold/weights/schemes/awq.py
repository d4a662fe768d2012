"""AutoAWQ checkpoints, and Quark's of that form: 4-bit codes and zero points, both packed along N."""

import reprlib
from collections.abc import Callable

import numpy as np

from aiefold.weights.block_scales import SCALE_TYPES
from aiefold.weights.elements import Array, Bytes
from aiefold.weights.json_objects import member
from aiefold.weights.quantized import QuantizedTensor, mid_range_share
from aiefold.weights.schemes.layer import QuantizedLayer
from aiefold.weights.tensor import Tensor, spans_of

# By Quark's pack_method. AutoAWQ has only the first.
_OUTPUT_IN_NIBBLE = {"reorder": (0, 2, 4, 6, 1, 3, 5, 7), "order": (0, 1, 2, 3, 4, 5, 6, 7)}
_SIGN = np.uint8(8)


def read_awq(layer: QuantizedLayer) -> Tensor:
    # AWQ's other kernels use the same names for other orders, so only the configuration can tell.
    for key, required in {"bits": 4, "version": "gemm", "format": "gemm"}.items():
        layer.require(key, required)
    method = pack_method(layer)
    if method is None:
        layer.require("zero_point", True)
    # Quark 0.13 warns that it writes these other names under some releases of transformers.
    scales, zeros = ("qscales", "qqzeros") if method and "qscales" in layer.arrays else ("scales", "qzeros")
    parts = layer.parts({"codes": "qweight", "scales": scales, "zero points": zeros})

    def is_signed(codes: Bytes, zero_points: Bytes) -> bool:
        return method is not None and _is_signed_export(layer, codes, zero_points)

    return packed_along_outputs(layer, parts, "AWQ", layer.settings.get("group_size"), method or "reorder", is_signed)


def pack_method(layer: QuantizedLayer) -> str | None:
    """Quark states one, in two places. AutoAWQ states none."""
    stated = (member(layer.settings, place) for place in ("pack_method", "export.pack_method"))
    methods = {str(method).lower() for method in stated if method is not None}
    if len(methods) > 1 or not methods <= _OUTPUT_IN_NIBBLE.keys():
        listed = " and ".join(map(reprlib.repr, sorted(methods)))
        raise layer.unsupported(f"its configuration has pack_method {listed}, not one of reorder and order")
    return min(methods, default=None)


def packed_along_outputs(
    layer: QuantizedLayer,
    parts: dict[str, Tensor],
    label: str,
    declared_group_size: object,
    method: str,
    is_signed: Callable[[Bytes, Bytes], bool],
) -> Tensor:
    """`is_signed` tells from the nibbles of the codes and the zero points whether they are two's complement."""
    codes, scales, zeros = parts["codes"], parts["scales"], parts["zero points"]
    if not _fit_together(codes, scales, zeros):
        code_name, scale_name, zero_name = (part.name.rpartition(".")[2] for part in (codes, scales, zeros))
        raise layer.misfit(parts, f"{code_name} int32 [K, N/8], {scale_name} [K/G, N] and {zero_name} int32 [K/G, N/8]")
    inputs, (groups, outputs) = codes.shape[0], scales.shape
    group_size = inputs // groups
    layer.check_group_size(declared_group_size, inputs, group_size)

    def load() -> QuantizedTensor:
        nibbles, zero_points = (_unpack(part.read(), _OUTPUT_IN_NIBBLE[method]) for part in (codes, zeros))
        if is_signed(nibbles, zero_points):
            # Adding 8 to both changes no value.
            nibbles ^= _SIGN
            zero_points ^= _SIGN
        return QuantizedTensor(nibbles, np.ascontiguousarray(scales.read().T), zero_points, group_size, bits=4)

    dtype = f"{label} 4-bit/{group_size}"
    return Tensor(layer.name, dtype, (outputs, inputs), "the header", spans_of(parts), load, has_codes=True)


def _is_signed_export(layer: QuantizedLayer, codes: Bytes, zero_points: Bytes) -> bool:
    """Quark gives uint4 and int4 the same configuration, so only the data can tell them apart."""
    if str(layer.settings.get("zero_point")).lower() == "false":
        # Its symmetric uint4 has zero points of 0 too, and codes up to 8. Below 8 the two types agree.
        if not zero_points.any() and codes.max(initial=0) != 8:
            return True
    elif _look_unsigned(codes, zero_points):
        return False
    elif _look_unsigned(codes ^ _SIGN, zero_points ^ _SIGN):
        return True
    raise layer.unsupported(
        "Quark exports uint4 and int4 with one configuration, and this layer's data do not show which it is; "
        "Quark's own format states the type"
    )


def _look_unsigned(codes: Bytes, zero_points: Bytes) -> bool:
    """Weights gather around 0, so unsigned codes and zero points gather mid-range, and signed ones at both ends."""
    # A group of one sign has its zero point at an end of its range, which is the middle of the other type's.
    telling = zero_points[~np.isin(zero_points, (0, 7, 8, 15))]
    return min(mid_range_share(zero_points), mid_range_share(telling)) >= 0.75 and mid_range_share(codes) >= 0.4


def _fit_together(codes: Tensor, scales: Tensor, zeros: Tensor) -> bool:
    match codes.shape, scales.shape:
        case (inputs, words), (groups, outputs) if inputs and groups and inputs % groups == 0:
            return (
                codes.dtype == zeros.dtype == "int32"
                and scales.dtype in SCALE_TYPES
                and (outputs, zeros.shape) == (8 * words, (groups, words))
            )
    return False


def _unpack(words: Array, output_in_nibble: tuple[int, ...]) -> Bytes:
    """int32 [rows][N/8] as uint8 [N][rows]."""
    rows, columns = words.shape
    codes = np.empty((columns, 8, rows), np.uint8)
    # A few columns at a time keeps the transpose in cache and the temporaries small.
    for first in range(0, columns, 16):
        band = np.ascontiguousarray(words[:, first : first + 16].T)
        for nibble, output in enumerate(output_in_nibble):
            codes[first : first + 16, output] = (band >> 4 * nibble) & 15
    return codes.reshape(columns * 8, rows)
