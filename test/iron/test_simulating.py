"""IRON's launches on the simulator, from Python."""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import aiefold

TRANSPOSED = "[1, 1, 8, 8][0, 0, 1, 8]"


@pytest.fixture
def simulation(scaling):
    with aiefold.simulate_iron() as simulation:
        yield simulation


def test_a_launch_writes_what_the_design_writes_and_leaves_the_rest(scaling, simulation):
    a, b = scaling.tensors()
    _, result = scaling.copy(a, b, sent=TRANSPOSED)
    assert b.numpy().tolist() == [*np.arange(64).reshape(8, 8).T.flat, *[-1] * 16]
    assert result.is_success() and result.npu_time > 0


def test_kernels_have_their_flags_and_prefixes_and_keep_their_state(scaling, simulation):
    a, b = scaling.tensors()

    def launched(factor):
        scaling.scale(a, b, factor=factor)
        return b.numpy()[:3].tolist()

    assert [launched(3), launched(5), launched(3)] == [[0, 3, 6], [0, 5, 10], [1000, 3, 6]]
    assert (simulation.designs, simulation.launches) == (2, 3)
    sys.modules["aie.utils"].cleanup_npu_runtime()
    assert launched(3) == [0, 3, 6]


def test_the_compilers_error_comes_with_the_build(scaling, simulation):
    with pytest.raises(aiefold.AiefoldError, match="no_such_name"):
        scaling.scale.specialize(factor=1, source='extern "C" void scale() { no_such_name(); }').compile()


def test_an_object_that_the_script_compiles_itself(scaling, simulation, tmp_path):
    Path("scale.cc").write_text(scaling.SOURCE)
    build = sys.modules["aie.utils.compile"]
    build.compile_cxx_core_function("scale.cc", "aie2p", "scale.o", compile_args=["-DFACTOR=7"])
    design = scaling.text(scaling.CALLS, scaling.DECLARATIONS).replace("0badcafe_", "")
    build.compile_mlir_module(design, "insts.bin", xclbin_path="final.xclbin", work_dir=tmp_path)
    a, b = scaling.tensors()
    sys.modules["aie.utils"].NPUKernel("final.xclbin", "insts.bin")(a, b)
    assert b.numpy()[:3].tolist() == [0, 7, 14]
    assert not Path("scale.o").exists()


def test_a_stock_model_is_named_and_never_hides_a_missing_symbol(scaling, simulation):
    @scaling.iron.jit
    def zero(a: scaling.iron.In, b: scaling.iron.Out, *, source: scaling.iron.CompileTime[str]):
        if source:
            scaling.iron.ExternalFunction("zero_i32", "zero.o", source_string=source)
        declaration = f'func.func private @zero_i32({scaling.LINE}) attributes {{link_with = "zero.o"}}'
        return scaling.ir.Module.parse(scaling.text(f"func.call @zero_i32(%to) : ({scaling.LINE}) -> ()", declaration))

    a, b = scaling.tensors()
    with pytest.warns(aiefold.AiefoldWarning, match="no source of @zero_i32"):
        zero(a, b, source="")
    assert not b.numpy()[:64].any()
    with pytest.raises(aiefold.AiefoldError, match="does not define zero_i32"):
        zero(a, b, source='extern "C" void zero_i23(int *) {}')


def test_kernels_for_another_device_than_the_designs(scaling):
    with aiefold.simulate_iron(device="npu1"), pytest.raises(aiefold.AiefoldError, match="give --device npu2"):
        scaling.scale(*scaling.tensors(), factor=3)


def test_a_hang_stops_the_build_and_its_design_is_kept(scaling):
    with aiefold.simulate_iron(), pytest.raises(aiefold.AiefoldError, match=r"\[partial-object\]") as error:
        scaling.copy(*scaling.tensors(), sent="[1, 1, 1, 60][0, 0, 0, 1]")
    at = error.value.position
    assert "[1, 1, 1, 60]" in Path(at.file).read_text().splitlines()[at.line - 1]


def test_a_warning_stops_only_a_strict_build(scaling):
    with aiefold.simulate_iron(), pytest.warns(aiefold.AiefoldWarning, match=r"\[unawaited\]"):
        scaling.copy.specialize(waits=False).compile()
    with aiefold.simulate_iron(strict=True), pytest.raises(aiefold.AiefoldError, match=r"\[unawaited\]"):
        scaling.copy.specialize(waits=False).compile()


def test_nothing_stays_behind(scaling, real_cache, tmp_path):
    with aiefold.simulate_iron():
        scaling.copy(*scaling.tensors())
    assert not real_cache.exists() and not list((tmp_path / "tmp").iterdir())
    assert os.environ["NPU_CACHE_HOME"] == str(real_cache)
    assert sys.modules["aie.utils"].DEFAULT_TENSOR_CLASS.__name__ != "SimulatedTensor"
    xclbin, _ = scaling.copy.compile()
    assert xclbin.parent.parent == real_cache and xclbin.read_text().startswith("module")


def test_named_files_serve_a_later_process_and_are_never_taken_for_real_ones(scaling):
    with aiefold.simulate_iron():
        scaling.scale.specialize(factor=3).compile("final.xclbin", "insts.bin")
        scaling.copy.compile("other.xclbin", "other.bin")
    assert Path("final.xclbin").stat().st_mtime < Path(scaling.__file__).stat().st_mtime
    scaling.copy.compile("real.xclbin", "real.bin")
    real, kernel = Path("real.xclbin").read_bytes(), sys.modules["aie.utils"].NPUKernel
    with aiefold.simulate_iron(html="page.html") as later:
        a, b = scaling.tensors()
        kernel("final.xclbin", "insts.bin")(a, b)
        assert b.numpy()[:3].tolist() == [0, 3, 6] and later.designs == 1 and Path("page.html").exists()
        with pytest.raises(aiefold.UndecidedError, match="another build"):
            kernel("final.xclbin", "other.bin")(a, b)
        with pytest.raises(aiefold.AiefoldError, match="cannot run machine code"):
            kernel("real.xclbin", "real.bin")(a, b)
        with pytest.raises(aiefold.AiefoldError, match="cannot read"):
            kernel("missing.xclbin", "real.bin")(a, b)
        with pytest.raises(aiefold.AiefoldError, match="would overwrite"):
            scaling.copy.compile("real.xclbin", "real.bin")
    assert Path("real.xclbin").read_bytes() == real and Path("real.prj/aie.mlir").exists()


def test_tensors_that_do_not_fit_or_are_shared(scaling, simulation):
    launch = sys.modules["aie.utils"].NPUKernel(*scaling.copy.specialize(sent="[1, 4, 1, 16][0, 16, 0, 1]").compile())
    a, b = scaling.tensors()
    short = scaling.iron.tensor(np.arange(63, dtype=np.int32), dtype=np.int32)
    for tensors, message in (((a,), "no tensor"), ((short, b), "has 252"), ((a.numpy(), b), "not ndarray")):
        with pytest.raises(aiefold.AiefoldError, match=message):
            launch(*tensors)
    with pytest.warns(aiefold.AiefoldWarning, match="share memory"):
        sys.modules["aie.utils"].NPUKernel(*scaling.scale.specialize(factor=3).compile())(a, a)
    assert (a.numpy() == 3 * np.arange(64)).all()


def test_a_release_without_a_seam_is_refused_and_left_as_it_was(scaling, monkeypatch):
    build = sys.modules["aie.utils.compile.utils"]
    before = build.compile_mlir_module
    monkeypatch.delattr(build, "compile_external_kernel")
    with pytest.raises(aiefold.AiefoldError, match=r"has no aie\.utils\.compile\.utils\.compile_external_kernel"):
        aiefold.simulate_iron()
    assert build.compile_mlir_module is before


def test_a_jitted_function_is_a_design(scaling):
    assert aiefold.check(scaling.copy).outcome == "sound"
    assert aiefold.check(scaling.copy.specialize(waits=False)).outcome == "risky"
    assert aiefold.verify(scaling.copy, partial(scaling.copy, None, None, sent=TRANSPOSED)).outcome == "different"
    assert aiefold.verify(aiefold.optimize(scaling.copy), scaling.copy.compilable)
    with pytest.raises(aiefold.UsageError, match="rows is no CompileTime"):
        aiefold.check(partial(scaling.copy, rows=3))
    with aiefold.load(partial(scaling.scale, factor=5)) as runner:
        assert runner(np.arange(64, dtype=np.int32))[:3].tolist() == [0, 5, 10]


@pytest.mark.skipif("AIEFOLD_TEST_ON_REAL_IRON" in os.environ, reason="test_real_iron.py has a real Program")
def test_a_program_is_a_design_and_can_still_be_resolved(scaling):
    program, resolved = scaling.iron.Program(), scaling.iron.Program()
    program.module = resolved.module = scaling.copy.compilable.generate_mlir()
    module = resolved.resolve_program()
    assert aiefold.check(program) and aiefold.verify(program, module) and program.resolve_program() is module
    with pytest.raises(ValueError, match="give aiefold the module"):
        aiefold.check(resolved)
