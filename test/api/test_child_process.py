"""A caller that has not loaded our MLIR gets its designs from a child process, as plain data."""

import subprocess
import sys

from sim.test_core_programs import design, on_pairs

SCRIPT = """
import sys
import numpy as np
import aiefold

x = np.arange(16, dtype=np.int32) ** 2
print(aiefold.load(sys.argv[1])(x).tolist())
try:
    aiefold.load(sys.argv[2])(x)
except aiefold.AiefoldError as error:
    print(error.position.line)
print("mlir" in sys.modules)
"""


def test_a_design_runs_in_the_caller_and_keeps_its_lines():
    sound, faulty = design(on_pairs("%r = arith.subi %p, %q : i32")), design("%v = memref.load %x[%n] : $X")
    done = subprocess.run([sys.executable, "-c", SCRIPT, sound, faulty], capture_output=True, text=True, check=True)
    line = faulty[: faulty.index("memref.load")].count("\n") + 1
    assert done.stdout.splitlines() == [str([i**2 - (15 - i) ** 2 for i in range(16)]), str(line), "False"]
