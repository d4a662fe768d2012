"""mlir-aie 1.4's own examples, unchanged. Needs $AIEFOLD_IRON, and its source tree in $AIEFOLD_MLIR_AIE."""

import os
import re
import shutil
from pathlib import Path

import commands
import pytest

SOURCE = Path(os.environ.get("AIEFOLD_MLIR_AIE", "/nonexistent"))
pytestmark = [pytest.mark.iron, pytest.mark.skipif(not SOURCE.is_dir(), reason="AIEFOLD_MLIR_AIE is not set")]
KNOWN = {
    "test_dma_compression.py": "DMA compression has no public definition",
    "passthrough_kernel.py --trace_size": "it parses the trace, and the simulator records none",
    "vector_exp.py": "on npu2 one value of 17,074 is outside its tolerance, and exp2 has no public definition",
}

#: A script, the ending of the file that is changed, and the change.
SEEDED_BUGS = [
    ("programming_examples/getting_started/01_SAXPY/saxpy.py", ".cc", "64>(3.f)", "64>(4.f)"),
    ("programming_examples/basic/row_wise_bias_add/row_wise_bias_add.py", ".cc", "aie::add(", "aie::sub("),
    ("programming_guide/section-3/vector_scalar_mul.py", ".cc", "* a[i]", "* a[i / 2 * 2]"),
    (
        "programming_guide/section-2/section-2c/to_stream_transformations/to_stream.py",
        ".py",
        "(8, 1), (3, 8)",
        "(3, 1), (8, 3)",
    ),
    (
        "programming_examples/getting_started/03_matrix_multiplication_single_core/matrix_multiplication_single_core.py",
        ".py",
        "tile_group_col_major=True",
        "tile_group_col_major=False",
    ),
]


def commands_of_each_script():
    """Each Python command that its hardware CI gives an NPU. Those of one script stay in order, as some share files."""
    found = {}
    for lit in sorted(SOURCE.glob("programming_*/**/*.lit")):
        for number, name, rest in re.findall(
            r"RUN: %run_on_npu(\d)% %?python3? %S/(\S+\.py)([^|\n]*)", lit.read_text()
        ):
            found.setdefault(lit.with_name(name), {})[f"npu{number}", rest.replace("%S", ".").strip()] = None
    for script, runs in found.items():
        why = [why for text, why in KNOWN.items() if any(text in f"{script.name} {rest}" for _, rest in runs)]
        marks = [pytest.mark.xfail(reason=each, strict=True) for each in why]
        yield pytest.param(script, list(runs), marks=marks, id=str(script.relative_to(SOURCE)))


@pytest.fixture(autouse=True)
def _real_iron(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", os.environ["AIEFOLD_IRON"])
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("script", "runs"), list(commands_of_each_script()))
def test_an_example_passes(script, runs):
    for device, arguments in runs:
        result = commands.aiefold("iron", "--device", device, script, *arguments.split())
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("script", "ending", "right", "wrong"),
    SEEDED_BUGS,
)
def test_a_seeded_bug_fails_the_examples_own_check(script, ending, right, wrong):
    script = SOURCE / script
    folder = Path(shutil.copytree(script.parent, "example"))
    assert commands.aiefold("iron", folder / script.name).returncode == 0
    (file,) = folder.glob(f"{script.stem}.py" if ending == ".py" else f"*{ending}")
    file.write_text(file.read_text().replace(right, wrong))
    result = commands.aiefold("iron", folder / script.name)
    assert result.returncode == 1 and re.search("FAIL|mismatch", result.stderr + result.stdout.decode())
