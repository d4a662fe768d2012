"""Times mlir-aie's matmul kernels, compiled for the host, against their numpy models.

    python benchmarks/cpp_matmul.py MLIR_AIE_CHECKOUT [SIDE]

Each row is one call on tiles of SIDE x SIDE x SIDE, in CPU time. A ratio of 1 or less meets the target.
"""

import argparse
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import aiefold
from aiefold.access import DEVICES
from aiefold.model.core_code import DTYPES
from aiefold.runtime.kernels.matmul_builds import MatmulBuild, MatmulKernel
from aiefold.runtime.kernels.stock import matmul_model

TYPES = ("i8_i32", "i16_i16", "i16_i32", "bf16_bf16", "bf16_f32")
BUILDS = [
    *((device, types, MatmulBuild()) for device in ("npu1", "npu2") for types in TYPES),
    ("npu2", "bf16_bf16", MatmulBuild(through_bfp16=True)),
]


def microseconds(calls: list[Callable[[], object]]) -> list[float]:
    """The calls take turns, so that a change in the machine's load meets all of them."""
    rounds = [[timeit.timeit(call, number=20, timer=time.thread_time) for call in calls] for _ in range(30)]
    return [min(seconds) / 20 * 1e6 for seconds in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("side", type=int, nargs="?", default=64)
    arguments = parser.parse_args()
    side, random = arguments.side, np.random.default_rng(0)
    print(f"{'kernel':28}{'C++ us':>10}{'numpy us':>10}{'ratio':>8}")
    for device, types, build in BUILDS:
        source, result = (DTYPES[each] for each in types.split("_"))
        file = arguments.checkout / "aie_kernels" / {"npu1": "aie2", "npu2": "aie2p"}[device] / "mm.cc"
        flags = [f"-D{types}_ONLY", *(f"-DDIM_{each}={side}" for each in "MKN"), *[build.defines] * build.through_bfp16]
        compiled = aiefold.compile_kernels(file, flags, device)[f"matmul_{types}"]
        kernel = MatmulKernel(source=source, result=result, sides=(side,) * 3, is_scalar=False, device=DEVICES[device])
        a, b = (20 * random.standard_normal((2, side, side))).astype(source)
        functions = (compiled, matmul_model(kernel, build).function)
        ours, model = microseconds([partial(each, a, b, np.zeros((side, side), result)) for each in functions])
        print(f"{f'{device} {types} {build}':28}{ours:10.1f}{model:10.1f}{ours / model:8.2f}")


if __name__ == "__main__":
    main()
