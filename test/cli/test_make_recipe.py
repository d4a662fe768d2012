"""The manual's Makefile rule, run by make: no failed step may leave a target that counts as up to date."""

import os
import re
import subprocess

import corpus
import pytest
from commands import BIN

[RULE] = re.findall(r"^```make\n(.*?)^```", (corpus.ROOT / "docs" / "optimize.md").read_text(), re.DOTALL | re.M)
SOUND, HANGS = ((corpus.ROOT / "examples" / name).read_text() for name in ("frames.mlir", "hang.mlir"))


def make(folder, *arguments):
    environment = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["make", *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def project(folder, generator):
    (folder / "Makefile").write_text(RULE)
    (folder / "design.py").write_text(generator)


def test_a_sound_design_is_built_once(tmp_path):
    project(tmp_path, f"print({SOUND!r})")
    assert make(tmp_path).returncode == 0
    assert "[1, 1, 1, 2073600]" in (tmp_path / "build" / "aie.mlir").read_text()
    assert make(tmp_path, "--question").returncode == 0


@pytest.mark.parametrize(
    ("generator", "said"),
    [
        ("1 / 0", "ZeroDivisionError"),
        (f"print({SOUND[: len(SOUND) // 2]!r}); 1 / 0", "ZeroDivisionError"),
        (f"print({SOUND!r}); 1 / 0", "ZeroDivisionError"),
        ("pass", "the input is empty"),
        (f"print({HANGS!r})", "faulty"),
    ],
    ids=["crashes at once", "crashes halfway", "crashes after one whole module", "prints nothing", "fails the check"],
)
def test_a_failed_step_leaves_the_target_out_of_date(tmp_path, generator, said):
    project(tmp_path, generator)
    (target := tmp_path / "build" / "aie.mlir").parent.mkdir()
    target.write_text("of an earlier build")
    os.utime(target, (0, 0))
    done = make(tmp_path)
    assert done.returncode == 2
    assert said in done.stdout + done.stderr
    assert target.read_text() == "of an earlier build"
    assert make(tmp_path, "--question").returncode == 1
