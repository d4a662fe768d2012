"""One form for group-quantized weights, whichever file they came from."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from aiefold.weights.elements import Array, Bytes


@dataclass(frozen=True, eq=False)
class QuantizedTensor:
    """A weight's codes, scales and zero points: rearranged, with no value changed.

    A value is `(code - zero_point) * scale + minimum`. Each run of `group_size` codes along the last
    axis shares these three; the last group of a row may be short.
    """

    codes: Bytes
    """[N][K], unsigned, one to a byte."""
    scales: Array
    """[N][groups], in the type that the file uses."""
    zero_points: Bytes
    """[N][groups], filled in where the format implies them."""
    group_size: int
    bits: int
    minimums: Array | None = None
    """[N][groups], in the type that the file uses. Only GGUF's Q4_1 has them, with zero points of 0."""

    def __getitem__(self, rows: slice | Array) -> "QuantizedTensor":
        codes, scales, zero_points = self.codes[rows], self.scales[rows], self.zero_points[rows]
        minimums = None if self.minimums is None else self.minimums[rows]
        return replace(self, codes=codes, scales=scales, zero_points=zero_points, minimums=minimums)

    def dequantize(self) -> NDArray[np.float32]:
        values = self.codes.astype(np.float32)
        whole_groups, rest = divmod(values.shape[-1], self.group_size)
        split = whole_groups * self.group_size
        grouped = values[..., :split].reshape(*values.shape[:-1], whole_groups, self.group_size)
        self._scale_in_place(grouped, slice(whole_groups))
        if rest:
            self._scale_in_place(values[..., None, split:], slice(whole_groups, None))
        return values

    def _scale_in_place(self, values: Array, groups: slice) -> None:
        # A scale that is not finite is the file's to have; the statistics count the result.
        with np.errstate(all="ignore"):
            values -= self.zero_points[..., groups, None]
            values *= self.scales[..., groups, None].astype(np.float32)
            if self.minimums is not None:
                values += self.minimums[..., groups, None].astype(np.float32)
