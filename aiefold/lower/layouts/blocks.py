"""What the block formats share: they round, and they store one strip of outputs after the other."""

from dataclasses import dataclass
from typing import Literal

from aiefold.lower.gathering import flat_bytes
from aiefold.lower.layouts.bands import in_bands
from aiefold.lower.layouts.layout import Layout, largest_change
from aiefold.weights.elements import Array
from aiefold.weights.quantized import QuantizedTensor

#: A band is measured in float32, twice over, and should still fit the cache.
_WIDENING = 4


@dataclass(frozen=True, kw_only=True)
class BlockFormat(Layout):
    stored: Literal["nk", "kn"] = "nk"

    @property
    def outer_axis(self) -> int:
        return self.stored.index("n")

    def largest_error(self, weight: Array | QuantizedTensor, packed: Array) -> float:
        exact = weight.dequantize() if isinstance(weight, QuantizedTensor) else weight
        axis, sides = self.outer_axis, self.padded_shape(exact.shape)
        height, inputs = self.multiples[axis], sides[1 - axis]
        strips = flat_bytes(packed).reshape(self.runs, sides[axis] // height, -1)
        errors = []

        def measure(band: slice) -> None:
            outputs, count = slice(band.start * height, band.stop * height), (band.stop - band.start) * height
            held = self.decode(strips[:, band].ravel(), (inputs, count) if axis else (count, inputs))
            part = exact[:, outputs] if axis else exact[outputs]
            errors.append(largest_change(part, held[: part.shape[0], : part.shape[1]]))

        in_bands(strips.shape[1], _WIDENING * height * inputs, measure)
        return max(errors)
