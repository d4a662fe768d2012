"""One form for group-quantized weights, whichever file they came from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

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
    """[N][groups], in the type that the file uses. Only Q4_1 and Q4NX have them, with zero points of 0."""
    by_column: bool = False
    """All the arrays are transposed and the groups run down the columns, as for the [K][N] of an ONNX MatMul."""

    @property
    def T(self) -> "QuantizedTensor":
        return self._with_each(np.transpose, self.codes.T, by_column=not self.by_column)

    def __getitem__(self, rows: slice | Array) -> "QuantizedTensor":
        if not self.by_column:
            return self._with_each(lambda field: field[rows], self.codes[rows])
        # Rows that are taken out of their groups each need a scale.
        groups = np.arange(len(self.codes))[rows] // self.group_size
        return self._with_each(lambda field: field[groups], self.codes[rows], group_size=1)

    def _with_each(self, change: Callable[[Array], Array], codes: Bytes, **others: Any) -> "QuantizedTensor":
        scales, zero_points = change(self.scales), change(self.zero_points)
        minimums = None if self.minimums is None else change(self.minimums)
        return replace(self, codes=codes, scales=scales, zero_points=zero_points, minimums=minimums, **others)

    def dequantize(self) -> NDArray[np.float32]:
        if self.by_column:
            return np.ascontiguousarray(self.T.dequantize().T)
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


def mid_range_share(nibbles: Bytes) -> float:
    """The share that is 4 to 11. It is a half for random bits."""
    return int(np.count_nonzero(nibbles - np.uint8(4) < 8)) / max(nibbles.size, 1)
