import subprocess
import sys
import textwrap

import corpus
import pytest
from mlir import ir, passmanager

import aiefold

EXAMPLE = corpus.ROOT / "examples" / "frames.mlir"
GENERIC = """
module {
  "aie.device"() <{device = 8 : i32, sym_name = "main"}> ({
    "aie.shim_dma_allocation"(%0) <{channel_dir = 1 : i32, channel_index = 0 : i64, sym_name = "in"}> : (index) -> ()
    %0 = "aie.tile"() <{col = 0 : i32, row = 0 : i32}> : () -> index
    "aie.runtime_sequence"() <{sym_name = "go"}> ({
    ^bb0(%a: memref<8192xi32>):
      "aiex.npu.dma_memcpy_nd"(%a) <{id = 0 : i64, metadata = @in, operandSegmentSizes = array<i32: 1, 0, 0, 0>,
        static_offsets = array<i64: 0, 0, 0, 0>, static_sizes = array<i64: 1, 1, 4, 2048>,
        static_strides = array<i64: 0, 0, 2048, 1>}> : (memref<8192xi32>) -> ()
    }) : () -> ()
    "aie.end"() : () -> ()
  }) : () -> ()
}
"""
FOLDED = "static_sizes = array<i64: 1, 1, 1, 8192>"


def in_new_process(script):
    preamble = f"import sys, aiefold\nGENERIC, FOLDED, EXAMPLE = {GENERIC!r}, {FOLDED!r}, {str(EXAMPLE)!r}\n"
    done = subprocess.run(
        [sys.executable, "-c", preamble + textwrap.dedent(script)],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_text_and_paths_and_each_spelling_of_a_pipeline():
    expected = aiefold.run_pipeline(EXAMPLE.read_text(), "canonicalize,aiefold-fold")
    assert "dimensions" not in expected
    assert aiefold.run_pipeline(EXAMPLE, "--canonicalize --aiefold-fold") == expected
    assert aiefold.run_pipeline(str(EXAMPLE), "builtin.module(aie.device(canonicalize, aiefold-fold))") == expected


def test_a_module_of_our_own_bindings():
    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(GENERIC)
        assert FOLDED in str(aiefold.run_pipeline(module, "canonicalize"))
        assert FOLDED not in str(module)
        manager = passmanager.PassManager()
        manager.add(aiefold.as_pass("canonicalize"))
        manager.run(module.operation)
        assert FOLDED in str(module)


def test_beside_another_mlir_build():
    script = """
        from iree.compiler import ir, passmanager
        context = ir.Context()
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(GENERIC, context)

        result = aiefold.run_pipeline(module, "canonicalize")
        print(type(result) is ir.Module, result.context is context, FOLDED in str(result), FOLDED not in str(module))
        print("[1, 1, 1, 2073600]" in aiefold.run_pipeline(EXAMPLE, "canonicalize"))

        def run(pipeline):
            manager = passmanager.PassManager(context=context)
            manager.add(aiefold.as_pass(pipeline))
            manager.add("cse")
            manager.run(module.operation)

        before = str(module)
        try:
            run("aiefold-bind{missing=1}")
        except ir.MLIRError as error:
            print("missing" in str(error), str(module) == before)
        run("canonicalize")
        print(str(module) == str(result), "mlir" not in sys.modules)
    """
    assert in_new_process(script) == ["True"] * 9


def test_another_mlir_build_still_imports_after_a_call():
    script = """
        try:
            aiefold.run_pipeline("\\n aie.tile(0)", "")
        except aiefold.AiefoldError as error:
            print(error.position)
        print("mlir" in sys.modules)
        from iree.compiler import ir
        print(ir.Module.parse("module {}", ir.Context()).operation.name)
    """
    assert in_new_process(script) == ["<input>:2:12", "False", "builtin.module"]


def test_threads_and_forks_each_get_their_own_answer():
    script = """
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor

        def echoes(row):
            return f"tile(0, {row})" in aiefold.run_pipeline(f"aie.tile(0, {row})", "")

        print(all(ThreadPoolExecutor(4).map(echoes, range(40))))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(all(pool.map(echoes, range(40))), echoes(7))
    """
    assert in_new_process(script) == ["True"] * 3


def test_wrong_calls():
    with pytest.raises(aiefold.UsageError, match="unknown syntax '2'"):
        aiefold.run_pipeline(EXAMPLE, "", syntax="2")
    with pytest.raises(aiefold.UsageError, match="no-such-pass"):
        aiefold.as_pass("no-such-pass")
    with pytest.raises(TypeError, match="not int"):
        aiefold.run_pipeline(3, "")
