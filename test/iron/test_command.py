"""`aiefold iron` and the pytest plugin, as a user runs them."""

import subprocess
import sys
import tomllib
from pathlib import Path

import commands
import corpus
import pytest

SCRIPT = Path(__file__).with_name("scaling.py")
ROWS = "[1, 1, 4, 16][0, 0, 16, 1]"
pytestmark = pytest.mark.usefixtures("real_cache")


def test_a_script_that_passes(real_cache):
    result = commands.aiefold("iron", "--optimize", "--html", "page.html", SCRIPT, f"sent={ROWS!r}")
    assert result.returncode == 0 and "checked 1 design and simulated 1 launch" in result.stderr
    assert "BDs 2 -> 2" in result.stderr and "@out" in Path("page.html").read_text()
    assert not real_cache.exists() and not list(Path("tmp").iterdir())


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("sent='[1, 1, 8, 8][0, 0, 1, 8]'", "they differ\n"),
        ("sent='[1, 1, 1, 60][0, 0, 0, 1]'", "note: in this call\n"),
    ],
)
def test_a_script_that_fails(argument, message):
    result = commands.aiefold("iron", SCRIPT, argument)
    assert result.returncode == 1 and result.stderr.endswith(message) and "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("call", "options", "status"),
    [
        ("with contextlib.suppress(Exception): launch()", ["--"], 0),
        ("with contextlib.suppress(Exception): launch()", ["--strict"], 1),
        ("(thread := threading.Thread(target=launch)).start(); thread.join()", [], 1),
    ],
)
def test_a_fault_that_does_not_end_the_script_is_still_told(call, options, status):
    launch = "lambda: scaling.copy(*scaling.tensors(), sent='[1, 1, 1, 60][0, 0, 0, 1]')"
    Path("script.py").write_text(f"import contextlib, scaling, threading\nlaunch = {launch}\n{call}")
    result = commands.aiefold("iron", *options, "script.py")
    assert result.returncode == status and "error:" in result.stderr and "checked 1" not in result.stderr


def test_a_script_sees_what_python_shows_it():
    Path("folder").mkdir()
    Path("folder/sibling.py").touch()
    Path("folder/script.py").write_text(
        "import gc, sys, warnings, sibling\n"
        "print(__name__, __file__, sys.argv, sys.path[0], __builtins__, gc.isenabled())\n"
        "warnings.warn('mine')\nopen('missing')"
    )
    command = ["folder/script.py", "--", "--html", "-h", "--opt"]
    ours = commands.aiefold("iron", *command)
    plain = subprocess.run([sys.executable, *command], capture_output=True, check=False)
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr.decode())


def test_the_page_never_replaces_the_script():
    Path("mine.py").write_text(text := SCRIPT.read_text())
    assert commands.aiefold("iron", "--html", "mine.py", "mine.py").returncode == 2
    assert Path("mine.py").read_text() == text


def test_on_the_npu_aiecc_builds():
    Path("build.py").write_text(f"import scaling\nscaling.copy.specialize(sent={ROWS!r}).compile('a.xclbin', 'a.bin')")
    assert commands.aiefold("iron", "--on-npu", "--optimize", "build.py").returncode == 0
    assert "[1, 1, 4, 16]" not in Path("a.xclbin").read_text()
    assert commands.aiefold("iron", "--on-npu", "--device", "npu1", "build.py").returncode == 2


def test_without_iron():
    Path("hidden").mkdir()
    Path("hidden/aie.py").write_text("raise ImportError('no such module')")
    result = subprocess.run(
        [commands.BIN / "aiefold", "iron", SCRIPT], env={"PYTHONPATH": "hidden"}, capture_output=True, check=False
    )
    assert result.returncode == 1 and b"install mlir-aie's Python package" in result.stderr


def test_the_plugin_simulates_only_when_asked(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (plugin,) = tomllib.loads((corpus.ROOT / "pyproject.toml").read_text())["project"]["entry-points"][
        "pytest11"
    ].values()
    Path("conftest.py").write_text("from aie import iron\nassert iron.get_current_device().cols == 4")
    Path("test_it.py").write_text(
        "import scaling\ndef test():\n a, b = scaling.tensors()\n scaling.copy(a, b)\n assert b.numpy()[9] == 9"
    )
    command = [sys.executable, "-m", "pytest", "-p", plugin, "--aiefold-device=npu1"]
    asked = subprocess.run([*command, "--aiefold-iron"], capture_output=True, text=True, check=False)
    assert "1 passed" in asked.stdout and "simulated, on npu1" in asked.stdout
    Path("conftest.py").unlink()
    assert "1 failed" in subprocess.run(command, capture_output=True, text=True, check=False).stdout
