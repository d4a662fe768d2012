"""QDQ models: the constant that a DequantizeLinear node takes, as the values that it gives."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from aiefold.weights.block_scales import SCALE_TYPES, dequantize_blocks, fills_grid, grid_of
from aiefold.weights.elements import Array, Shape, can_hold_codes
from aiefold.weights.onnx.graph import Constant, Consumer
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

    def load() -> Array:
        return dequantize_blocks(codes.read(), scales.read(), zeros.read() if zeros else None, block)

    return Tensor(codes.name, f"QDQ {codes.dtype}", codes.shape, codes.shape_from, spans_of(parts), load)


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
