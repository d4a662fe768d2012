"""aie::mmul and bfp16, against sums of integers and fractions."""

import platform
from itertools import product, starmap

import pytest
from numerics import exact
from numerics.exact import EVEN, FLOOR, ROUNDINGS, added, saturated
from numerics.operations import DEVICES, Operations, floats, integers

import aiefold

#: A's and B's types, the accumulator, and the shapes on both, on npu1 only, and on npu2 only.
SHAPES = [
    ("uint8 int4 acc32", "", "4x16x8 8x16x8 4x32x8", "4x16x16"),
    ("int8 int8 acc32", "2x8x8 4x8x8 8x8x8 4x16x8", "4x8x4 4x16x4 8x8x4 1x16x8 2x16x8", ""),
    ("uint8 int16 acc64", "4x4x8", "4x4x4", ""),
    ("int8 uint16 acc32", "", "", "8x2x8"),
    ("int16 uint8 acc32", "4x4x8 8x4x8", "4x4x4 8x4x4", ""),
    ("uint16 int8 acc64", "", "4x8x4 2x8x8", "4x8x8"),
    ("int16 int16 acc32", "4x2x8 8x2x8 8x1x8", "", ""),
    ("int16 int16 acc64", "4x4x8", "4x4x4", ""),
    ("uint16 uint16 acc64", "2x4x8", "", ""),
    ("int16 int32 acc64", "", "4x4x4 2x4x8", "4x4x8"),
    ("int32 int16 acc64", "2x4x8 4x4x8 4x1x8", "4x2x4 4x4x4", "4x2x8"),
    ("int32 uint32 acc64", "4x4x4 4x1x8", "4x2x4 8x2x4", "4x2x8 4x4x8 8x2x8"),
    ("bfloat16 bfloat16 accfloat", "4x8x4 8x8x4 4x8x8 8x8x8 8x1x8", "", ""),
    ("float float accfloat", "4x1x4 4x1x8", "", "4x8x4"),
]
EMULATION = "-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"
ENCODE = "accfloat*64 -> int8: a.to_vector<bfp16ebs8>()"
DECODE = "bfp16ebs8*64 -> float: v64accfloat(a)"
BLOCK_PRODUCTS = {
    "bfp16ebs8*64 bfp16ebs8*64 accfloat*64 -> float: mac_8x8_8x8T(a, b, c)": 1,
    "bfp16ebs8*64 bfp16ebs8*64 accfloat*64 -> float: mac_8x8_8x8T_conf(a, b, c, 0, 1, 0)": -1,
    "bfp16ebs8*64 bfp16ebs8*64 accfloat*64 -> float: "
    "aie::mmul<8, 8, 8, bfp16ebs8>(c).mac(a, aie::op_transpose(b)).data": 1,
}
STREAMED = (
    "bfp16ebs8*256 -> int8: [&] { aie::block_vector_input_buffer_stream<bfp16ebs8, 64> in((bfp16ebs8 *)&a); "
    "auto d = a; aie::block_vector_output_buffer_stream<bfp16ebs8, 64> out((bfp16ebs8 *)&d); "
    "in.seek(3); out << in.pop_seek(-3); out.seek(1); out.push(in.pop()); return d; }()"
)
RAW = {
    "npu1": {"4x4x4": "int16 int16 acc64", "4x8x8": "int8 int8 acc32", "4x16x8": "uint8 int4 acc32"},
    "npu2": {"4x4x8": "int16 int16 acc64", "8x8x8": "int8 int8 acc32", "8x4x8": "int16 uint8 acc32"},
}
SIGNED = (
    "uint8*32 int8*64 acc32*32 -> acc32: aie::mmul<4, 8, 8, uint8, int8>(c).mac(aie::op_sign(a, !shift), b).to_accum()"
)
ANEW = (
    "uint8*32 int8*64 acc32*32 -> acc32: [&] { aie::mmul<4, 8, 8, uint8, int8> m(c); m.zero = shift == 1; "
    "return (shift == 2 ? m.mul(a, b) : m.mac(a, b)).mac(a, b).to_accum(); }()"
)


def cases(device):
    return [(types, shape) for types, both, *own in SHAPES for shape in f"{both} {own[DEVICES.index(device)]}".split()]


def sides(shape):
    return map(int, shape.split("x"))


def operation(types, shape, call=None):
    (a, b, acc), (m, k, n) = types.split(), sides(shape)
    call = call or f"aie::mmul<{m}, {k}, {n}, {a}, {b}>(c).mac(a, b).to_accum()"
    return f"{a}*{m * k} {b}*{k * n} {acc}*{m * n} -> {acc}: {call}"


def raw_operation(shape, types):
    """The operands are whole registers of 512 bits."""
    (m, k, n), (a, b) = sides(shape), (512 // int(each.split("int")[1]) for each in types.split()[:2])
    return operation(types, shape, f"msc_{m}x{k}_{k}x{n}(a.grow<{a}>(), b.grow<{b}>(), c)")


@pytest.fixture(scope="module", params=DEVICES)
def run(request):
    raw = starmap(raw_operation, RAW[request.param].items())
    return Operations(request.param, [*starmap(operation, cases(request.param)), *raw, SIGNED, ANEW])


@pytest.fixture(scope="module")
def blocks():
    emulated = [operation("bfloat16 bfloat16 accfloat", shape) for shape in ("4x8x8", "8x8x8")]
    return Operations("npu2", [ENCODE, DECODE, *BLOCK_PRODUCTS, STREAMED, *emulated], [EMULATION])


def lanes(shape, a, b, c):
    """For each lane of each C: its value, and the pairs of factors."""
    m, k, n = sides(shape)
    for index, start in enumerate(c):
        matrix, row, column = index // (m * n), index // n % m, index % n
        yield start, [(a[(matrix * m + row) * k + i], b[(matrix * k + i) * n + column]) for i in range(k)]


def check_integers(run, types, shape, tested=None, sign=1):
    m, k, n = sides(shape)
    sizes = list(zip(types.split(), (m * k, k * n, m * n), strict=True))
    # The first matrices are full of each type's least number, and the second of its greatest.
    a, b, c = (
        [end for end in integers(each, 2) for _ in range(size)] + integers(each, 3 * size, seed)
        for seed, (each, size) in enumerate(sizes)
    )
    sums = [start + sign * sum(x * y for x, y in pairs) for start, pairs in lanes(shape, a, b, c)]
    assert run(tested or operation(types, shape), a, b, c) == [saturated(each, int(types[-2:])) for each in sums], (
        types,
        shape,
    )


def check_floats(run, types, shape):
    (m, k, n), element = sides(shape), types.split()[0]
    ranges = [((-6, 6), (-12, 12)), ((-6, 6), (10, 30)), ((-48, -40), (-48, -40)), ((50, 60), (0, 1))]
    ranges += [((-70, -60), (-135, -120)), ((55, 63), (110, 126))] * (element == "bfloat16")
    for seed, (factors, sums) in enumerate(ranges):
        a, b = floats(element, m * k, seed, factors), floats(element, k * n, seed + 10, factors)
        c, expected = floats("float", m * n, seed, sums) if seed != 2 else [0] * (m * n), []
        for total, pairs in lanes(shape, a, b, c):
            if (run.device, element) == ("npu1", "bfloat16"):
                expected.append(added("npu1", total, *pairs))
                continue
            for pair in pairs:
                total = (
                    exact.float_product(run.device, *pair, FLOOR, total)
                    if element == "float"
                    else added("npu2", total, pair)
                )
            expected.append(total)
        assert run(operation(types, shape), a, b, c) == expected, (types, shape, factors)


def check(run, types, shape):
    (check_floats if "float" in types else check_integers)(run, types, shape)


def test_every_shape(run):
    for case in cases(run.device):
        check(run, *case)


def test_raw_products(run):
    for shape, types in RAW[run.device].items():
        check_integers(run, types, shape, raw_operation(shape, types), -1)


def test_mul_and_the_zero_flag_start_anew(run):
    assert [run(ANEW, [2] * 32, [3] * 64, [1] * 32, shift=shift)[0] for shift in range(3)] == [97, 96, 96]


def test_a_sign_chosen_at_run_time(run):
    for shift, lane in ((0, -56), (1, 200)):
        assert run(SIGNED, [200] * 32, [-3] * 64, [1] * 32, shift=shift) == [1 - 24 * lane] * 32


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are x86's")
@pytest.mark.parametrize(("device", "flag"), [("npu1", "-mno-avx"), ("npu1", "-mno-avx512f"), ("npu2", "-mno-avx")])
def test_the_hosts_registers_change_no_bit(device, flag):
    chosen = [("bfloat16 bfloat16 accfloat", "4x8x4"), ("int16 int16 acc64", "4x4x8"), ("int8 int8 acc32", "4x8x8")]
    run = Operations(device, [operation(*case) for case in chosen], [flag])
    for case in chosen:
        check(run, *case)


@pytest.mark.parametrize(
    ("device", "arguments", "message"),
    [("npu2", "4, 4, 4, int16", "no dense shape"), ("npu1", "4, 8, 8, int8, int8, acc64", "no 64-bit accumulator")],
)
def test_what_the_architecture_lacks_does_not_compile(device, arguments, message):
    with pytest.raises(aiefold.AiefoldError, match=message):
        aiefold.compile_kernels(f"#include <aie_api/aie.hpp>\naie::mmul<{arguments}> product;\n", device=device)


def encoded(values, mode):
    return [exact.bfp16(values[start : start + 8], mode) for start in range(0, len(values), 8)]


def as_bytes(blocks):
    return [saturated(byte, 8) for field, mantissas in blocks for byte in (field, *mantissas)]


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_bfp16_encoding(blocks, mode):
    edges = [
        [top, 0.5, -0.5, 1.5, -2.5, 2.0**-40, -(2.0**-40), 0] for top in (127, 127.25, 127.5, -127.5, -127.75, 64, -64)
    ]
    values = [
        *(each for block in edges for each in block),
        *[0] * 8,
        *floats("float", 128),
        *floats("float", 64, 0, (-132, -120)),
    ]
    assert blocks(ENCODE, values, rounding=mode) == as_bytes(encoded(values, mode))


def test_bfp16_decoding_and_streams(blocks):
    some = encoded(floats("float", 256), EVEN)
    assert blocks(DECODE, some) == [each * 2.0 ** (field - 133) for field, mantissas in some for each in mantissas]
    assert blocks(STREAMED, some) == as_bytes(some[24:] + some[8:16] + some[8:16] + some[24:])


@pytest.mark.parametrize("tested", BLOCK_PRODUCTS)
def test_bfp16_products(blocks, tested):
    a, b, c = (
        encoded(floats("float", 64, 1), EVEN),
        encoded(floats("float", 64, 2), FLOOR),
        floats("float", 64, 3, (0, 30)),
    )
    signed = [(field, [BLOCK_PRODUCTS[tested] * each for each in mantissas]) for field, mantissas in a]
    assert blocks(tested, a, b, c) == [
        exact.block_dot(start, *pair) for start, pair in zip(c, product(signed, b), strict=True)
    ]


@pytest.mark.parametrize(("shape", "mode"), product(("4x8x8", "8x8x8"), (FLOOR, EVEN)))
def test_emulated_bfloat16_rounds_rows_and_columns_to_blocks(blocks, shape, mode):
    m = int(shape[0])
    a, b, c = floats("bfloat16", 8 * m, 1, (-3, 3)), floats("bfloat16", 64, 2, (-3, 3)), floats("float", 8 * m, 3)
    expected = [
        exact.block_dot(start, *(exact.bfp16(side, mode) for side in zip(*pairs, strict=True)))
        for start, pairs in lanes(shape, a, b, c)
    ]
    assert blocks(operation("bfloat16 bfloat16 accfloat", shape), a, b, c, rounding=mode) == expected
