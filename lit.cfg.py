"""lit runs the .mlir tests under test/, with the tools of the Python that runs lit."""

import os
import shutil
import sys
from pathlib import Path

import lit.formats

config = globals()["config"]
root = Path(__file__).parent

config.name = "aiefold"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["cases", "Inputs"]
config.test_source_root = str(root)
config.test_exec_root = str(root / "build" / "lit")
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
# No test multiplies matrices, and numpy would start a thread for each core in every process.
config.environment["OPENBLAS_NUM_THREADS"] = "1"
# `make coverage` measures each command through this.
config.environment.update({name: value for name, value in os.environ.items() if name.startswith("COVERAGE_")})
config.substitutions += [
    ("FileCheck", "filecheck"),
    ("%examples", str(root / "examples")),
    ("%python", sys.executable),
    # lit's own diff starts another Python.
    (r"(?<= )diff(?= )", shutil.which("diff") or "diff"),
    # Runs a command and prints its exit status, where `not` would take any failure for the right one.
    ("%status", """sh -c '"$@"; echo "exit status $?"' sh"""),
    # Drops lines that are blank or hold only a comment, so that a test can be its own expected output.
    ("%no_comments", "grep -vE '^ *(//|$)'"),
]

if shutil.which("aie-opt"):
    config.available_features.add("aie-opt")
    config.environment.update({name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ})
