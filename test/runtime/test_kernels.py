"""The kernel models, against plain loops over the kernels' offset formulas."""

import itertools
import math
import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

from aiefold.access import DEVICES
from aiefold.errors import AiefoldError, Position, UsageError
from aiefold.model.core_code import Signature, ValueType
from aiefold.model.machine import Machine
from aiefold.runtime.kernels import choose_models, load_kernels, matmul
from aiefold.runtime.kernels.matmul_builds import MatmulBuild

TYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "bf16": bfloat16, "f32": np.float32}
PAIRS = ["i8_i8", "i8_i16", "i8_i32", "i16_i16", "i16_i32", "bf16_bf16", "bf16_f32"]
MICRO_TILES = {
    "npu1": {"i8": (4, 8, 8), "i16": (4, 4, 4), "bf16": (4, 8, 4)},
    "npu2": {"i8": (8, 8, 8), "i16": (4, 4, 8), "bf16": (4, 8, 8)},
}


def signature(name, *values):
    def type_of(value):
        if isinstance(value, int):
            return ValueType("scalar", "int32", (), 32)
        return ValueType("memref", value.dtype.name, value.shape, 8 * value.itemsize)

    return Signature(name, tuple(map(type_of, values)))


def choose(signatures, own, device="npu1"):
    machine = Machine(DEVICES[device], Position, kernels={each.name: each for each in signatures})
    return choose_models(machine, own, MatmulBuild())


def call(name, *values, device="npu1"):
    model = choose([signature(name, *values)], {}, device)[name]
    model.function(*values)
    return model.description


def random(element, *shape):
    """Integers over their whole range, so that sums overflow. Floats whose sums are exact in float32."""
    dtype, generator = TYPES[element], np.random.default_rng(shape)
    least, most = (np.iinfo(dtype).min, np.iinfo(dtype).max) if element[0] == "i" else (-100, 100)
    return generator.integers(least, most, shape, endpoint=True).astype(dtype)


def narrowed(value, dtype):
    if dtype == bfloat16:
        step = 2.0 ** (math.frexp(value)[1] - 8)
        return math.floor(value / step) * step
    if dtype == np.float32:
        return value
    half = 1 << (8 * dtype.itemsize - 1)
    return (value + half) % (2 * half) - half


def numbers(array):
    return (array if array.dtype.kind in "iu" else array.astype(float)).ravel().tolist()


def product(a, b, c, sides, tile, b_columns=False, c_columns=False):
    (m, k, n), (r, s, t) = sides, tile
    left, right, total = numbers(a), numbers(b), numbers(c)
    for i, j, p in itertools.product(range(m), range(n), range(k)):
        at_a = (i // r * (k // s) + p // s) * r * s + i % r * s + p % s
        at_b = (p // s * (n // t) + j // t) * s * t + p % s * t + j % t
        at_c = (i // r * (n // t) + j // t) * r * t + i % r * t + j % t
        if b_columns:
            at_b = (j // t * (k // s) + p // s) * s * t + j % t * s + p % s
        if c_columns:
            at_c = (j // t * (m // r) + i // r) * r * t + j % t * r + i % r
        total[at_c] += left[at_a] * right[at_b]
    return [narrowed(value, c.dtype) for value in total]


@pytest.mark.parametrize("device", MICRO_TILES)
@pytest.mark.parametrize("pair", PAIRS)
def test_matmul(pair, device):
    source, result = pair.split("_")
    a, b, c = random(source, 16, 24), random(source, 24, 32), random(result, 16, 32)
    tile = MICRO_TILES[device][source]
    expected = product(a, b, c, (16, 24, 32), tile)
    description = call(f"matmul_{pair}", a, b, c, device=device)
    assert numbers(c) == expected
    assert "{}x{}x{}, B and C row-major".format(*tile) in description
    assert ("bfp16" in description) == (source == "bf16" and device == "npu2")


@pytest.mark.parametrize("pair", [pair for pair in PAIRS if "bf16" not in pair])
def test_scalar_matmul_on_flat_memrefs(pair):
    source, result = pair.split("_")
    a, b, c = random(source, 15), random(source, 35), random(result, 21)
    expected = product(a, b, c, (3, 5, 7), (1, 1, 1))
    call(f"matmul_scalar_{pair}", a, b, c)
    assert numbers(c) == expected


def test_scalar_bf16_sum_loses_small_terms():
    a, b, c = np.array([[256, 1, 1]], bfloat16), np.ones((3, 1), bfloat16), np.zeros((1, 1), bfloat16)
    call("matmul_scalar_bf16_bf16", a, b, c)
    assert numbers(c) == [256]


def test_long_int8_sum_is_exact():
    a, c = np.full(2001, 127, np.int8), np.zeros(1, np.int32)
    call("matmul_scalar_i8_i32", a, a, c)
    assert numbers(c) == [2001 * 127 * 127]


@pytest.mark.parametrize("tile", [(2, 4, 8), None])
@pytest.mark.parametrize(("b_columns", "c_columns"), [(True, False), (False, True), (True, True)])
def test_column_major(tile, b_columns, c_columns):
    a, b, c = random("i16", 6, 8), random("i16", 8, 16), random("i32", 6, 16)
    expected = product(a, b, c, (6, 8, 16), tile or (1, 1, 1), b_columns, c_columns)
    matmul(micro_tile=tile, b_column_major=b_columns, c_column_major=c_columns)(a, b, c)
    assert numbers(c) == expected


def test_bfp16_shares_exponents_along_k():
    # Beside 64 the step is 1, so 1.5 and 0.25 become 2 and 0. B's second column keeps its own step.
    a, b, c = np.zeros((1, 8), bfloat16), np.zeros((8, 2), bfloat16), np.zeros((1, 2), np.float32)
    a[0, :3], b[:3, 0], b[:3, 1] = (64, 1.5, 0.25), (0.25, 64, 1), (0.25, 0.25, 0.25)
    matmul((1, 8, 2), through_bfp16=True)(a, b, c)
    assert numbers(c) == [128, 16.5]


def test_bfp16_mantissa_overflow_raises_the_exponent():
    # 127.5 rounds to 128, so the step becomes 2, and 5 becomes 4.
    a, c = np.array([127.5, 5, 0, 0, 0, 0, 0, 0], bfloat16), np.zeros(1, np.float32)
    matmul((1, 8, 1), through_bfp16=True)(a, np.ones(8, bfloat16), c)
    assert numbers(c) == [132]


@pytest.mark.parametrize(("rounding", "expected"), [(None, 258), ("nearest", 260)])
def test_rounding(rounding, expected):
    a, b, c = (np.array([value], bfloat16) for value in (3.5, 1, 256))
    matmul((1, 1, 1), rounding=rounding)(a, b, c)
    assert numbers(c) == [expected]


def test_factory_refusals():
    with pytest.raises(UsageError, match="three positive"):
        matmul((4, 0, 4))
    with pytest.raises(AiefoldError, match="whole 4x4x4"):
        matmul((4, 4, 4))(*[random("i16", 6, 6)] * 3)


@pytest.mark.parametrize("kind", ["scalar", "vectorized"])
def test_matvec(kind):
    a, b, c = random("i16", 16, 24), random("i16", 24), random("i32", 16)
    matrix, vector, total = numbers(a), numbers(b), numbers(c)
    for i, p in itertools.product(range(16), range(24)):
        total[i] += matrix[i * 24 + p if kind == "scalar" else p // 2 * 32 + i * 2 + p % 2] * vector[p]
    call(f"matvec_{kind}_i16_i32", a, b, c)
    assert numbers(c) == [narrowed(value, c.dtype) for value in total]


@pytest.mark.parametrize("name", ["zero_i16", "zero_bf16", "zero_scalar_i32", "zero_vectorized_i32"])
def test_zero(name):
    c = random(name.rpartition("_")[2], 8, 8)
    call(name, c)
    assert numbers(c) == [0] * 64


@pytest.mark.parametrize(("name", "sides", "copied"), [("Line", [96], 96), ("Line", [33], 64), ("Tile", [2, 16], 32)])
def test_pass_through_copies_whole_vectors(name, sides, copied):
    source, target = random("i16", 96), np.zeros((3, 32), np.int16)
    call(f"passThrough{name}", source, target, *sides)
    assert numbers(target) == numbers(source)[:copied] + [0] * (96 - copied)


def test_overrun():
    with pytest.raises(AiefoldError, match="32 elements of a buffer that has 20"):
        call("passThroughLine", random("i32", 20), random("i32", 20), 20)


@pytest.mark.parametrize(
    ("kind", "element", "done"), [("scalar", "i16", 50), ("vector", "i16", 32), ("vector", "i32", 48)]
)
def test_scale(kind, element, done):
    a, c = random(element, 64), np.zeros(64, TYPES[element])
    call(f"vector_scalar_mul_{kind}", a, c, np.array([70001], np.int32), 50)
    assert numbers(c) == [narrowed(value * 70001, c.dtype) for value in numbers(a)[:done]] + [0] * (64 - done)


@pytest.mark.parametrize(("result", "expected"), [("bf16", -286), ("f32", -285)])
def test_scalar_bf16_matmul_rounds_down(result, expected):
    """-17 x 17 = -289 lies between the bfloat16 -290 and -288, and -285 between -286 and -284."""
    a, b, c = np.array([[-17, 5]], bfloat16), np.array([[17], [1]], bfloat16), np.zeros_like(random(result, 1, 1))
    call(f"matmul_scalar_bf16_{result}", a, b, c)
    assert numbers(c) == [expected]


def test_elementwise():
    a, b, c = random("bf16", 1024), random("bf16", 32, 32) / bfloat16(64), np.zeros(1024, bfloat16)
    pairs = list(zip(numbers(a), numbers(b), strict=True))
    for name, exact in [("add", [x + y for x, y in pairs]), ("mul", [x * y for x, y in pairs])]:
        for kind in ("vector", "scalar"):
            call(f"eltwise_{name}_bf16_{kind}", a, b, c)
            assert numbers(c) == [narrowed(value, c.dtype) for value in exact]
    call("bf16_relu", a, c)
    assert numbers(c) == [max(x, 0) for x, _ in pairs]


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("zero_i32", [random("i16", 8)], "takes (int32[])"),
        ("matmul_i32_i32", [random("i32", 8, 8)] * 3, "not a stock kernel"),
        ("matmul_i16_i16", [random("i16", 4, 4)] * 3, "multiples of (8, 4, 8)"),
        ("matmul_i16_i16", [random("i16", 8, 16), random("i16", 8, 16), random("i16", 8, 8)], "B[k, n]"),
        ("matvec_scalar_i16_i32", [random("i16", 8, 4), random("i16", 8), random("i32", 4)], "A[m, k]"),
        ("passThroughLine", [random("i8", 64)] * 2, "takes (int8[], int8[], int32)"),
        ("bf16_relu", [random("bf16", 512)] * 2, "exactly 1024"),
    ],
)
def test_misfits(name, values, reason):
    with pytest.raises(AiefoldError, match=re.escape(reason)):
        call(name, *values)


def test_own_models_come_first():
    zero = signature("zero_i32", random("i32", 8))
    assert choose([zero], {"zero_i32": len}) == {"zero_i32": (len, "yours")}
    with pytest.raises(AiefoldError, match="your model cannot take"):
        choose([zero], {"zero_i32": lambda a, b: None})


def test_stubs_load_as_they_are_shown(tmp_path):
    names = ["blur", "a.b", "lambda", "_Z4blurPi", "it's", "KERNELS"]
    signatures = [signature(name, random("i16", 2, 3), 1) for name in names]
    with pytest.raises(AiefoldError, match=r"(?s)6 kernels have no model.*arg0: int16\[2, 3\]") as caught:
        choose(signatures, {})
    (path := tmp_path / "k.py").write_text("\n".join(note.message.partition("\n")[2] for note in caught.value.notes))
    assert list(choose(signatures, load_kernels(path))) == names


def test_only_public_callables_load(tmp_path):
    path = tmp_path / "k.py"
    path.write_text("from aiefold.runtime.kernels import matmul\nmm = matmul(None)\nsize = 3\n_hidden = len\n")
    assert list(load_kernels(path)) == ["mm"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "k.py: error: cannot read"),
        ("x = 1\ndef f(:\n", r"k.py:2:\d+: error: SyntaxError"),
        ("import json\n\njson.loads('')\n", "k.py:3:1: error: JSONDecodeError"),
        ("raise SystemExit(0)\n", "k.py:1:1: error: SystemExit"),
        ("KERNELS = {'f': 3}\n", "k.py: error: KERNELS must be"),
    ],
)
def test_bad_kernel_files(tmp_path, text, message):
    if text:
        (tmp_path / "k.py").write_text(text)
    with pytest.raises(AiefoldError, match=message):
        load_kernels(tmp_path / "k.py")
