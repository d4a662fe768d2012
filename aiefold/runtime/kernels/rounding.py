"""How a core narrows float32."""

import numpy as np
from ml_dtypes import bfloat16

from aiefold.lower.layouts.presets import BFP16_BLOCK
from aiefold.weights.elements import Array


def floor_to_bfloat16(values: Array) -> Array:
    """Rounds toward minus infinity, as the vector unit does until a kernel sets another mode."""
    bits = values.astype(np.float32, copy=False).view(np.uint32)
    # Dropping bits moves toward zero, so a negative value first grows by just under one step.
    upper = ((bits + (bits >> 31) * np.uint32(0xFFFF)) >> 16).astype(np.uint16)
    rounded: Array = upper.view(bfloat16)
    return rounded


def round_to_bfp16(rows: Array, *, floor: bool = False) -> Array:
    """Each 8 values of a row share the exponent of the largest, and keep a signed 8-bit mantissa."""
    blocks = rows.reshape(-1, BFP16_BLOCK)
    shifts = 7 - np.frexp(np.abs(blocks).max(axis=1, keepdims=True))[1]
    to_integer = np.floor if floor else np.rint
    # A mantissa that rounds up to 128 raises the exponent of its block.
    shifts -= to_integer(np.ldexp(blocks, shifts)).max(axis=1, keepdims=True) > 127
    rounded: Array = np.ldexp(to_integer(np.ldexp(blocks, shifts)), -shifts)
    return rounded.reshape(rows.shape)
