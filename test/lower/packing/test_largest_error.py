"""The error that is measured band by band, against that of the whole unpacked matrix."""

import numpy as np
import pytest

from aiefold import unpack_layout
from aiefold.lower.layouts import blocks
from aiefold.lower.layouts.naming import parse_layout

LAYOUTS = [
    "bfp16ebs8:n=16,k=64,columns=3,rounding=floor",
    "bfp16ebs8:n=16,k=64,order=in-place",
    "bfp16ebs8:n=32,k=16,order=paired",
    "awq:k=128",
    "q4nx:formula=min,order=iron",
]


@pytest.mark.parametrize("stored", ["nk", "kn"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_the_largest_change_is_found_in_any_band(name, stored, monkeypatch):
    monkeypatch.setattr(blocks, "_WIDENING", 40)
    layout = parse_layout(text := f"{name},stored={stored},pad")
    for corner in (np.s_[:9, :9], np.s_[150:159, 90:99], np.s_[-9:, -9:]):
        matrix = np.random.default_rng(0).standard_normal((300, 330), np.float32)
        matrix[corner] *= 100
        packed = layout.pack(matrix)
        held = unpack_layout(packed, text, shape=matrix.shape).astype(np.float64)
        assert layout.largest_error(matrix, packed) == pytest.approx(abs(held - matrix).max(), rel=1e-6)
