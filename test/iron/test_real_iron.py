"""With mlir-aie's Python package, whose folders $AIEFOLD_IRON gives, as PYTHONPATH would."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import commands
import corpus
import pytest

import aiefold

HERE = Path(__file__).parent
GEMM = corpus.ROOT / "examples" / "gemm.py"
pytestmark = pytest.mark.iron

#: Prints the parameters of each function and method that the stand-in's files define, as the importable `aie` has them.
PARAMETERS = """
import ast, inspect, json, pathlib, pkgutil, sys
import aie.iron
found, root = {}, pathlib.Path(sys.argv[1])
for file in set(root.rglob("*.py")) - {root / "aie" / "ir.py"}:
    module = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    for top in ast.parse(file.read_text()).body:
        for node in top.body if isinstance(top, ast.ClassDef) else [top]:
            if isinstance(node, ast.FunctionDef):
                name = f"{module}:{node.name}" if node is top else f"{module}:{top.name}.{node.name}"
                found[name] = list(inspect.signature(pkgutil.resolve_name(name)).parameters)
print(json.dumps(found))
"""


@pytest.fixture(autouse=True)
def _real_iron(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", os.environ["AIEFOLD_IRON"])
    monkeypatch.setenv("NPU_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def python(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_stand_in_has_only_what_the_real_one_has():
    real = json.loads(python("-c", PARAMETERS, HERE / "stand_in"))
    ours = json.loads(python("-c", PARAMETERS, HERE / "stand_in", PYTHONPATH=str(HERE / "stand_in")))
    assert len(ours) > 20
    assert {name: [each for each in real[name] if each in ours[name]] for name in ours} == ours


def test_the_tests_on_the_stand_in_pass_on_the_real_one():
    assert " passed" in python("-m", "pytest", "-q", "-m", "not iron", HERE, AIEFOLD_TEST_ON_REAL_IRON="1")


def test_the_tutorials_script():
    for options in ([], ["--optimize", "--strict"]):
        result = commands.aiefold("iron", *options, GEMM)
        assert (result.returncode, result.stdout) == (0, b"C equals numpy's\n"), result.stderr
    assert aiefold.check(python(GEMM, "--mlir")).outcome == "sound"


def test_a_finding_quotes_the_scripts_line():
    Path("gemm.py").write_text(GEMM.read_text().replace("c_tiled.release(1)", "pass"))
    result = commands.aiefold("iron", "gemm.py")
    assert result.returncode == 1
    assert re.search(r"gemm\.py:\d+:\d+: error: .*\n +\d+ \| total = c_tiled\.acquire", result.stderr)
    assert "aiefold/api" not in result.stderr
    assert "gemm.py:" in python(
        "-c", "import aiefold, gemm; print(*aiefold.check(gemm.gemm.specialize(size=64)).findings)"
    )


def test_a_program_is_a_design_and_can_still_be_resolved():
    shutil.copy(GEMM.with_suffix(".cc"), "gemm.cc")
    Path("gemm.py").write_text(GEMM.read_text().replace("@iron.jit\n", "").replace(".resolve_program()", ""))
    python(
        "-c",
        "import aiefold, gemm, numpy as np\n"
        "program, a = gemm.gemm(None, None, None, size=64), np.arange(4096, dtype=np.int16).reshape(64, 64) % 99\n"
        "assert aiefold.check(program) and aiefold.verify(program, aiefold.optimize(program.resolve_program()))\n"
        "runner = aiefold.load(program)\n"
        "assert (runner(a, a) == a.astype(np.int32) @ a).all() and 'gemm.cc' in runner.models['zero_i32'].description",
    )
