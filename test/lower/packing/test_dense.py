"""Dense layouts, against the offsets at which mlir-aie's kernels read."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, int4
from weights.samples import assert_same_bits, random_bits, refusal_of

from aiefold.api.layouts import pack_layout, unpack_layout

M, K, N, m, k, n = 32, 72, 192, 16, 24, 48
PRESETS = [
    ("aie2", "int8", np.int8, 4, 8, 8),
    ("aie2", "int16", np.int16, 4, 4, 4),
    ("aie2", "bfloat16", bfloat16, 4, 8, 4),
    ("aie2p", "int8", np.int8, 8, 8, 8),
    ("aie2p", "int16", np.int16, 4, 4, 8),
    ("aie2p", "bfloat16", bfloat16, 4, 8, 8),
    ("aie2p", "bfp16", bfloat16, 8, 8, 8),
]


def placed(matrix, offset):
    result = np.zeros(matrix.size, matrix.dtype)
    result[offset(*np.indices(matrix.shape))] = matrix
    return result


def check(matrix, layout, expected):
    packed = pack_layout(matrix, layout)
    assert_same_bits(packed.reshape(-1), expected)
    assert_same_bits(unpack_layout(packed, layout, shape=matrix.shape), matrix)


@pytest.mark.parametrize(("core", "input_type", "dtype", "r", "s", "t"), PRESETS)
def test_presets(core, input_type, dtype, r, s, t):
    a, b, c = random_bits(dtype, (m, k), 0), random_bits(dtype, (k, n), 1), random_bits(np.int32, (m, n), 2)
    tile = f"m={m},k={k},n={n}" + ",input=bfp16" * (input_type == "bfp16")
    check(a, f"{core}-a:{tile}", placed(a, lambda i, p: (i // r * (k // s) + p // s) * r * s + i % r * s + p % s))
    check(a.T.copy(), f"{core}-a:{tile},stored=km", pack_layout(a, f"{core}-a:{tile}")[0])
    for name, offset in {
        "b": lambda p, j: (p // s * (n // t) + j // t) * s * t + p % s * t + j % t,
        "b-col-major": lambda p, j: (j // t * (k // s) + p // s) * s * t + j % t * s + p % s,
    }.items():
        check(b, f"{core}-{name}:{tile},stored=kn", placed(b, offset))
        check(b.T.copy(), f"{core}-{name}:{tile},stored=nk", placed(b, offset))
    for name, offset in {
        "c": lambda i, j: (i // r * (n // t) + j // t) * r * t + i % r * t + j % t,
        "c-col-major": lambda i, j: (j // t * (m // r) + i // r) * r * t + j % t * r + i % r,
    }.items():
        check(c, f"{core}-{name}:m={m},n={n},input={input_type}", placed(c, offset))


@pytest.mark.parametrize("columns", [1, 2, 4])
def test_each_array_column_gets_one_run(columns):
    b = random_bits(np.int8, (K, N), 3)
    tiles = [
        b[p : p + k, j : j + n].reshape(-1)
        for column in range(columns)
        for j in range(column * n, N, columns * n)
        for p in range(0, K, k)
    ]
    check(b, f"aie2-b:k={k},n={n},s=1,t=1,stored=kn,columns={columns}", np.concatenate(tiles))


def test_tiles_of_a_go_row_by_row():
    a = random_bits(np.int8, (M, K), 3)
    check(a, f"aie2-a:m={m},k={k},r=1,s=1", a.reshape(M // m, m, K // k, k).transpose(0, 2, 1, 3).reshape(-1))


@pytest.mark.parametrize("tiles", ["row", "col"])
@pytest.mark.parametrize("grid", ["row", "col"])
@pytest.mark.parametrize("micro", ["row", "col"])
def test_the_three_orders_are_independent(tiles, grid, micro):
    b = random_bits(np.float32, (K, N), 4)
    axes = [a for level, o in enumerate((tiles, grid, micro)) for a in (level, level + 3)[:: 1 if o == "row" else -1]]
    expected = b.reshape(K // k, k // 3, 3, N // n, n // 6, 6).transpose(axes).reshape(-1)
    check(b, f"aie2p-b:k={k},n={n},s=3,t=6,stored=kn,tiles={tiles},grid={grid},micro={micro}", expected)


def test_padding_and_rounding_are_asked_for():
    matrix = np.array([[1 + 2**-8, 1 + 3 * 2**-8, np.inf]], ">f4")
    layout = "aie2-a:m=2,k=4,r=2,s=2,dtype=bfloat16"
    assert "pad fills it with zeros to [2, 4]" in refusal_of(pack_layout, matrix, layout)
    packed = pack_layout(matrix, layout + ",pad")
    assert packed.astype(float).tolist() == [[1, 1 + 2**-6, 0, 0, np.inf, 0, 0, 0]]
    assert unpack_layout(packed, layout + ",pad,shape=1x3").astype(float).tolist() == [[1, 1 + 2**-6, np.inf]]


@pytest.mark.parametrize(
    ("layout", "dtype", "message"),
    [
        ("aie3-a", "i1", "no layout is named 'aie3-a'"),
        ("aie2-b:k=16,n=16", "i1", "stored=kn or stored=nk"),
        ("aie2-a:m=16", "i1", "give the tile"),
        ("aie2-a:m=16,k=0", "i1", "k is a positive number"),
        ("aie2-a:m=16,k=8,m=16", "i1", "m is given twice"),
        ("aie2-a:axes=kn", "i1", "no option 'axes'"),
        ("aie2-a:grid=up", "i1", "grid is row or col"),
        ("aie2-a:m=8,k=8", "i1", "m to be a multiple of 16"),
        ("aie2-a:m=16,k=8,r=3", "i1", "no whole number of 3 x 8"),
        ("aie2-a:m=16,k=8", "f4", "no preset for float32"),
        ("aie2-a:m=16,k=8,input=bfp16", "i1", "no preset for bfp16"),
        ("aie2-c:m=16,n=16", "i2", "follows the input type"),
        ("aie2-a:m=16,k=8,dtype=int8", "f4", "cannot convert float32 to int8"),
        ("aie2-a:m=16,k=8,dtype=object", "f4", "dtype is a type such as"),
        ("aie2-a:m=16,k=8,shape=8x32", "i1", "the layout says shape [8, 32]"),
        ("aie2-a:m=16,k=8,r=4,s=4", int4, "whole bytes"),
        ("q4nx", "f4", "formula: zero-point, min or signed"),
    ],
)
def test_refusals(layout, dtype, message):
    assert message in refusal_of(pack_layout, np.zeros((16, 16), dtype), layout)


def test_more_refusals():
    layout, packed = "aie2-a:m=16,k=8", np.zeros(128, np.int8)
    assert "holds a matrix" in refusal_of(pack_layout, packed, layout)
    assert "1e+06 at [0, 0] is too large" in refusal_of(pack_layout, np.full((16, 8), 1e6), layout + ",dtype=float16")
    assert "needs the shape" in refusal_of(unpack_layout, packed, layout)
    assert "takes 256 bytes" in refusal_of(unpack_layout, packed, layout, shape=(16, 16))
    assert "dtype=bfloat16" in refusal_of(unpack_layout, packed.view(np.uint8), layout, shape=(16, 8))
