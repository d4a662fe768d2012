import json

import corpus
import numpy as np
import pytest
from commands import aiefold

EXAMPLES = corpus.ROOT / "examples"


@pytest.mark.parametrize("name", ["passthrough", "gemm"])
def test_the_sound_examples(name):
    result = aiefold("check", EXAMPLES / f"{name}.mlir")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"sound\n", "")


def test_a_remark_leaves_a_design_sound():
    result = aiefold("check", "--strict", EXAMPLES / "frames.mlir")
    assert (result.returncode, result.stdout) == (0, b"sound, 1 remark\n")


def test_the_manual_shows_the_hang_as_it_is_told():
    result = aiefold("check", EXAMPLES / "hang.mlir")
    assert result.returncode == 1
    told = result.stderr.replace(f"{corpus.ROOT}/", "")
    assert "15.625 objects" in told  # 4000 words of 256
    assert told in (corpus.ROOT / "docs" / "check.md").read_text()


def test_json():
    report = json.loads(aiefold("check", "--json", EXAMPLES / "hang.mlir").stdout)
    [finding] = report["findings"]
    lines = (EXAMPLES / "hang.mlir").read_text().splitlines()
    assert (report["outcome"], finding["code"]) == ("faulty", "partial-object")
    *_, wait, fix = finding["notes"]
    assert "4000" in lines[finding["line"] - 1] and "dma_wait" in lines[wait["line"] - 1]
    assert (fix["line"], "4096" in fix["message"]) == (finding["line"], True)


def test_an_unbound_size_is_undecided_until_it_is_bound():
    text = (
        (EXAMPLES / "hang.mlir").read_text().replace("4000]", "%n]").replace("xi32>) {", "xi32>, %n: i64) {").encode()
    )
    result = aiefold("check", "-", stdin=text)
    assert (result.returncode, "--bind n=VALUE" in result.stderr) == (3, True)
    assert [aiefold("check", "-", "--bind", f"n={n}", stdin=text).returncode for n in (4096, 2048)] == [0, 1]


def test_run_binds_files_by_name_and_writes_the_product(tmp_path):
    a, b = np.random.default_rng(0).integers(-99, 99, (2, 128, 128), dtype=np.int16)
    np.save(tmp_path / "a.npy", np.asfortranarray(a))
    np.save(tmp_path / "b.npy", b.astype(">i2"))
    files = ("--input", tmp_path / "b.npy", "--input", tmp_path / "a.npy", "--output", tmp_path / "product.npy")
    result = aiefold("run", EXAMPLES / "gemm.mlir", *files)
    assert (result.returncode, result.stderr) == (0, "")
    assert b"kernel matmul_i16_i32: stock" in result.stdout
    np.testing.assert_array_equal(np.load(tmp_path / "product.npy"), a.astype(int) @ b)


def test_run_takes_the_users_kernels(tmp_path):
    np.savez(tmp_path / "in.npz", a=np.ones((128, 128)), b=np.ones((128, 128)))
    (tmp_path / "mine.py").write_text("def matmul_i16_i32(a, b, c):\n    c += 5\n")
    files = ("--input", tmp_path / "in.npz", "--output", f"c={tmp_path}/c.npy", "--kernels", tmp_path / "mine.py")
    assert aiefold("run", EXAMPLES / "gemm.mlir", "--cast", *files).returncode == 0
    assert (np.load(tmp_path / "c.npy") == 20).all()


def test_run_lists_every_binding_error(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((128, 128), np.float32))
    result = aiefold("run", EXAMPLES / "gemm.mlir", "--input", tmp_path / "a.npy", "--output", "nope=x.npy")
    assert result.returncode == 1
    assert all(part in result.stderr for part in ("float32", "int16", "--cast", "%b", "nope"))


def test_a_run_that_hangs_writes_nothing(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(4096, np.int32))
    result = aiefold("run", EXAMPLES / "hang.mlir", "--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy")
    assert (result.returncode, "[partial-object]" in result.stderr) == (1, True)
    assert not (tmp_path / "y.npy").exists()
