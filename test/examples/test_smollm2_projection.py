"""The design and its packing, with made-up weights."""

import aie_opt
import numpy as np
import pytest
from ml_dtypes import bfloat16
from smollm2.design import COLUMNS, WINDOW_ROWS, projection_design
from smollm2.projection import Projection, Reference
from weights.samples import normal

import aiefold

EMBEDDING = normal((384, 576), dtype=bfloat16)
STATES = normal((WINDOW_ROWS, 576), seed=1, dtype=bfloat16)


@pytest.mark.parametrize("columns", COLUMNS)
def test_the_design_is_sound_at_full_size(columns):
    design = projection_design(576, 49_152, columns)
    assert aiefold.check(design).findings == []
    assert aiefold.run_pipeline(design, "", syntax="1.4") == aiefold.run_pipeline(design, "")


@pytest.mark.parametrize("columns", COLUMNS)
def test_every_tile_is_declared_before_the_first_core(columns):
    """mlir-aie puts a fifo's buffers after the last tile, where an earlier core cannot use them."""
    design = projection_design(576, 49_152, columns)
    assert design[: design.index("aie.core(")].count("aie.tile(") == design.count("aie.tile(") == 3 * columns


@pytest.mark.aie_opt
@pytest.mark.parametrize("columns", COLUMNS)
def test_mlir_aie_compiles_the_design_plain_and_packed(columns, tmp_path):
    Projection(EMBEDDING, columns, tmp_path)
    for design in (projection_design(576, 49_152, columns), (tmp_path / "design.mlir").read_text()):
        compiled = aie_opt.lower(aiefold.run_pipeline(design, "", syntax=aie_opt.release()))
        assert compiled.returncode == 0, compiled.stderr
        assert "aiex.npu.dma_" not in compiled.stdout and "aie.objectfifo @" not in compiled.stdout


@pytest.mark.parametrize("columns", COLUMNS)
def test_each_column_gives_its_share_of_the_logits(columns, tmp_path):
    shards = Projection(EMBEDDING, columns, tmp_path)(STATES[:3])
    for shard, share in zip(shards, np.split(EMBEDDING, columns), strict=True):
        np.testing.assert_allclose(shard, STATES[:3].astype(float) @ share.astype(float).T, atol=1e-4)

    plain = projection_design(576, len(EMBEDDING), columns)
    assert aiefold.verify(plain, tmp_path / "design.mlir")
    assert (np.hstack(aiefold.load(plain)(STATES, EMBEDDING.T))[:3] == np.hstack(shards)).all()


@pytest.mark.parametrize("change", [0.1, np.nan])
def test_the_comparison_finds_one_wrong_logit(change):
    logits = STATES.astype(np.float32) @ EMBEDDING.astype(np.float32).T
    assert 0 < Reference(EMBEDDING).compare(STATES, logits) < 1e-4
    logits[2, 77] += change
    with pytest.raises(aiefold.AiefoldError, match="the first, of token 77 in row 2"):
        Reference(EMBEDDING).compare(STATES, logits)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((576, 49_152, 3), "columns must be one of"),
        ((576, 50_257, 8), "the vocabulary of 128"),
        ((580, 49_152, 8), "a multiple of 8"),
        ((960, 49_152, 8), "bytes of a core's 65536"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(sizes, message):
    with pytest.raises(aiefold.AiefoldError, match=message):
        projection_design(*sizes)
