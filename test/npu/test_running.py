"""The XRT back end, against the stand-in."""

import gc
import os
import subprocess
import sys
import weakref
from types import ModuleType

import corpus
import numpy as np
import pytest
from commands import BIN
from npu.compiling import compiled

from aiefold import AiefoldError, UsageError, Weight, check, emit, load, optimize, pack, verify
from aiefold.lower.stream.container import as_hex

GEMM, COPY, HANG = (corpus.ROOT / "examples" / f"{name}.mlir" for name in ("gemm", "passthrough", "hang"))
A, B, OTHER = np.random.default_rng(0).integers(-99, 99, (3, 128, 128), dtype=np.int16)
LINE = np.arange(4096, dtype=np.int32)


def product(a, b):
    return a.astype(np.int32) @ b


def loaded(design, folder, **options):
    return load(
        **compiled(design / "design.mlir" if design.is_dir() else design).files(folder), design=design, **options
    )


@pytest.fixture(params=["xclbin", "hex", "instruction ELF", "full ELF"])
def gemm_files(request, tmp_path):
    built = compiled(GEMM)
    files = built.files(tmp_path)
    if request.param == "hex":
        files["insts"].write_text(as_hex(built.stream()), newline="\r\n")
    elif request.param == "instruction ELF":
        built.elf(files["insts"], full=False)
    elif request.param == "full ELF":
        return {"source": built.elf(tmp_path / "aie.elf", full=True)}
    return files


def test_each_flow_gives_numpys_result(npu, gemm_files):
    gemm = load(**gemm_files, design=GEMM)
    first, second = gemm(A, b=B), gemm(OTHER, A)
    np.testing.assert_array_equal(first, product(A, B), strict=True)
    np.testing.assert_array_equal(second, product(OTHER, A))
    assert (npu.runs, len(npu.contexts), gemm.device) == (2, 1, "NPU Strix")


def test_without_a_design_the_types_are_given_or_bytes(npu, gemm_files):
    assert load(**gemm_files)(A, B).tobytes() == product(A, B).tobytes()
    np.testing.assert_array_equal(load(**gemm_files, types={2: "128x128xi32"})(A, B), product(A, B), strict=True)
    np.testing.assert_array_equal(load(**gemm_files, types={2: "i32"})(A, B), product(A, B).ravel(), strict=True)


def test_a_design_that_loads_its_own_pdi_is_packed_and_run(npu, tmp_path):
    """IRON starts each sequence so in the full-ELF flow."""
    load_pdi = "aiex.npu.load_pdi {device_ref = @main}"
    design = GEMM.read_text().replace("xi32>) {\n      aiex.npu.dma", f"xi32>) {{\n{load_pdi}\naiex.npu.dma")
    assert (check(design).outcome, check(design.replace("@main", "@other")).outcome) == ("sound", "undecided")
    pack(optimize(design), Weight("b", B), folder := tmp_path / "packed")
    before, after = (folder / "design.mlir").read_text().split(load_pdi)
    assert "aiex." not in before
    assert verify(design, folder)
    built = compiled(before + after)
    for gemm in (load(folder), load(built.elf(tmp_path / "aie.elf", full=True), design=folder)):
        np.testing.assert_array_equal(gemm(A), product(A, B))
    with pytest.raises(AiefoldError, match="its id"):
        emit(compiled(design).allocated)


def test_dropping_any_one_sync_shows(npu, gemm_files):
    def is_right():
        npu.syncs.clear()
        with load(**gemm_files, design=GEMM) as gemm:
            try:
                return all((gemm(a, b) == product(a, b)).all() for a, b in ((A, B), (B, OTHER)))
            except AiefoldError:
                return False

    assert is_right()
    count = len(npu.syncs)
    assert count >= 8
    for npu.dropped_sync in range(count):
        assert not is_right(), npu.dropped_sync


def calls_copy_no_weights(npu, runner, inputs, weight):
    """The outputs of two calls, with the host's side of the weight spoilt between them."""
    first = runner(inputs[0])
    [buffer] = [
        each for each in npu.buffers if np.array_equal(np.sort(each.memory.view(weight.dtype)), np.sort(weight, None))
    ]
    buffer.cache[:] = buffer.clean[:] = 0xEE
    second = runner(inputs[1])
    assert (buffer.cache == 0xEE).all()
    return first, second


@pytest.mark.parametrize("how", ["kept", "packed", "packed for the same xclbin"])
@pytest.mark.parametrize(
    "name", ["example", *(pytest.param(n, marks=corpus.needed) for n in ("design-1.4", "physical-1.3"))]
)
def test_weights_stay_resident(npu, tmp_path, name, how):
    design = GEMM if name == "example" else corpus.FOLDER / "designs" / "gemm_whole_array" / f"{name}.mlir"
    side, npu.name = (128, npu.name) if name == "example" else (512, "RyzenAI-npu1")
    a, other, b = np.random.default_rng(1).integers(-99, 99, (3, side, side), dtype=np.int16)
    files = compiled(design).files(tmp_path)
    if how == "kept":
        if name == "physical-1.3":
            files["insts"] = design.with_name("insts.hex")
        runner = load(**files, design=design)
        runner.keep(1, b)
    else:
        pack(design, Weight(1, b), folder := tmp_path / "packed", keep_xclbin=how != "packed")
        rebuilt = compiled(folder / "design.mlir").files(tmp_path, "rebuilt")
        runner = load(**(rebuilt if how == "packed" else files | {"insts": rebuilt["insts"]}), design=folder)
    for output, left in zip(calls_copy_no_weights(npu, runner, (a, other), b), (a, other), strict=True):
        np.testing.assert_array_equal(output.ravel(), product(left, b).astype(output.dtype).ravel())
    with pytest.raises(AiefoldError, match="leave it out"):
        runner.run({0: a, 1: b})


@pytest.mark.parametrize("on_npu", [False, True])
class TestBothBackEnds:
    @pytest.fixture
    def runner_of(self, npu, tmp_path, on_npu):
        return lambda design: loaded(design, tmp_path) if on_npu else load(design)

    def test_arrays_are_filled_in_place(self, runner_of):
        gemm = runner_of(GEMM)
        a, b, c = map(gemm.array, "abc")
        for a[...], b[...] in ((A, B), (B, OTHER)):
            gemm.launch()
            np.testing.assert_array_equal(c, product(a, b))
        assert gemm.seconds > 0
        gemm.close()
        del gemm
        gc.collect()
        np.testing.assert_array_equal(c, product(B, OTHER))

    def test_a_buffers_own_array_may_be_another_ones_input(self, runner_of):
        gemm, copy = runner_of(GEMM), runner_of(COPY)
        a, b = gemm.array("a"), gemm.array("b")
        a[...], b[...] = A, B
        np.testing.assert_array_equal(gemm(b, a), product(B, A))
        copy(LINE)
        np.testing.assert_array_equal(copy(copy.array("copy")), LINE)

    def test_a_kept_input_can_be_replaced(self, runner_of):
        gemm = runner_of(GEMM)
        for weight in (B, OTHER):
            gemm.keep("b", weight)
            np.testing.assert_array_equal(gemm(A), product(A, weight))
        for wrong in (lambda: gemm.keep("c", A), lambda: gemm.array("b"), lambda: gemm.array("d")):
            with pytest.raises(UsageError):
                wrong()

    def test_unwritten_bytes_are_zero_or_the_inputs(self, runner_of, tmp_path):
        (half := tmp_path / "half.mlir").write_text(COPY.read_text().replace("1, 4096]", "1, 2048]"))
        copy, given = runner_of(half), -LINE
        np.testing.assert_array_equal(copy(LINE, copy=given), [*LINE[:2048], *-LINE[2048:]])
        np.testing.assert_array_equal(copy(LINE), [*LINE[:2048], *[0] * 2048])
        np.testing.assert_array_equal(given, -LINE)

    def test_a_closed_one_refuses(self, runner_of):
        with runner_of(COPY) as copy:
            pass
        with pytest.raises(UsageError, match="closed"):
            copy(LINE)


@pytest.mark.parametrize("full", [False, True])
def test_seven_buffers(npu, tmp_path, full):
    spare = "".join(f"%spare{index}: memref<4xi32>, " for index in range(5))
    built = compiled(COPY.read_text().replace("%copy: ", f"{spare}%copy: "))
    if full:
        copy = load(built.elf(tmp_path / "aie.elf", full=True, buffers=7))
    else:
        copy = load(built.xclbin(tmp_path / "final.xclbin", buffers=7), insts=built.stream())
    assert copy(LINE).tobytes() == LINE.tobytes()


def test_a_scalar_keeps_its_place_among_the_buffers(npu, tmp_path, request):
    # The buffers must go with the runner, and not wait for a collection of cycles.
    gc.disable()
    request.addfinalizer(gc.enable)
    # Up to mlir-aie 1.4 a scalar takes the number of a buffer.
    older = command(tmp_path, COPY, "--syntax=1.4", program=(BIN / "aiefold-opt",)).stdout
    (design := tmp_path / "scalar.mlir").write_text(older.replace("%copy: ", "%unused: i32, %copy: "))
    np.testing.assert_array_equal(loaded(design, tmp_path)(LINE), LINE)
    assert (npu.runs, npu.freed.count("buffer")) == (1, 3)


@pytest.mark.parametrize(
    "state", ["NEW", "QUEUED", "ERROR", "ABORT", "SUBMITTED", "NORESPONSE", "SKERROR", "SKCRASHED", "TIMEOUT"]
)
def test_only_completed_is_success(npu, tmp_path, state):
    copy, twin = loaded(COPY, tmp_path), loaded(COPY, tmp_path)
    npu.next_state = state
    with pytest.raises(AiefoldError, match="timed out(.|\n)*finds no fault" if state == "TIMEOUT" else state):
        copy(LINE)
    for spent in (copy, twin):
        with pytest.raises(AiefoldError, match="load the design again"):
            spent(LINE)
    np.testing.assert_array_equal(loaded(COPY, tmp_path)(LINE), LINE)


def test_a_hang_is_explained_from_the_design(npu, tmp_path):
    files = compiled(HANG).files(tmp_path)
    for options, expected in (({}, "give --design"), ({"design": HANG}, r"hang.mlir:24:7: .*\[partial-object\]")):
        runner = load(**files, **options)
        with pytest.raises(AiefoldError, match=expected):
            runner(np.zeros(runner.buffers[0].size_bytes // 4, np.int32))


def test_what_a_hung_run_uses_stays_until_it_ends(npu, tmp_path):
    npu.next_state = "HUNG"
    with loaded(COPY, tmp_path, timeout=1e-9) as copy, pytest.raises(AiefoldError, match="timed out"):
        copy(LINE)
    loaded(GEMM, tmp_path).close()
    gc.collect()
    [status] = npu.pending
    assert all(each() is not None for each in status.uses)
    status.state = "TIMEOUT"
    loaded(GEMM, tmp_path).close()
    gc.collect()
    assert (len(npu.contexts), len(npu.buffers)) == (0, 0)


@pytest.mark.parametrize(("state", "status"), [("HUNG", 1), ("INTERRUPTED", 130)])
def test_a_run_in_progress_outlives_python(tmp_path, state, status):
    compiled(COPY).files(tmp_path)
    np.save(tmp_path / "line.npy", LINE)
    script = f"import pyxrt, sys, aiefold.cli.main as cli; pyxrt.npu.next_state = {state!r}; sys.exit(cli.main())"
    words = "run final.xclbin --insts final.bin --input line.npy"
    result = command(tmp_path, *words.split(), program=(sys.executable, "-c", script))
    assert result.returncode == status
    assert "still in progress" not in result.stderr


def test_a_run_that_cannot_start_holds_nothing(npu, tmp_path):
    npu.next_state = "REJECTED"
    with loaded(COPY, tmp_path) as copy, pytest.raises(AiefoldError, match="cannot run the design: DRM"):
        copy(LINE)
    gc.collect()
    assert (len(npu.contexts), len(npu.buffers)) == (0, 0)


def test_a_timeout_names_the_watchdog_and_an_earlier_run(npu, tmp_path):
    def explanation(runner, state):
        npu.next_state = state
        with pytest.raises(AiefoldError) as error:
            runner(LINE)
        for status in npu.pending:
            status.state = "TIMEOUT"
        return [phrase in str(error.value) for phrase in ("tdr_timeout_ms", "an earlier run")]

    assert explanation(loaded(COPY, tmp_path, timeout=1e-9), "HUNG") == [False, False]
    copy = loaded(COPY, tmp_path)
    copy(LINE)
    assert explanation(copy, "TIMEOUT") == [True, True]


def test_contexts_are_shared_and_given_back(npu, tmp_path):
    npu.context_limit = 1
    copies = [loaded(COPY, tmp_path) for _ in range(3)]
    with pytest.raises(AiefoldError, match=r"cannot get a context(.|\n)*busy"):
        loaded(GEMM, tmp_path)
    del copies[1:]
    copies[0](LINE)
    gc.collect()
    npu.freed.clear()
    copies[0](LINE)
    copies[0].close()
    assert npu.freed == ["run", "buffer", "buffer", "instructions", "kernel", "hw_context"]
    np.testing.assert_array_equal(loaded(GEMM, tmp_path)(A, B), product(A, B))


def test_opening_is_tried_again_and_then_explained(npu, tmp_path):
    npu.failing_opens = 2
    np.testing.assert_array_equal(loaded(COPY, tmp_path)(LINE), LINE)
    npu.failing_opens = 3
    with pytest.raises(AiefoldError, match=r"cannot open the NPU: .*busy\nnote: "):
        loaded(COPY, tmp_path)


def test_too_little_locked_memory(npu, tmp_path):
    npu.locked_limit_bytes = 20_000
    with pytest.raises(AiefoldError, match=r"buffer of 16,384 bytes(.|\n)*locked memory"):
        loaded(COPY, tmp_path)(LINE)


def test_an_old_xrt_is_named(npu, tmp_path, monkeypatch):
    monkeypatch.delattr(sys.modules["pyxrt"], "elf")
    with pytest.raises(AiefoldError, match="too old"):
        load(compiled(COPY).elf(tmp_path / "aie.elf", full=True))


def test_another_module_called_pyxrt_is_named(npu, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyxrt", ModuleType("pyxrt"))
    with pytest.raises(AiefoldError, match="too old for the NPU, or is not XRT's"):
        loaded(COPY, tmp_path)


def command(folder, *arguments, program=(BIN / "aiefold",)):
    path = {"PYTHONPATH": str(corpus.ROOT / "test/npu/stand_in")}
    return subprocess.run([*program, *arguments], cwd=folder, env=os.environ | path, capture_output=True, text=True)


def test_the_command(tmp_path):
    pack(GEMM, Weight("b", B), tmp_path / "packed")
    compiled(tmp_path / "packed/design.mlir").files(tmp_path)
    np.save(tmp_path / "a.npy", A)
    words = "run final.xclbin --insts final.bin --design packed --input a.npy --output c.npy --repeat 3"
    result = command(tmp_path, *words.split())
    assert (result.returncode, result.stderr) == (0, "")
    assert "latency of 3 runs on NPU Strix: median" in result.stdout
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), product(A, B))


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("run final.bin", 1, "give an instruction stream to --insts"),
        ("run final.xclbin --insts .", 1, "Is a directory"),
        ("info .", 1, "Is a directory"),
        ("run final.xclbin --insts final.bin --type i32", 2, "names no argument"),
        ("run final.xclbin --insts final.bin --type 1=i32 --type 1=f32", 2, "both i32 and f32"),
    ],
)
def test_wrong_commands(tmp_path, words, status, message):
    compiled(COPY).files(tmp_path)
    result = command(tmp_path, *words.split())
    assert result.returncode == status
    assert message in result.stderr


def test_an_xclbin_never_runs_on_the_simulator(tmp_path, monkeypatch):
    files = compiled(COPY).files(tmp_path)
    monkeypatch.setitem(sys.modules, "pyxrt", None)
    with pytest.raises(AiefoldError, match=r"the NPU cannot be used, because .*pyxrt"):
        load(**files, design=COPY)
    for wrong, message in (
        ({"source": files["source"]}, "needs its instruction stream"),
        (files | {"kernels": {"f": print}}, "--kernels is for the simulator"),
        (files | {"weights": "w.safetensors"}, "need their design"),
        (files | {"timeout": 0}, "above 0"),
        (files | {"timeout": float("nan")}, "above 0"),
        (files | {"types": {1: "4x4"}}, "is no type"),
        (files | {"types": {2: "i32"}}, "those that have no type are: 0, 1"),
        (files | {"source": files["source"].read_bytes()}, "give the path"),
        (files | {"source": COPY}, "--insts is for an xclbin"),
    ):
        with pytest.raises(UsageError, match=message):
            load(**wrong)


def test_reset_takes_a_new_context_and_keeps_the_buffers(npu, tmp_path):
    npu.context_limit = 1
    gemm = loaded(GEMM, tmp_path)
    gemm.keep("b", B)
    [first] = map(weakref.ref, npu.contexts)
    npu.next_state = "ERROR"
    with pytest.raises(AiefoldError, match="ERROR"):
        gemm(A)
    gc.collect()
    gemm.reset()
    assert first() is None
    np.testing.assert_array_equal(gemm(A), product(A, B))
