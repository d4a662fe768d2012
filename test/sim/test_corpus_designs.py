"""Real designs from the corpus, and those that mlir-aie refuses."""

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest

from aiefold import check, load


@corpus.needed
@pytest.mark.parametrize("path", corpus.files("designs/*/*.mlir"), ids=corpus.name_of)
def test_real_designs_have_no_finding(path):
    # Its mem tiles' BD chains end, so it needs a reset before each launch.
    expected = ["next-launch"] * (path.parent.name == "flash_attention")
    assert [each.code for each in check(path).findings if each.severity != "remark"] == expected


@corpus.needed
@pytest.mark.parametrize("row", corpus.rows("refused-1.3") + corpus.rows("refused-1.4"), ids=lambda row: row["name"])
def test_what_mlir_aie_refuses_is_an_error(row):
    """Or a warning, where a later release that the text suits may take it."""
    report = check(row["text"])
    if any(name in row["name"] for name in ("bad_dma_to_npu_dynamic", "nd-dma-pad-runtime-len")):
        assert report.outcome == "undecided"  # Their sizes are arguments.
    else:
        assert report.outcome == "faulty" or "refused" in [each.code for each in report.findings]


def product(a, b, side):
    return a.reshape(side, side).astype(np.int64) @ b.reshape(side, -1)


def with_corner_raised(a):
    result = np.zeros_like(a)
    result[:8, :16] = a[:8, :16] + 1
    return result


EXPECTED = {
    "gemm_single_core": lambda a, b: product(a, b, 256),
    "gemm_whole_array": lambda a, b: product(a, b, 512),
    "gemv": lambda a, b: product(a, b, 288),
    "vector_add": lambda a, b: a + b,
    "matrix_scalar_add": with_corner_raised,
}


@corpus.needed
@pytest.mark.parametrize(
    "path", [path for name in EXPECTED for path in corpus.files(f"designs/{name}/*.mlir")], ids=corpus.name_of
)
def test_real_designs_compute_what_numpy_does(path):
    simulator, random = load(path), np.random.default_rng(0)
    inputs = [random.integers(-99, 99, b.type.shape).astype(b.type.dtype) for b in simulator.buffers if b.is_read]
    output = simulator(*inputs)
    np.testing.assert_array_equal(output.ravel(), EXPECTED[path.parent.name](*inputs).astype(output.dtype).ravel())
