"""Small designs that each have one fault, or none, and real ones from the corpus."""

from pathlib import Path

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest

from aiefold import check, load
from aiefold.model.findings import Fault

CASES = Path(__file__).parent / "cases"
#: The code, a part of the message, and a part of each line that the error and then its last note must point at.
FAULTS = {
    "fifo_never_filled": ("starved", "nothing fills @in", "objectfifo @in", "dma_wait"),
    "fill_awaited_before_drain": ("deadlock", "@out starts only after", "metadata = @out", "objectfifo @out"),
    "iteration_65": ("field-range", "iteration count is 65", "[65,"),
    "iteration_without_repeat": ("starved", "@in was sent 1 object", "sizes = [14", "task_for @in"),
    "last_object_half_filled": ("partial-object", "13.5 objects", "metadata = @in", "metadata = @in"),
    "queue_overflows": ("queue-overflow", "holds 4 tasks", "id = 9 ", "metadata = @out"),
    "queued_bd_rewritten": ("descriptor-rewritten", "BD 2", "3328]", "metadata = @out"),
    "reads_past_host_buffer": ("out-of-bounds", "which has 3584", "metadata = @in"),
    "wait_without_token": ("wait-without-token", "@in", "metadata = @in", "metadata = @in"),
}
#: What mlir-aie refuses and `check` gives no error for. docs/check.md has the reasons.
NOT_ERRORS = {
    "bad_dma_to_npu_dynamic.mlir",
    "nd-dma-pad-runtime-len.mlir",
    "dma_task_iteration_rejected.mlir",
    "[%c128,%c2,%c2,%c8][%c0,",
    "[%c1,%c1,%c1,%c8][%c0,%c0,%c2,%c1]",
    "bd_iteration<size = 0",
    "bd_iteration<size = 4, stride = 0",
}


def name_of(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", sorted(CASES.glob("*.mlir")), ids=lambda path: path.stem)
def test_each_case_gets_its_own_cause_and_line(path):
    findings = check(path).findings
    if path.stem.startswith("sound_"):
        assert findings == []
        return
    [finding], (code, message, *marks) = findings, FAULTS[path.stem]
    assert (finding.code, finding.severity) == (code, "error")
    assert message in finding.message
    lines = path.read_text().splitlines()
    for item, mark in zip([finding, *finding.notes[-1:]], marks, strict=True):
        assert mark in lines[item.position.line - 1]


def test_every_code_is_in_the_manual():
    manual = (corpus.ROOT / "docs" / "check.md").read_text()
    assert [code for code in Fault if f"| `{code}` |" not in manual] == []


@corpus.needed
@pytest.mark.parametrize("path", corpus.files("designs/*/*.mlir"), ids=name_of)
def test_real_designs_have_no_finding(path):
    assert [each for each in check(path).findings if each.severity != "remark"] == []


@corpus.needed
@pytest.mark.parametrize("row", corpus.rows("refused-1.3") + corpus.rows("refused-1.4"), ids=lambda row: row["name"])
def test_what_mlir_aie_refuses_is_an_error(row):
    is_excused = any(mark in row["name"] + row["text"] for mark in NOT_ERRORS)
    assert (check(row["text"]).outcome == "faulty") != is_excused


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
    "path", [path for name in EXPECTED for path in corpus.files(f"designs/{name}/*.mlir")], ids=name_of
)
def test_real_designs_compute_what_numpy_does(path):
    simulator, random = load(path), np.random.default_rng(0)
    inputs = [random.integers(-99, 99, b.type.shape).astype(b.type.dtype) for b in simulator.buffers if b.is_read]
    output = simulator(*inputs)
    np.testing.assert_array_equal(output.ravel(), EXPECTED[path.parent.name](*inputs).astype(output.dtype).ravel())
