"""No tiles: the tensor as it is, in another type, or transposed."""

from dataclasses import dataclass

import numpy as np

from aiefold.lower.layouts.layout import Layout, exact_bytes
from aiefold.lower.layouts.tiling import Sides, transposed
from aiefold.weights.elements import Array


@dataclass(frozen=True, kw_only=True)
class Copy(Layout):
    transpose: bool = False

    @property
    def multiples(self) -> Sides:
        return 1, 1

    @property
    def outer_axis(self) -> int:
        return int(self.transpose)

    def encode(self, matrix: Array) -> Array:
        return transposed(matrix) if self.transpose else matrix

    def decode(self, packed: Array, shape: Sides) -> Array:
        dtype = np.dtype(self.dtype or packed.dtype)
        elements = exact_bytes(packed, shape[0] * shape[1] * dtype.itemsize, shape).view(dtype)
        return self.encode(elements.reshape(shape[::-1] if self.transpose else shape))
