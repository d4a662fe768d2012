import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from passes.test_legalize import X, memcpy, with_sequence
from sim.random_designs import random_spec, with_object_fifos

from aiefold import AiefoldError, check, emit, load, optimize, run_pipeline

WAIT = "aiex.npu.dma_wait {symbol = @out}\n"
PREEMPT = "aiex.npu.preempt {level = 0 : ui8}\n"
DESIGNS = corpus.files("designs/*/*.mlir")


def line_by_line(between="", source=lambda line: ("%a", line)):
    rounds = (
        memcpy(source(line)[0], 256 * source(line)[1], 256, 0, "in") + memcpy("%b", 256 * line, 256, 1, "out")
        for line in range(16)
    )
    return with_sequence((WAIT + between).join(rounds))


def counts(text):
    return text.count("dma_memcpy_nd") + text.count("aie.dma_bd"), text.count("dma_wait") + text.count("dma_await")


def test_rounds_become_one():
    output = run_pipeline(line_by_line(), "aiefold-coalesce")
    assert counts(output) == (2, 1)
    np.testing.assert_array_equal(load(output)(X), X)


def test_a_constant_loop_becomes_an_iteration():
    loop = f"""
    %c0 = arith.constant 0 : i64
    %end = arith.constant 4096 : i64
    %step = arith.constant 512 : i64
    {memcpy("%b", 0, 2048, 1, "out")}
    scf.for %at = %c0 to %end step %step : i64 {{
      {memcpy("%a", "%at", 256, 0, "in").replace("metadata", "issue_token = true, metadata")}
      aiex.npu.dma_wait {{symbol = @in}}
    }}"""
    output = run_pipeline(with_sequence(loop), "aiefold-coalesce")
    assert (counts(output), output.count("scf.for")) == ((2, 2), 1)
    np.testing.assert_array_equal(load(output)(X)[:2048], X.reshape(16, 256)[::2].ravel())


def test_nothing_moves_across_a_register_write():
    source = line_by_line(PREEMPT)
    assert run_pipeline(source, "aiefold-coalesce") == run_pipeline(source, "")


def test_nothing_moves_across_a_wait_for_what_is_read_next():
    source = line_by_line(source=lambda line: ("%b", line - 8) if line >= 8 else ("%a", line))
    output = run_pipeline(source, "aiefold-coalesce")
    assert counts(output) == (4, 2)
    np.testing.assert_array_equal(load(output)(X), np.tile(X[:2048], 2))


def outputs(text):
    simulator, random = load(text), np.random.default_rng(0)
    inputs = {b.index: random.integers(-9, 9, b.type.shape).astype(b.type.dtype) for b in simulator.buffers}
    return [array.tobytes() for array in simulator.run(inputs).values()]


@pytest.mark.filterwarnings("ignore::aiefold.AiefoldWarning")
def test_random_designs_keep_their_results_and_get_no_new_finding():
    changed = mended = 0
    for seed in range(200):
        source = with_object_fifos(random_spec(seed))
        before = check(source)
        try:
            output = optimize(source)
        except AiefoldError as error:
            assert not before and "internal error" not in str(error), seed
            continue
        after = check(output)
        assert optimize(output) == output, seed
        mended += bool(after) and not before
        if before:
            codes = [{each.code for each in report.findings} for report in (before, after)]
            assert after and codes[1] <= codes[0], seed
            changed += counts(output) != counts(source)
        if not before.findings:
            assert outputs(output) == outputs(source), seed
    assert changed >= 30 and mended


@corpus.needed
@pytest.mark.parametrize("path", DESIGNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_real_designs(path):
    output = optimize(path)
    assert check(output).outcome == check(path).outcome
    assert optimize(output) == output
    if path.name.startswith("physical"):
        least_gain = {"gemm_whole_array_long": 10, "gemm_allo_2048": 2}.get(path.parent.name, 1)
        assert len(emit(output)) * least_gain <= 4 * len(path.with_name("insts.hex").read_text().split())
    if path.parent.name in ("gemm_single_core", "gemm_whole_array", "gemm_whole_array_long"):
        assert outputs(output) == outputs(path)


def test_a_race_elsewhere_does_not_let_a_read_pass_the_wait_for_its_data():
    def copy(source, start, end, length=256):
        return memcpy(source, start, length, 0, "in") + memcpy("%b", end, length, 1, "out")

    racy, written = copy("%b", 3000, 3256, 512) + WAIT, copy("%a", 0, 0)
    source = with_sequence(
        racy + PREEMPT + written + PREEMPT + WAIT + copy("%b", 0, 1024) + WAIT + copy("%b", 256, 1280)
    )
    after_the_write = run_pipeline(source, "aiefold-coalesce").split("preempt")[-1]
    assert after_the_write.index("dma_wait") < after_the_write.index("metadata = @in")
