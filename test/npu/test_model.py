"""The example's projection takes the device's way."""

import numpy as np
from ml_dtypes import bfloat16
from npu.compiling import compiled
from smollm2.projection import Projection
from weights.samples import normal


def test_the_projection_runs_from_an_xclbin(npu, tmp_path):
    embedding, states = normal((384, 576), dtype=bfloat16), normal((3, 576), seed=1, dtype=bfloat16)
    Projection(embedding, 8, folder := tmp_path / "packed")
    files = compiled(folder / "design.mlir").files(tmp_path)
    shards = Projection(embedding, 8, folder, compiled=(files["source"], files["insts"]))(states)
    np.testing.assert_allclose(np.hstack(shards), states.astype(float) @ embedding.astype(float).T, atol=1e-4)
    assert npu.runs == 1
