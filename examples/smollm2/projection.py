"""The output projection, from a checkpoint's tensor to shards of logits. This is the part that aiefold does."""

from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

import aiefold
from aiefold.weights.elements import Array

from .design import WINDOW_ROWS, projection_design

SYNTAX = "1.4"


class Projection:
    """Packs `embedding` into `folder`, and runs on the simulator, or on the NPU given what aiecc built from there.

    With `compare`, the logits of every call must match numpy's.
    """

    def __init__(
        self,
        embedding: Array,
        columns: int,
        folder: Path,
        *,
        compiled: tuple[Path, Path] | None = None,
        compare: bool = False,
    ) -> None:
        vocabulary_size, hidden_size = embedding.shape
        design = aiefold.optimize(projection_design(hidden_size, vocabulary_size, columns), syntax=SYNTAX)
        aiefold.pack(design, aiefold.Weight("weights", embedding, transpose=True), folder, syntax=SYNTAX)
        if compiled is None:
            self._run = aiefold.load(folder)
        else:
            xclbin, insts = compiled
            self._run = aiefold.load(xclbin, insts=insts, design=folder)
        self._columns = columns
        self._reference = Reference(embedding) if compare else None
        self.calls = 0
        #: From numpy's logits, over all calls that were compared.
        self.largest_difference = 0.0

    def __call__(self, states: Array) -> list[Array]:
        """For up to WINDOW_ROWS hidden states, the logits that each column made, as [rows, its tokens]."""
        rows, hidden_size = states.shape
        window = np.zeros((WINDOW_ROWS, hidden_size), bfloat16)
        window[:rows] = states
        tiles = np.asarray(self._run(window))
        logits = tiles[:, :rows].swapaxes(0, 1).reshape(rows, -1)
        self.calls += 1
        if self._reference:
            self.largest_difference = max(self.largest_difference, self._reference.compare(window[:rows], logits))
        return np.split(logits, self._columns, axis=1)


class Reference:
    """The same product in float64."""

    def __init__(self, embedding: Array) -> None:
        self._weights = embedding.astype(np.float64).T
        self._magnitudes = np.abs(self._weights)

    def compare(self, states: Array, logits: Array) -> float:
        """The largest difference. One that float32's rounding cannot explain is an error."""
        states = states.astype(np.float64)
        differences = np.abs(logits - states @ self._weights)
        # A product of two bf16 is exact in float32. So only the k additions err, each by less than a unit in the
        # last place, whatever their order and the rounding mode.
        tolerances = len(self._weights) * np.finfo(np.float32).eps * (np.abs(states) @ self._magnitudes)
        if len(wrong := np.argwhere(~(differences <= tolerances))):
            row, token = wrong[0]
            raise aiefold.AiefoldError(
                f"{len(wrong)} logits differ from numpy's; the first, of token {token} in row {row}, "
                f"by {differences[row, token]:.3g} where rounding explains {tolerances[row, token]:.3g}"
            )
        return float(differences.max())
