"""mlir-aie's matmul kernels, compiled for the host, against the stock models, in every type and build."""

import os
from pathlib import Path

import numpy as np
import pytest
from numerics import exact

import aiefold
from aiefold.access import DEVICES
from aiefold.model.core_code import DTYPES
from aiefold.runtime.kernels.matmul_builds import MatmulBuild, MatmulKernel
from aiefold.runtime.kernels.products import matmul_by_bfp16, matvec_scalar, matvec_vectorized
from aiefold.runtime.kernels.stock import matmul_model

SOURCE = Path(os.environ.get("AIEFOLD_MLIR_AIE", "/nonexistent")) / "aie_kernels"
pytestmark = pytest.mark.skipif(not SOURCE.is_dir(), reason="AIEFOLD_MLIR_AIE is not set")
M, K, N = 32, 24, 48
SIDES = [f"-DDIM_M={M}", f"-DDIM_K={K}", f"-DDIM_N={N}"]
TYPES = ("i8_i8", "i8_i16", "i8_i32", "i16_i16", "i16_i32", "bf16_bf16", "bf16_f32")


def stock(device, types, is_scalar=False):
    source, result = (DTYPES[each] for each in types.split("_"))
    return MatmulKernel(source=source, result=result, sides=(M, K, N), is_scalar=is_scalar, device=DEVICES[device])


def tile(dtype, *shape):
    """Floats are multiples of 1/16, so that their sums are exact in float32 and in any order, but not in bfloat16."""
    random = np.random.default_rng(shape)
    if "int" in dtype:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return (random.integers(-255, 256, shape) / 16).astype(dtype)


def assert_same(kernel, model, a, b, c):
    expected = c.copy()
    model(a, b, expected)
    kernel(a, b, c)
    assert c.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("device", "types", "build"),
    [(device, types, build) for device in ("npu1", "npu2") for types in TYPES for build in stock(device, types).builds],
    ids=str,
)
def test_matmul(device, types, build):
    flags = [f"-D{types}_ONLY", *SIDES, *(word for word in build.defines.split() if word.startswith("-D"))]
    kernels = aiefold.compile_kernels(SOURCE / {"npu1": "aie2", "npu2": "aie2p"}[device] / "mm.cc", flags, device)
    for name, kernel in (
        (f"matmul_{types}", stock(device, types)),
        (f"matmul_scalar_{types}", stock(device, types, True)),
    ):
        heeded = MatmulBuild(build.b_column_major) if kernel.ignores_column_major_c else build
        operands = tile(kernel.source, M, K), tile(kernel.source, K, N), tile(kernel.result, M, N)
        assert_same(kernels[name], matmul_model(kernel, heeded).function, *operands)


def as_blocks(values):
    blocks = (exact.bfp16(block, exact.FLOOR) for block in values.astype(float).reshape(-1, 8).tolist())
    return np.array([[field, *mantissas] for field, mantissas in blocks]).astype(np.uint8)


def from_blocks(blocks):
    return np.ldexp(blocks[:, 1:].view(np.int8).astype(float), blocks[:, :1].astype(int) - 133)


def test_matmul_by_bfp16():
    kernel = aiefold.compile_kernels(SOURCE / "aie2p" / "mm_bfp_mixed.cc", SIDES).matmul_vectorized_different_datatypes
    assert_same(
        kernel, matmul_by_bfp16, tile("bfloat16", M, K), as_blocks(tile("bfloat16", N, K)), tile("bfloat16", M, N)
    )


def test_matmul_of_bfp16():
    a, b, c = (as_blocks(tile("bfloat16", *shape)) for shape in ((M, K), (N, K), (M, N)))
    left, right = (from_blocks(each).reshape(-1, K // 8, 8, 8) for each in (a, b))
    expected = as_blocks(np.einsum("mkil,nkjl->mnij", left, right).reshape(-1, 8) + from_blocks(c))
    aiefold.compile_kernels(SOURCE / "aie2p" / "mm_bfp.cc", SIDES).matmul_vectorized_bfp16(a, b, c)
    assert c.tolist() == expected.tolist()


@pytest.mark.parametrize("device", ["npu1", "npu2"])
def test_matvec(device):
    kernels = aiefold.compile_kernels(SOURCE / "aie2" / "mv.cc", SIDES, device)
    for kind, model in (("scalar", matvec_scalar), ("vectorized", matvec_vectorized)):
        assert_same(kernels[f"matvec_{kind}_i16_i32"], model, tile("int16", M, K), tile("int16", K), tile("int32", M))
