"""QDQ models: the constant that a DequantizeLinear node takes, as the values that it gives."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from aiefold.weights.block_scales import SCALE_TYPES, dequantize_blocks, fills_grid, grid_of
from aiefold.weights.elements import Array, Shape, can_hold_codes
from aiefold.weights.onnx.graph import Constant, Consumer
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.schemes.bytewise import grouped
from aiefold.weights.storage import File
from aiefold.weights.tensor import Tensor, UnavailableTensorError, spans_of, unsupported_quantization

_DOMAINS = ("", "ai.onnx", "com.microsoft")


class Dequantization(NamedTuple):
    scales: Constant
    zero_points: Constant | None
    axis: int
    block_size: int


def dequantizations(consumers: Iterable[Consumer]) -> dict[Constant, list[Dequantization]]:
    """By their codes, the nodes whose inputs are all constants."""
    found: dict[Constant, list[Dequantization]] = defaultdict(list)
    for node, constants, _, integers in consumers:
        if node.op_type != "DequantizeLinear" or node.domain not in _DOMAINS:
            continue
        codes, scales, zero_points, *_rest = *constants, None, None, None
        if codes and scales and (zero_points or not any(node.input[2:])):
            axis, block_size = integers.get("axis", 1), integers.get("block_size", 0)
            found[codes].append(Dequantization(scales, zero_points, axis, block_size))
    return found


def dequantized_tensor(
    file: File, codes: Tensor, nodes: Sequence[Dequantization], describe: Callable[[Constant], Tensor]
) -> Tensor:
    def refusal(reason: str) -> UnavailableTensorError:
        return unsupported_quantization(f"{codes.name!r} cannot be dequantized: {reason}", file.name)

    if len(set(nodes)) > 1:
        raise refusal("several DequantizeLinear nodes take it, with different scales, zero points or axes")
    node = nodes[0]
    scales, zeros = describe(node.scales), describe(node.zero_points) if node.zero_points else None
    parts = {"codes": codes, "scales": scales} | ({"zero points": zeros} if zeros else {})
    block = _block(node, codes.shape, scales.shape)
    if not (
        block is not None
        and can_hold_codes(codes.dtype)
        and scales.dtype in SCALE_TYPES
        and fills_grid(scales.shape, grid_of(codes.shape, block))
        and (zeros is None or (zeros.dtype == codes.dtype and fills_grid(zeros.shape, scales.shape)))
    ):
        found = ", ".join(f"{holds} {part.dtype} {list(part.shape)}" for holds, part in parts.items())
        raise refusal(f"DequantizeLinear with axis {node.axis} and block_size {node.block_size} cannot take {found}")

    # Groups of 4-bit integers along one axis of a matrix are what the 4-bit layouts hold.
    has_codes = codes.dtype in ("int4", "uint4") and len(block) == 2 and 0 not in codes.shape

    def load() -> Array | QuantizedTensor:
        if not has_codes:
            return dequantize_blocks(codes.read(), scales.read(), zeros.read() if zeros else None, block)
        grid, half = grid_of(codes.shape, block), np.int8(8 * (codes.dtype == "int4"))
        zero_points = zeros.read().reshape(grid) if zeros else np.zeros(grid, np.int8)
        nibbles, zero_points = ((each.astype(np.int8) + half).view(np.uint8) for each in (codes.read(), zero_points))
        if block[0] > 1 and block[1] == 1:
            return QuantizedTensor(nibbles, scales.read().reshape(grid), zero_points, block[0], 4, by_column=True)
        return grouped(nibbles, scales.read(), zero_points, (block[0], block[1]), bits=4)

    return Tensor(codes.name, f"QDQ {codes.dtype}", codes.shape, codes.shape_from, spans_of(parts), load, has_codes)


def _block(node: Dequantization, shape: Shape, scale_shape: Shape) -> Shape | None:
    """The codes that share a scale: all, a slice across `axis`, or a run along it."""
    whole = tuple(max(side, 1) for side in shape)
    if not node.block_size and scale_shape in ((), (1,)):
        return whole
    if node.axis not in range(-len(shape), len(shape)) or node.block_size < 0:
        return None
    block = [1] * len(shape) if node.block_size else list(whole)
    block[node.axis] = node.block_size or 1
    return tuple(block)
