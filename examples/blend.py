"""Runs blend.mlir with its C++ kernel on this machine, and compares the image with numpy's."""

import sys
from pathlib import Path

import numpy as np

import aiefold

HERE = Path(__file__).parent

a, b = np.random.default_rng(0).integers(0, 256, (2, 480, 640), np.uint8)
blend = aiefold.load(HERE / "blend.mlir", kernels=HERE / "blend.cc", kernel_flags=["-DWIDTH=640"])
wrong = np.count_nonzero(blend(a, b) != np.rint(0.75 * a + 0.5 * b).clip(0, 255))
print(f"blend.cc, compiled for this machine: {wrong} of {a.size:,} pixels differ from numpy's")
sys.exit(bool(wrong))
