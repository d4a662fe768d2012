"""These need an NPU, its pyxrt, and mlir-aie's aiecc."""

import shutil
import subprocess

import corpus
import numpy as np
import pytest

from aiefold import AiefoldError, Weight, doctor, load, optimize, pack, verify

pytestmark = pytest.mark.hardware

LINE = np.arange(4096, dtype=np.int32)
LINES = "[1, 1, 1, 4096][0, 0, 0, 1]"


@pytest.fixture(scope="module")
def example():
    """Gives an example's text, for this machine's NPU."""
    checks = doctor()
    for each in (each for each in checks if each.status == "failed"):
        pytest.skip(f"no NPU: {each.found}")
    if not shutil.which("aiecc"):
        pytest.skip("aiecc is not on PATH")
    generation = checks[-1].found.split()[-1]
    return lambda name: (corpus.ROOT / "examples" / f"{name}.mlir").read_text().replace("npu2", generation)


def built(design, folder):
    (folder / "built.mlir").write_text(design)
    names = ("--xclbin-name=final.xclbin", "--npu-insts-name=insts.bin")
    subprocess.run(["aiecc", "--get-xclbin", "--get-npu-insts", *names, "built.mlir"], cwd=folder, check=True)
    return {"source": folder / "final.xclbin", "insts": folder / "insts.bin"}


def test_calls_and_arrays_in_place(example, tmp_path):
    design = example("passthrough")
    with load(**built(design, tmp_path), design=design) as copy:
        for turn in range(100):
            np.testing.assert_array_equal(copy(LINE + turn), LINE + turn)
        copy.array("source")[...] = -LINE
        copy.launch()
        np.testing.assert_array_equal(copy.array("copy"), -LINE)


def test_an_optimized_and_packed_design(example, tmp_path):
    design = example("passthrough").replace(LINES, "[1, 1, 64, 64][0, 0, 1, 64]", 1)
    pack(optimize(design), Weight("source", LINE), folder := tmp_path / "packed")
    assert verify(design, folder)
    with load(**built((folder / "design.mlir").read_text(), tmp_path), design=folder) as transpose:
        for _ in range(2):
            np.testing.assert_array_equal(transpose(), LINE.reshape(64, 64).T.ravel())


def test_a_hang(example, tmp_path):
    design = example("hang")
    with load(**built(design, tmp_path), design=design) as hang, pytest.raises(AiefoldError, match="partial-object"):
        hang(np.zeros(hang.buffers[0].type.shape, np.int32))
