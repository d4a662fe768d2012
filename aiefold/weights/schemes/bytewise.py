"""Weights stored [N][K] with a byte for each code, as FP8 and W8A8 are in several schemes."""

import numpy as np

from aiefold.weights.block_scales import SCALE_TYPES, dequantize_blocks, fills_grid, grid_of
from aiefold.weights.elements import Array, Bytes, Shape
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.schemes.layer import QuantizedLayer
from aiefold.weights.tensor import Tensor, spans_of

#: The outputs and the inputs that share a scale. None stands for all of them.
Block = tuple[int | None, int | None]

FLOAT8_TYPES = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")


def sides_of(block: Block, outputs: int, inputs: int) -> tuple[int, int]:
    return block[0] or max(outputs, 1), block[1] or max(inputs, 1)


def bytewise_tensor(
    layer: QuantizedLayer, parts: dict[str, Tensor], types: tuple[str, ...], block: Block, bits: int = 8
) -> Tensor:
    """`parts` are the codes, of one of `types`, the scales, and perhaps zero points. Integers use only `bits`."""
    codes, scales, zeros = parts["codes"], parts["scales"], parts.get("zero points")
    if codes.dtype not in types or len(codes.shape) != 2 or 0 in codes.shape:
        raise layer.misfit(parts, f"a matrix of {' or '.join(types)} codes")
    sides = sides_of(block, *codes.shape)
    grid = grid_of(codes.shape, sides)
    check_scales(layer, parts, grid, sides)
    if zeros and (zeros.dtype != codes.dtype or not fills_grid(zeros.shape, grid)):
        raise layer.misfit(parts, f"{codes.dtype} zero points {list(grid)}")

    def load() -> Array | QuantizedTensor:
        if codes.dtype in FLOAT8_TYPES:
            return dequantize_blocks(codes.read(), scales.read(), zeros.read() if zeros else None, sides)
        zero_points = unsigned(layer, zeros.read() if zeros else np.zeros(grid, codes.dtype), bits)
        return grouped(unsigned(layer, codes.read(), bits), scales.read(), zero_points, sides, bits)

    dtype = f"scaled {codes.dtype}/{sides[0]}x{sides[1]}"
    has_codes = codes.dtype not in FLOAT8_TYPES
    return Tensor(layer.name, dtype, codes.shape, "the header", spans_of(parts), load, has_codes)


def check_scales(layer: QuantizedLayer, parts: dict[str, Tensor], grid: Shape, sides: Shape) -> None:
    if parts["scales"].dtype not in SCALE_TYPES or not fills_grid(parts["scales"].shape, grid):
        raise layer.misfit(parts, f"float scales {list(grid)}, one for each block of {list(sides)}")


def grouped(codes: Bytes, scales: Array, zero_points: Bytes, sides: tuple[int, int], bits: int) -> QuantizedTensor:
    """Gives each row its own copy of what a block of several rows shares."""
    grid, rows = grid_of(codes.shape, sides), np.arange(len(codes)) // sides[0]
    return QuantizedTensor(codes, scales.reshape(grid)[rows], zero_points.reshape(grid)[rows], sides[1], bits)


def unsigned(layer: QuantizedLayer, integers: Array, bits: int) -> Bytes:
    """Adding half the range to signed codes and to their zero points changes no value."""
    shifted = integers.view(np.uint8) + np.uint8(1 << bits - 1) if integers.dtype == np.int8 else integers
    if bits < 8 and shifted.max() >> bits:
        raise layer.unsupported(f"its codes or zero points do not fit the {bits} bits of its configuration")
    return shifted
