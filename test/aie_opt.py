"""mlir-aie's own lowering, for the tests that are marked `aie_opt`."""

import functools
import subprocess

import corpus

from aiefold import run_pipeline

#: Those of aiecc's passes that place, allocate, route and lower the runtime sequence, in its order.
PASSES = [
    "aie-place-tiles",
    "aie-objectFifo-stateful-transform",
    "aie-assign-lock-ids",
    "aie-assign-bd-ids",
    "aie-assign-buffer-addresses",
    "aie-create-pathfinder-flows",
    "aie-substitute-shim-dma-allocations",
    "aie-assign-runtime-sequence-bd-ids",
    "aie-dma-tasks-to-npu",
    "aie-dma-to-npu",
]


def lower(text):
    command = ["aie-opt", *(f"--{name}" for name in PASSES)]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


@functools.cache
def release():
    """The spelling that this aie-opt reads, for `syntax`."""
    sample = corpus.ROOT / "examples" / "frames.mlir"
    spellings = ("1.4.4", "1.4.3", "1.4", "1.3")
    return next(each for each in spellings if not lower(run_pipeline(sample, "", syntax=each)).returncode)
