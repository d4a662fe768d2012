"""The files around a command: inputs are never overwritten, and what goes wrong with one is said in one line."""

import _ctypes
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import corpus
import numpy as np
import pytest
from commands import BIN

import aiefold

MATRIX = np.arange(128 * 128, dtype=np.int16).reshape(128, 128) % 7


@pytest.fixture
def folder(tmp_path):
    for name in ("rows.mlir", "passthrough.mlir"):
        shutil.copy(corpus.ROOT / "examples" / name, tmp_path)
    shutil.copy(corpus.ROOT / "examples" / "gemm.mlir", tmp_path / "design.mlir")
    np.save(tmp_path / "matrix.npy", MATRIX)
    np.save(tmp_path / "source.npy", np.arange(4096, dtype=np.int32))
    np.save(tmp_path / "rows.npy", np.int64(8))
    (tmp_path / "symbolic.bin").symlink_to("rows.mlir")
    (tmp_path / "hard.bin").hardlink_to(tmp_path / "rows.mlir")
    (tmp_path / "plugin.py").write_text("def register(registry): pass")
    aiefold.pack(tmp_path / "design.mlir", [aiefold.Weight("b", MATRIX)], tmp_path / "packed")
    return tmp_path


def shell(line, folder, *, largest_file_bytes=resource.RLIM_INFINITY, **environment):
    # Under the limit on files, coverage.py could not save its data, and would say so.
    unmeasured = "" if largest_file_bytes == resource.RLIM_INFINITY else "unset COVERAGE_PROCESS_CONFIG; "
    return subprocess.run(
        unmeasured + line,
        shell=True,
        cwd=folder,
        env=os.environ
        | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
        | environment,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file_bytes,) * 2),
        capture_output=True,
        text=True,
    )


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "line",
    [
        "aiefold emit rows.mlir --bind rows=8 -o symbolic.bin",
        "aiefold emit rows.mlir --bind rows=8 -o hard.bin",
        "aiefold emit - --bind rows=8 -o rows.mlir < rows.mlir",
        "aiefold emit rows.mlir --bind rows.npy -o rows.npy",
        "aiefold explain packed --html packed/weights.safetensors",
        "aiefold pack - --weight a=matrix.npy -o . < design.mlir",
        "aiefold pack --layout aie2p-b:k=64,n=64,stored=kn matrix.npy -o matrix.npy",
        "aiefold run passthrough.mlir --input source.npy --output copy=source.npy",
        "aiefold tensor matrix.npy --out matrix.npy",
        "aiefold-opt rows.mlir --load-pass-plugin=plugin.py -o plugin.py",
    ],
)
def test_an_input_is_no_output(line, folder):
    before = contents(folder)
    done = shell(line, folder)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert "error: the output would overwrite the input" in done.stderr
    assert contents(folder) == before


def test_a_file_that_an_earlier_call_read_may_be_written(folder):
    aiefold.check(folder / "packed")
    aiefold.pack(folder / "design.mlir", [aiefold.Weight("b", MATRIX.T)], folder / "packed")
    np.testing.assert_array_equal(aiefold.load(folder / "packed")(MATRIX), MATRIX.astype(np.int32) @ MATRIX.T)


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("aiefold-opt rows.mlir -o rows.mlir", "rows.mlir"),
        ("aiefold emit rows.mlir --bind rows=8 -o new.bin", "new.bin"),
        ("aiefold explain passthrough.mlir --html new.html", "new.html"),
        ("aiefold pack design.mlir --weight a=matrix.npy -o packed", "packed"),
        ("aiefold pack design.mlir --weight a=matrix.npy -o new", "new"),
        ("aiefold run passthrough.mlir --input source.npy --output matrix.npy", "matrix.npy"),
        ("aiefold tensor matrix.npy --out new.npy", "new.npy"),
    ],
)
def test_a_disk_that_fills_up_leaves_the_files_as_they_were(line, output, folder):
    before = contents(folder)
    done = shell(line, folder, largest_file_bytes=130)
    [said] = done.stderr.splitlines()
    assert said.startswith(f"{output}: error: cannot write the file")
    assert said.endswith("File too large")
    assert (done.returncode, contents(folder)) == (1, before)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("aiefold-opt rows.mlir > /dev/full", "No space left on device"),
        ("aiefold-opt --help > /dev/full", "No space left on device"),
        ("aiefold emit rows.mlir --bind rows=8 > /dev/full", "No space left on device"),
        ("aiefold check passthrough.mlir --json > /dev/full", "No space left on device"),
        ("PYTHONUNBUFFERED=1 aiefold-opt rows.mlir > cut.mlir", "File too large"),
        ("aiefold-opt rows.mlir >&-", "Bad file descriptor"),
    ],
)
def test_standard_output_that_cannot_be_written(line, cause, folder):
    done = shell(line, folder, largest_file_bytes=130)
    assert (done.returncode, done.stderr) == (1, f"<stdout>: error: cannot write: {cause}\n")


@pytest.mark.parametrize(
    "line",
    [
        "aiefold-opt --canonicalize rows.mlir",
        "aiefold check passthrough.mlir",
        f"""{sys.executable} -c 'import aiefold; print(aiefold.run_pipeline("rows.mlir", "cse"))'""",
    ],
    ids=["aiefold-opt", "aiefold", "the child process"],
)
def test_another_llvm_on_the_library_path_changes_nothing(line, folder):
    # mlir-aie's env_setup.sh puts its own libraries there. Any library that lacks our symbols stands for them.
    from mlir import _mlir_libs

    bindings = Path(_mlir_libs.__file__).parent
    (foreign := folder / "lib").mkdir()
    for library in (*bindings.glob("lib*.so*"), *(bindings.parent.parent / "llvm" / "lib").glob("libLLVM*")):
        (foreign / library.name).symlink_to(_ctypes.__file__)
    path = os.pathsep.join(filter(None, [str(foreign), os.environ.get("LD_LIBRARY_PATH")]))
    assert "ImportError" in shell(f"{sys.executable} -c 'import mlir.ir'", folder, LD_LIBRARY_PATH=path).stderr
    done = shell(line, folder, LD_LIBRARY_PATH=path)
    assert (done.returncode, done.stdout, done.stderr) == (0, shell(line, folder).stdout, "")


@pytest.mark.parametrize("command", ["aiefold-opt", "aiefold check"])
def test_an_mlir_that_does_not_load_gives_one_line(command, folder):
    (folder / "other" / "mlir").mkdir(parents=True)
    (folder / "other" / "mlir" / "__init__.py").write_text("raise ImportError('undefined symbol')")
    done = shell(f"{command} rows.mlir", folder, PYTHONPATH="other")
    [said] = done.stderr.splitlines()
    assert done.returncode == 1
    assert "error: cannot load MLIR: undefined symbol; try without" in said


def test_extensions_in_capitals(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name in ("rows.mlir", "rows.npy", "plugin.py"):
        shutil.copy(name, name.replace(Path(name).suffix, Path(name).suffix.upper()))
    assert shell("aiefold emit rows.mlir --bind rows.NPY -o insts.HEX", folder).returncode == 0
    words = [int(line, 16) for line in Path("insts.HEX").read_text().split()]
    assert np.array(words, "<u4").tobytes() == aiefold.emit("rows.MLIR", bind={"rows": 8})
    assert aiefold.run_pipeline("rows.mlir", "--load-pass-plugin=plugin.PY") == aiefold.run_pipeline("rows.mlir", "")


@pytest.mark.parametrize("function", [aiefold.check, aiefold.load, aiefold.emit, aiefold.disassemble])
def test_utf_16_is_not_taken_for_a_binary_stream(function):
    with pytest.raises(aiefold.AiefoldError, match="save the file as UTF-8"):
        function("module {}".encode("utf-16"))


def test_an_empty_kernels_file_does_not_pass_for_the_stock_models(folder):
    (folder / "kernels.py").touch()
    done = shell("aiefold run design.mlir --kernels kernels.py --input a=matrix.npy --input b=matrix.npy", folder)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("kernels.py: error: this file defines no kernel")
