"""bfp16ebs8, against blocks from mlir-aie's helper.h and against exact arithmetic."""

import math

import numpy as np
import pytest
from ml_dtypes import bfloat16
from weights.samples import normal, refusal_of

from aiefold.api.layouts import pack_layout, unpack_layout


def block(values, rounding):
    exponent = max(int(bits) >> 23 & 255 for bits in values.astype(np.float32).view(np.uint32))
    scaled = [float(value) * 2.0 ** (133 - exponent) for value in values]
    return bytes([exponent, *((math.floor(x) if rounding == "floor" else min(round(x), 127)) % 256 for x in scaled)])


def decoded(data):
    return [mantissa * 2.0 ** (data[0] - 133) for mantissa in np.frombuffer(data[1:], np.int8).tolist()]


@pytest.mark.parametrize(
    ("values", "floor", "nearest"),
    [
        ([1, -1, 0.5, -0.5, 1.5, 0, 0.01, -0.01], "7f 40 c0 20 e0 60 00 00 ff", "7f 40 c0 20 e0 60 00 01 ff"),
        ([1, 2, 3, 4, 5, 6, 7, -8], "82 08 10 18 20 28 30 38 c0", None),
        ([1.9921875, -1.9921875, 1], "7f 7f 80 40 00 00 00 00 00", None),
        ([], "00 00 00 00 00 00 00 00 00", None),
        ([1, -0.0], "7f 40 ff 00 00 00 00 00 00", "7f 40 00 00 00 00 00 00 00"),
        ([2.0**-96, -0.0], "1f 40 00 00 00 00 00 00 00", None),
    ],
)
def test_known_blocks(values, floor, nearest):
    matrix = np.zeros((16, 8), np.float32)
    matrix[0, : len(values)] = values
    assert pack_layout(matrix, "bfp16ebs8:n=16,k=8,rounding=floor").tobytes()[:9].hex(" ") == floor
    assert pack_layout(matrix, "bfp16ebs8:n=16,k=8").tobytes()[:9].hex(" ") == (nearest or floor)


@pytest.mark.parametrize("rounding", ["floor", "nearest"])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_every_exponent(dtype, rounding):
    rng = np.random.default_rng(0)
    exponents = np.clip(np.arange(4096)[:, None] % 254 - rng.choice([0, 0, 1, 3, 7, 200], (4096, 8)), 0, None)
    bits = rng.integers(0, 2, (4096, 8)) << 31 | exponents << 23 | rng.integers(1 << 16, 1 << 23, (4096, 8))
    matrix, layout = bits.astype(np.uint32).view(np.float32).astype(dtype), f"bfp16ebs8:n=16,k=8,rounding={rounding}"
    blocks = [block(row, rounding) for row in matrix]
    packed = pack_layout(matrix, layout)
    assert packed.tobytes() == b"".join(blocks)
    with np.errstate(over="ignore"):
        expected = np.array(list(map(decoded, blocks)), np.float32)
    assert np.array_equal(unpack_layout(packed, layout, shape=matrix.shape), expected)


@pytest.mark.parametrize("stored", ["nk", "kn"])
@pytest.mark.parametrize(("order", "columns"), [("linear", 1), ("linear", 2), ("paired", 1), ("in-place", 1)])
def test_orders(order, columns, stored):
    (N, K), n, k = (128, 192), 32, 64
    weight = normal((N, K), 1, np.float16)
    expected, values = np.zeros(N * K // 8 * 9, np.uint8), np.zeros((N, K), np.float32)
    for j in range(N):
        for p in range(0, K, 8):
            tile = (j // n % columns * (N // n // columns) + j // n // columns) * (K // k) + p // k
            row, column = j % n, p % k // 8
            inside = (row // 8 * (k // 8) + column) * 8 + row % 8
            if order == "paired":
                inside = ((row // 16 * (k // 8) + column) * 2 + row // 8 % 2) * 8 + row % 8
            place = tile * (n * k // 8) + inside
            if order == "in-place":
                place = (j - row + inside // (k // 8)) * (K // 8) + p // k * (k // 8) + inside % (k // 8)
            data = block(weight[j, p : p + 8], "nearest")
            expected[9 * place : 9 * place + 9], values[j, p : p + 8] = list(data), decoded(data)
    if stored == "kn":
        weight, values = weight.T, values.T
    layout = f"bfp16ebs8:n={n},k={k},order={order},columns={columns},stored={stored}"
    assert pack_layout(weight, layout).tobytes() == expected.tobytes()
    assert np.array_equal(unpack_layout(expected, layout, shape=weight.shape), values)


@pytest.mark.parametrize("layout", ["bfp16ebs8:n=16,k=8", "awq:k=256", "q4nx:formula=min", "q4nx:formula=signed"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("column", [0, 37, 255])
def test_no_block_format_takes_what_is_not_finite(layout, value, column):
    matrix = np.ones((2048, 256), bfloat16)
    matrix[2000, column] = value
    assert f"cannot hold {value} at [2000, {column}]" in refusal_of(pack_layout, matrix, layout)


def test_refusals():
    matrix = np.zeros((16, 8))
    assert "dtype=float32 converts" in refusal_of(pack_layout, matrix, "bfp16ebs8:n=16,k=8")
    assert "multiple of 16" in refusal_of(pack_layout, matrix, "bfp16ebs8:n=8,k=8")
    assert "multiple of 64" in refusal_of(pack_layout, matrix, "bfp16ebs8:n=16,k=8,order=in-place")
