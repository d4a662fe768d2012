"""Conversions and arithmetic lane by lane, against their definitions in fractions."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from numerics import exact
from numerics.exact import CLAMP, EVEN, FLOOR, ROUNDINGS, SATURATIONS, TWO, added, bf16, rounded, saturated
from numerics.operations import DEVICES, Operations, floats, integers

import aiefold

SRS = {
    **{
        f"{acc}*16 -> {to}: a.to_vector<{to}>(shift)": (acc, bits, to[0] == "i")
        for acc, to, bits in (("acc32", "int8", 8), ("acc32", "uint16", 16), ("acc64", "int32", 32))
    },
    "acc32*32 -> int8: a.to_vector<int4>(shift).unpack()": ("acc32", 4, True),
    "acc32*32 -> int8: ssrs(a, shift)": ("acc32", 8, True),
    "acc64*16 -> uint32: lsrs(a, shift, 0)": ("acc64", 32, False),
    "acc64*16 -> uint16: srs_to_v16uint16(a, shift)": ("acc64", 16, False),
}
UPS = {
    "int16*16 -> acc32: v16acc32(a, shift)": ("int16", 32),
    "uint8*32 -> acc32: sups(a, shift)": ("uint8", 32),
    "int16*16 -> acc32: sups(a, shift)": ("int16", 32),
    "int32*16 -> acc64: lups(a, shift)": ("int32", 64),
    "int16*16 -> acc64: ups_to_v16acc64(a, shift)": ("int16", 64),
}
TO_BF16 = [
    "accfloat*16 -> bfloat16: a.to_vector<bfloat16>()",
    "accfloat*16 -> bfloat16: to_v16bfloat16(a)",
    "float*1 -> bfloat16: bfloat16(a)",
]
MOVED = "acc32*16 -> int32: v16acc32(a.to_vector<int32>(shift), shift)"
PARTS = "acc64*16 -> acc64: aie::concat(a.extract<8>(1), extract_v8acc64(a, 0)).insert(0, std::get<2>(a.split<4>()))"
CONSTANT = "float*1 -> bfloat16: bfloat16(0.1f)"
SCALARS = {
    "bfloat16*1 bfloat16*1 -> float: float(a * b)": lambda a, b, mode: bf16(a * b, mode),
    "bfloat16*1 bfloat16*1 -> bfloat16: bfloat16(a * b - a)": lambda a, b, mode: bf16(exact.fp32(a * b - a), mode),
    "bfloat16*1 bfloat16*1 -> bfloat16: a += b": lambda a, b, mode: bf16(exact.fp32(a + b), mode),
    "bfloat16*1 bfloat16*1 -> bfloat16: std::max(a * b, b)": lambda a, b, mode: max(bf16(a * b, mode), b),
    "bfloat16*1 bfloat16*1 -> bfloat16: aie::mul(a * b, b)": lambda a, b, mode: bf16(bf16(a * b, mode) * b, mode),
    "bfloat16*1 bfloat16*1 -> float: a * float(b)": lambda a, b, mode: a * b,
    "bfloat16*1 bfloat16*1 -> float: float(a * 257)": lambda a, b, mode: bf16(a * 256, mode),
    "bfloat16*1 bfloat16*1 -> float: [&] { auto p = a * b; return float(p * b); }()": (
        lambda a, b, mode: bf16(bf16(a * b, mode) * b, mode)
    ),
}
INTEGER_PRODUCTS = {
    "uint8*32 int8*32 acc32*32 -> acc32: aie::mac(c, a, b)": lambda a, b, c: c + a * b,
    "uint16*32 uint16*32 acc32*32 -> acc32: aie::msc(c, a, b)": lambda a, b, c: c - a * b,
    "int16*16 int16*16 acc64*16 -> acc64: aie::mac(aie::op_sub(c), a, b)": lambda a, b, c: c - a * b,
    "int32*16 int16*16 acc64*16 -> acc64: aie::mul(a, b)": lambda a, b, c: a * b,
    "int16*16 int16*16 acc32*16 -> acc32: aie::negmul(a, b)": lambda a, b, c: -a * b,
    "int16*16 int16*16 acc32*16 -> acc64: aie::mul<acc48>(a, int16(-3))": lambda a, b, c: -3 * a,
    "int32*16 uint32*16 acc64*16 -> acc64: aie::mac_square(c, b)": lambda a, b, c: c + b * b,
    "int8*32 uint8*32 acc32*32 -> acc32: aie::mul(aie::op_sign(a, shift), aie::op_sign(b, !shift))": (
        lambda a, b, c: a % 256 * saturated(b, 8)
    ),
    "int16*16 int16*16 acc32*16 -> acc32: aie::mac(aie::from_vector<acc32>(a, 2), aie::op_abs(aie::max(b, -9)), a)": (
        lambda a, b, c: 4 * a + abs(max(b, -9)) * a
    ),
    "int16*16 int8*16 acc32*16 -> acc32: aie::sub(aie::add(aie::neg(c), a), c)": lambda a, b, c: a - 2 * c,
    "int16*16 int16*16 acc32*16 -> acc32: aie::add(aie::op_zero(c, true), int16(5))": lambda a, b, c: 5,
}
SUMS = {
    f"{element}*16 {element}*16 -> {element}: aie::{name}(a, b)": (element, sign)
    for element in ("float", "bfloat16")
    for name, sign in (("add", 1), ("sub", -1))
}
BF16_MAC = "bfloat16*16 bfloat16*16 accfloat*16 -> float: aie::mac(c, a, b)"
BF16_MSC = "bfloat16*16 bfloat16*16 accfloat*16 -> float: aie::msc(c, a, b)"
FLOAT_MUL = {
    "float*16 float*16 -> float: aie::mul(a, b)": 9,
    "float*16 float*16 -> float: mul_elem_16_accuracy_fast(a, b)": 6,
    "float*16 float*16 -> float: mul_elem_16_accuracy_low(a, b)": 3,
}
FLOAT_MAC = "float*16 float*16 accfloat*16 -> float: aie::mac(c, a, b)"
REDUCTIONS = {
    f"{element}*{lanes} -> {element}: aie::reduce_add(a)": (element, lanes)
    for element, lanes in (("float", 8), ("float", 64), ("bfloat16", 16), ("bfloat16", 64))
}
ACCUMULATE = "{0}*16 {0}*16 {0}*16 -> {1}: aie::accumulate<16>(a, 2, b, c, b)"
SLIDING = "int8*32 uint8*64 -> acc32: aie::sliding_mul_xy_ops<32, 8, 1, 1, int8, uint8>::mul(a, 28, b, shift)"
STRIDED = "int16*16 int16*32 acc64*8 -> acc64: aie::sliding_mac<8, 4, 2, 1, 3>(c, a, 1, b, shift)"
TO_FLOAT = {
    "int16*16 -> float: aie::to_float(a, shift)": "int16",
    "uint32*16 -> float: aie::to_float(a, shift)": "uint32",
    "int32*16 -> float: aie::to_float(a, shift)": "int32",
    "acc32*16 -> float: aie::to_float(a, shift)": "int32",
}
TO_FIXED = {f"float*16 -> int{bits}: aie::to_fixed<int{bits}>(a, shift)": bits for bits in (8, 16, 32)}
FLOORED = "bfloat16*16 -> int32: bfloat16_to_int(a, shift)"
INVERSE = "{0}*16 -> {0}: aie::inv(a)"
INVERSE_ROOT = "{0}*16 -> {0}: aie::invsqrt(a)"
QUOTIENT = "bfloat16*16 bfloat16*16 -> float: aie::div(a, b)"
#: Under the modes that a core starts with, for int16 numbers in a's type.
OTHER_FORMS = {
    "int16*16 -> bfloat16: aie::to_float<bfloat16>(a, 1)": lambda a: bf16(Fraction(a, 2), FLOOR),
    "int16*1 -> float: aie::to_float(a, 3)": lambda a: a / 8,
    "acc64*16 -> float: aie::to_float(a, 3)": lambda a: a / 8,
    "float*1 -> int32: aie::to_fixed(a, 2)": lambda a: 4 * a,
    "accfloat*16 -> uint8: aie::to_fixed<uint8>(a, -1)": lambda a: saturated(
        rounded(Fraction(a, 2), EVEN), 8, False, CLAMP
    ),
    "accfloat*16 -> int16: aie::to_fixed_floor<int16>(srs(a), 1)": lambda a: saturated(2 * bf16(a, FLOOR), 16),
    "accfloat*16 -> float: aie::neg(ups(aie::neg(aie::to_vector<bfloat16>(a))))": lambda a: bf16(a, FLOOR),
    "float*16 -> float: aie::sub(0.5f, aie::add(a, 1.0f))": lambda a: -0.5 - a,
    "float*16 -> float: [&] { v16acc32 bits; bits = a; return bits.to_vector<float>(); }()": lambda a: a,
    "float*1 -> float: aie::msc(aie::mac(1.0f, a, 2.0f), aie::add(a, a), aie::sub(3.0f, 1.0f))": lambda a: 1 - 2 * a,
    "acc32*32 -> uint16: a.to_vector_sign<uint16>(false, 1)": lambda a: (a >> 1) % 2**16,
    "acc32*8 -> acc32: a.grow_replicate<32>().grow_extract<8>(3).cast_to<acc64>()": lambda a: a,
}
MODES = (
    "int32*1 -> uint32: [] { set_symsat(); auto before = aie::swap_rounding(aie::rounding_mode::conv_odd); "
    "return 10000 * unsigned(before) + 100 * get_rnd() + unsigned(aie::get_saturation()); }()"
)
ON_AIE2 = [
    WIDE_PAIRS := "int32*16 int16*16 -> acc64: mul_elem_16_2(a, a, b, aie::broadcast<int16, 16>(3))",
    BYTE_PAIRS := "int8*64 uint8*64 -> acc32: negmul_elem_32_2(a, b)",
    PAIRS := "bfloat16*32 bfloat16*32 accfloat*16 -> float: msc_elem_16_2(a, b, c)",
    CONF := "int16*32 int16*32 acc32*32 -> acc32: mac_elem_32_conf(a, 0, b, 1, c, 0, 1, 1, 0)",
]
ON_AIE2P = {
    "float*16 -> bfloat16: aie::tanh<bfloat16>(a)": math.tanh,
    "float*16 -> bfloat16: aie::exp2<bfloat16>(a)": math.exp2,
    "float*1 -> float: aie::sqrt(a)": math.sqrt,
}
ALL = [
    *(*SRS, *UPS, *TO_BF16, MOVED, PARTS, CONSTANT, *SCALARS, *INTEGER_PRODUCTS, *SUMS, BF16_MAC, BF16_MSC, *FLOAT_MUL),
    *(FLOAT_MAC, *REDUCTIONS, ACCUMULATE.format("int16", "acc32"), ACCUMULATE.format("bfloat16", "float"), SLIDING),
    *(STRIDED, *TO_FLOAT, *TO_FIXED, FLOORED, QUOTIENT, *OTHER_FORMS, MODES),
    *(each.format(element) for each in (INVERSE, INVERSE_ROOT) for element in ("float", "bfloat16")),
]
#: Ordinary numbers, and those around the smallest and the largest.
RANGES = [(-12, 12), (-140, -118), (120, 129)]
pytestmark = pytest.mark.filterwarnings("ignore:.*no public definition")


@pytest.fixture(scope="module", params=DEVICES)
def run(request):
    return Operations(request.param, [*ALL, *(ON_AIE2 if request.param == "npu1" else ON_AIE2P)])


def chunks(values, size):
    return [values[start : start + size] for start in range(0, len(values), size)]


@pytest.mark.parametrize("operation", SRS)
def test_shift_round_saturate(run, operation):
    acc, bits, is_signed = SRS[operation]
    for shift in (-2, 0, 1, 3, 31 if acc == "acc32" else 59):
        edges = [0, 1, -1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)), 2**bits - 1]
        near = [
            math.floor((edge + Fraction(part, 2)) * TWO**shift) + step
            for edge in edges
            for part in (-1, 0, 1)
            for step in (-1, 0, 1)
        ]
        values = [*(saturated(each, int(acc[3:])) for each in near), *integers(acc, 42)]
        for mode, saturation in product(ROUNDINGS, SATURATIONS):
            expected = [saturated(rounded(each / TWO**shift, mode), bits, is_signed, saturation) for each in values]
            assert run(operation, values, shift=shift, rounding=mode, saturation=saturation) == expected


@pytest.mark.parametrize("operation", UPS)
def test_upshift(run, operation):
    element, bits = UPS[operation]
    values = integers(element, 64)
    for shift, saturation in product((0, 4, bits - 15, bits - 1), SATURATIONS):
        expected = [saturated(each << shift, bits, mode=saturation) for each in values]
        assert run(operation, values, shift=shift, saturation=saturation) == expected


def test_between_32_bit_lanes_the_api_ignores_the_shift(run):
    assert run(MOVED, values := integers("int32", 16), shift=3, saturation=exact.SYMMETRIC) == values


def test_a_shift_out_of_range_is_a_fault(run):
    with pytest.raises(aiefold.AiefoldError, match="shifts an accumulator by 64 bits"):
        run(next(iter(SRS)), [0] * 16, shift=64)


def test_parts_of_an_accumulator(run):
    assert run(PARTS, list(range(100, 116))) == [*range(108, 116), *range(100, 108)]


@pytest.mark.parametrize("operation", TO_BF16)
def test_float_to_bfloat16_follows_the_mode(run, operation):
    halves = product((0, 1, 0x7F, 0x3F80, 0x3F81, 0x3FFF, 0x7F7E, 0x7F7F), (0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF))
    values = np.array([high << 16 | low for high, low in halves], np.uint32).view(np.float32).tolist()
    values += [-each for each in values]
    for mode in ROUNDINGS:
        assert run(operation, values, rounding=mode) == [bf16(each, mode) for each in values]
    special = np.array([0x7F800000, 0xFF800000, 0x7F800001, 0xFFFFFFFF] * 4, np.uint32).view(np.float32)
    assert str(run(operation, special, rounding=exact.CEIL)) == str([math.inf, -math.inf, math.nan, math.nan] * 4)


def test_a_constant_is_rounded_to_nearest(run):
    assert run(CONSTANT, [0]) == [bf16(0.1, EVEN)] != [bf16(0.1, FLOOR)]


@pytest.mark.parametrize("operation", SCALARS)
def test_a_scalar_expression_is_rounded_once(run, operation):
    a, b = floats("bfloat16", 64, 1, (-3, 3)), floats("bfloat16", 64, 2, (-3, 3))
    for mode in (FLOOR, EVEN):
        assert run(operation, a, b, rounding=mode) == [
            SCALARS[operation](*pair, mode) for pair in zip(a, b, strict=True)
        ]


@pytest.mark.parametrize("operation", INTEGER_PRODUCTS)
def test_integers_wrap_in_their_accumulator(run, operation):
    *types, _, result = operation.split(": ")[0].split()
    operands = [integers(each.split("*")[0], 64, seed) for seed, each in enumerate(types)]
    expected = [saturated(each, int(result[3:])) for each in map(INTEGER_PRODUCTS[operation], *operands)]
    assert run(operation, *operands, saturation=CLAMP) == expected


@pytest.mark.parametrize("operation", SUMS)
def test_float_sums(run, operation):
    element, sign = SUMS[operation]
    for exponents, mode in product(RANGES, (FLOOR, EVEN)):
        a, b = floats(element, 128, 1, exponents), floats(element, 128, 2, exponents)
        sums = [added(run.device, x, sign * y) for x, y in zip(a, b, strict=True)]
        expected = [each if element == "float" or math.isinf(each) else bf16(each, mode) for each in sums]
        assert run(operation, a, b, rounding=mode) == expected


def test_aie2_rounds_an_addend_before_it_adds(run):
    lost = {"npu1": 0, "npu2": 2**-24}[run.device]
    assert run("float*16 float*16 -> float: aie::sub(a, b)", [1] * 16, [2**-24] * 16) == [1 - lost] * 16


@pytest.mark.parametrize(("operation", "sign"), [(BF16_MAC, 1), (BF16_MSC, -1)])
def test_bfloat16_products(run, operation, sign):
    for exponents in RANGES:
        a, b, c = floats("bfloat16", 256, 1, exponents), floats("bfloat16", 256, 2), floats("float", 256, 3, exponents)
        expected = [added(run.device, z, (sign * x, y)) for x, y, z in zip(a, b, c, strict=True)]
        assert run(operation, a, b, c) == expected
    special = run(operation, [math.inf, math.inf, 1, math.nan] * 4, [1, 0, 1, 1] * 4, [1, 1, -math.inf, 1] * 4)
    assert str(special[:4]) == str([sign * math.inf, math.nan, -math.inf, math.nan])


@pytest.mark.parametrize("mode", [FLOOR, EVEN])
def test_float_products_are_made_of_bfloat16(run, mode):
    a, b, c = (floats("float", 64, seed) for seed in range(3))
    for operation, count in FLOAT_MUL.items():
        expected = [exact.float_product(run.device, x, y, mode, count=count) for x, y in zip(a, b, strict=True)]
        assert run(operation, a, b, rounding=mode) == expected
        assert np.allclose(
            np.array(expected, float), np.multiply(a, b), rtol=2.0 ** (-12 if count == 3 else -20), atol=0
        )
    expected = [exact.float_product(run.device, x, y, mode, z) for x, y, z in zip(a, b, c, strict=True)]
    assert run(FLOAT_MAC, a, b, c, rounding=mode) == expected


@pytest.mark.parametrize("operation", REDUCTIONS)
def test_reduce_add_keeps_the_order_of_the_api(run, operation):
    element, lanes = REDUCTIONS[operation]

    def total(values):
        if (element, run.device) == ("bfloat16", "npu1"):
            rows = [0] * min(4, lanes // 8)
            for index, eight in enumerate(chunks(values, 8)):
                rows[index % 4] = added("npu1", rows[index % 4], *eight)
            values = rows
        while half := len(values) // 2:
            values = [added(run.device, *pair) for pair in zip(values[:half], values[half:], strict=True)]
        return values[0] if element == "float" else bf16(values[0], FLOOR)

    # Large values that cancel let the order show in bfloat16 too.
    values = floats(element, 16 * lanes)
    values[::lanes], values[lanes - 1 :: lanes] = [2.0**30] * 16, [-(2.0**30)] * 16
    assert run(operation, values) == [total(each) for each in chunks(values, lanes)]


def test_accumulate(run):
    a, b, c = (integers("int16", 16, seed) for seed in range(3))
    expected = [saturated(a[2] * x + a[3] * y + a[4] * x, 32) for x, y in zip(b, c, strict=True)]
    assert run(ACCUMULATE.format("int16", "acc32"), a, b, c) == expected
    a, b, c = (floats("bfloat16", 16, seed) for seed in range(3))
    pairs = [added(run.device, (a[2], x), (a[3], y)) for x, y in zip(b, c, strict=True)]
    expected = [added(run.device, pair, (a[4], x)) for pair, x in zip(pairs, b, strict=True)]
    assert run(ACCUMULATE.format("bfloat16", "float"), a, b, c) == expected


@pytest.mark.parametrize("start", [0, 29, 63])
def test_sliding_products_wrap_around_their_vectors(run, start):
    a, b = integers("int8", 32), integers("uint8", 64, 1)
    expected = [sum(a[(28 + p) % 32] * b[(start + lane + p) % 64] for p in range(8)) for lane in range(32)]
    assert run(SLIDING, a, b, shift=start) == expected
    a, b = integers("int16", 16), integers("int16", 32, 1)
    expected = [lane + sum(a[1 + 2 * p] * b[(start + 3 * lane + p) % 32] for p in range(4)) for lane in range(8)]
    assert run(STRIDED, a, b, list(range(8)), shift=start) == expected


@pytest.mark.parametrize("operation", TO_FLOAT)
def test_to_float(run, operation):
    values = integers(TO_FLOAT[operation], 128)
    for shift in (0, 7, -3):
        scale = TWO**-shift
        expected = [added(run.device, (each >> 16 << 16) * scale, each % 2**16 * scale) for each in values]
        assert run(operation, values, shift=shift) == expected


@pytest.mark.parametrize("operation", TO_FIXED)
def test_to_fixed_rounds_to_even_and_saturates_in_any_mode(run, operation):
    bits = TO_FIXED[operation]
    ends = [sign * (2 ** (bits - 1) - step) for sign in (1, -1) for step in (0, 0.5, 1, 128)]
    values = [
        *np.array(ends, np.float32).tolist(),
        *(each / 2 for each in range(-4, 4)),
        *floats("float", 112, 0, (-2, bits + 2)),
    ]
    for shift in (0, 3):
        scaled = [Fraction(each) * 2**shift for each in values]
        if run.device == "npu1" and bits == 32:
            # The upper half is taken off in the adder, which loses a last bit just below a power of two.
            scaled = [
                (upper := min(exact.in_steps(each, 2**16), 2**31 - 2**16)) + added("npu1", each, -upper)
                for each in scaled
            ]
        expected = [saturated(rounded(each, EVEN), bits, mode=CLAMP) for each in scaled]
        assert run(operation, values, shift=shift) == expected


def test_bfloat16_to_int_floors(run):
    values = [each for exponents in (*RANGES, (28, 34)) for each in floats("bfloat16", 32, 0, exponents)]
    for shift in (0, 8, -3):
        expected = [saturated(math.floor(Fraction(each) * TWO**shift), 32, mode=CLAMP) for each in values]
        assert run(FLOORED, values, shift=shift, rounding=EVEN) == expected


def _steps(element, mode):
    """How AIE2 keeps a float in this type, and its a b + acc."""
    if element == "float":
        return (lambda x: x), lambda a, b, acc=None: exact.float_product("npu1", a, b, mode, acc)
    return (lambda x: bf16(x, mode)), lambda a, b, acc=0: added("npu1", acc, (a, b))


def _bits(value):
    return int(np.float32(value).view(np.int32))


def _float(bits):
    return float(np.int32(bits).view(np.float32))


@pytest.mark.parametrize(("element", "mode"), product(("float", "bfloat16"), (FLOOR, EVEN)))
def test_inverses(run, element, mode):
    values = [abs(each) or 1.0 for each in floats(element, 32)]
    inverses, roots = (run(each.format(element), values, rounding=mode) for each in (INVERSE, INVERSE_ROOT))
    keep, mac = _steps(element, mode)
    gain, root_gain = (
        bf16(each, EVEN) if element == "bfloat16" else exact.fp32(each) for each in (1.9395974, 0.703952253)
    )
    for x, inverse, root in zip(values, inverses, roots, strict=True):
        assert (inverse * x, root * root * x) == pytest.approx((1, 1), rel=0.05)
        if run.device == "npu2":
            assert (inverse, root) == (keep(exact.fp32(1 / x)), keep(exact.fp32(x**-0.5)))
            continue
        y = _float((0x7EB53567 if element == "float" else 0x7EB50000) - _bits(x))
        y = keep(-mac(keep(mac(keep(added("npu1", -mac(x, y), exact.fp32(1.436142))), y)), gain))
        assert inverse == keep(-mac(y, keep(mac(y, x, 2))))
        y = keep(_float(0x5F1FFFF9 - rounded(Fraction(_bits(x), 2), mode)))
        constant, pair = (
            exact.fp32(exact.fp32(0.703952253) * exact.fp32(2.38924456)),
            (keep(mac(x, root_gain)), keep(mac(y, y))),
        )
        newton = added("npu1", constant, -mac(*pair) if element == "float" else (-pair[0], pair[1]))
        assert root == keep(mac(y, keep(newton)))


def test_div_multiplies_by_the_inverse(run):
    a, b = floats("bfloat16", 16), [each or 3.0 for each in floats("bfloat16", 16, 1)]
    assert run(QUOTIENT, a, b) == np.multiply(a, run(INVERSE.format("bfloat16"), b)).tolist()


@pytest.mark.parametrize("operation", OTHER_FORMS)
def test_other_forms(run, operation):
    values = integers("int16", 64)
    assert run(operation, values) == [OTHER_FORMS[operation](each) for each in values]


def test_the_modes_have_the_hardwares_codes(run):
    assert run(MODES, [0], rounding=exact.TIES_UP) == [91303]


def test_what_only_one_architecture_has(run):
    if run.device == "npu1":
        a, b, c = floats("bfloat16", 32), floats("bfloat16", 32, 1), floats("float", 16, 2)
        assert run(PAIRS, a, b, c) == [added("npu1", c[i], (-a[i], b[i]), (-a[16 + i], b[16 + i])) for i in range(16)]
        a, b, c = (integers(element, 32, seed) for seed, element in enumerate(("int16", "int16", "acc32")))
        assert run(CONF, a, b, c) == [saturated((z << 16) - x % 2**16 * y, 32) for x, y, z in zip(a, b, c, strict=True)]
        a, b = integers("int32", 16), integers("int16", 16, 1)
        assert run(WIDE_PAIRS, a, b) == [x * (y + 3) for x, y in zip(a, b, strict=True)]
        a, b = integers("int8", 64), integers("uint8", 64, 1)
        assert run(BYTE_PAIRS, a, b) == [-a[i] * b[i] - a[32 + i] * b[32 + i] for i in range(32)]
        return
    with pytest.warns(match="aie::to_fixed of a scalar that needs rounding has no public definition"):
        assert run("float*1 -> int32: aie::to_fixed(a, 2)", [0.375]) == [2]
    values = [each / 8 for each in range(32)]
    for operation, function in ON_AIE2P.items():
        with pytest.warns(match=f"aie::{function.__name__} has no public definition"):
            results = run(operation, values)
        nearest = exact.fp32 if function is math.sqrt else lambda x: bf16(x, EVEN)
        assert results == [nearest(function(each)) for each in values]
