"""Each operation on lanes against its definition in numpy, on every pair of a type's edge values."""

import itertools

import numpy as np
import pytest
from header_snippets import CEIL, CLAMP, FLOOR, SYMMETRIC, TIES_TO_EVEN, TYPES, WRAP, Snippets, bits_of, stored

SNIPPETS = Snippets(arch=20)
SIGNED = ["int4", "int8", "int16", "int32"]
INTEGERS = [*SIGNED, "uint4", "uint8", "uint16", "uint32"]
FLOATS = ["bfloat16", "float"]
ALL = INTEGERS + FLOATS
#: Where the type does not matter, but for halves of bytes.
SOME = ["uint4", "int16", "float"]
RAW = ["uint8", "int32"]


def limits(name):
    bits = bits_of(name)
    return (0, 2**bits - 1) if name[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def operands(name):
    """Vectors a and b, as int64 or float32: the edges in all pairs, then random lanes."""
    lanes, random = 512 // bits_of(name), np.random.default_rng(0)
    if name in FLOATS:
        edges = [-np.inf, -(2.0**127), -1.5, -0.0, 0.0, 2.0**-126, 1.5, np.inf]
        others = random.normal(size=(2 * lanes, 2)).astype(TYPES[name]).astype(np.float32)
    else:
        low, high = limits(name)
        edges = [low, low + 1, max(low, -1), 0, 1, high // 2 + 1, high - 1, high]
        others = random.integers(low, high, (2 * lanes, 2), endpoint=True)
    pairs = np.concatenate([np.array(list(itertools.product(edges, edges)), others.dtype), others])
    return [(rows[:, 0], rows[:, 1]) for rows in pairs[: len(pairs) // lanes * lanes].reshape(-1, lanes, 2)]


def on_bits(function):
    def apply(a, b):
        return function(a.view(f"i{a.itemsize}"), b.view(f"i{b.itemsize}")).view(a.dtype)

    return apply


def number(bits):
    return sum(int(bit) << i for i, bit in enumerate(bits))


def zipped(a, b, chunk):
    return np.stack([a.reshape(-1, chunk), b.reshape(-1, chunk)], axis=1)


def halves(v, chunk):
    return v.reshape(-1, 2, chunk).transpose(1, 0, 2)


def larger(a, b):
    return np.where((a < b) | (a == b) & np.signbit(a), b, a)


def smaller(a, b):
    return -larger(-a, -b)


def shifts(a):
    return [0, 1, 5, len(a) - 1, len(a)]


def chunks(a):
    return [2**i for i in range(len(a).bit_length() - 1)]


def lanes(a):
    return [0, 1, len(a) - 1]


def with_bits(function):
    return f"[&] {{ unsigned m; V v = {function}(a, b, m); return std::pair(v, aie::mask<N>::from_uint32(m)); }}()"


def each(types, expression, definition, ns=None):
    """A definition takes a and b, and n where `ns` gives its values. It gives lanes, bits, bytes or a tuple of them."""
    return [
        pytest.param(SNIPPETS.add(f"emit({expression})", name), name, definition, ns, id=f"{expression}-{name}")
        for name in types
    ]


CASES = [
    *each(INTEGERS, "aie::add(a, b)", np.add),
    *each(INTEGERS, "aie::sub(a, b)", np.subtract),
    *each(["int8"], "std::tuple(aie::sub(s, a), aie::sub(a, 3), aie::add(a, b[1]))",
          lambda a, b: (b[1] - a, a - 3, a + b[1])),
    *each(SIGNED, "aie::neg(a)", lambda a, b: -a),
    *each(["uint8"], "std::pair(aie::neg(a), aie::neg(s))", lambda a, b: (a, b[1])),
    *each(["int32", "bfloat16"], "aie::neg(s)", lambda a, b: -b[1]),
    *each([*SIGNED, "uint32", *FLOATS], "std::tuple(aie::abs(a), aie::abs(s))", lambda a, b: (abs(a), abs(b[1]))),
    *each(INTEGERS, "aie::maxdiff(a, b)", lambda a, b: np.maximum(a - b, 0)),
    *each(SOME, "aie::bit_and(a, b)", on_bits(np.bitwise_and)),
    *each(SOME, "aie::bit_or(s, a)", on_bits(lambda a, b: a | b[1])),
    *each(SOME, "aie::bit_xor(a, b)", on_bits(np.bitwise_xor)),
    *each(["int4", "uint32"], "aie::bit_not(a)", lambda a, b: ~a),
    *each(ALL, "std::tuple(aie::lt(a, b), aie::ge(a, b), aie::eq(a, b))", lambda a, b: (a < b, a >= b, a == b)),
    *each(SOME, "std::tuple(aie::gt(a, s), aie::le(s, a), aie::neq(a, b))", lambda a, b: (a > b[1], b[1] <= a, a != b)),
    *each(SOME, "std::tuple(aie::equal(a, a), aie::equal(a, b), aie::not_equal(a, b))", lambda a, b: b"\1\0\1"),
    *each(ALL, "std::tuple(aie::max(a, b), aie::min(a, b))", lambda a, b: (larger(a, b), smaller(a, b))),
    *each(RAW, "std::tuple(aie::max(a.get(0), s), aie::min(a.get(0), s))",
          lambda a, b: (max(a[0], b[1]), min(a[0], b[1]))),
    *each(RAW, "std::tuple(aie::add(a.get(0), s), aie::sub(a.get(0), s))", lambda a, b: (a[0] + b[1], a[0] - b[1])),
    *each(SOME, "aie::max_cmp(a, b)", lambda a, b: (larger(a, b), a < b)),
    *each(SOME, "aie::min_cmp(a, b)", lambda a, b: (smaller(a, b), a >= b)),
    *each(SOME, "aie::clamp(a, T(1), T(9))", lambda a, b: np.clip(a, 1, 9)),
    *each(SOME, "aie::select(a, b, aie::lt(a, T(2)))", lambda a, b: np.where(a < 2, b, a)),
    *each(SOME, "aie::select(T(7), s, aie::lt(a, b))", lambda a, b: np.where(a < b, b[1], 7)),
    *each(INTEGERS, "aie::reduce_add(a)", lambda a, b: a.sum()),
    *each(ALL, "std::tuple(aie::reduce_max(b), aie::reduce_min(b))", lambda a, b: (b.max(), b.min())),
    *each(RAW, "aie::reduce_add_v(a, b).extract<2>(0)", lambda a, b: (a.sum(), b.sum())),
    *each(RAW, "std::tuple(a + b, a - s, a & b, a | b, a ^ b, ~a)",
          lambda a, b: (a + b, a - b[1], a & b, a | b, a ^ b, ~a)),
    *each(["int16"], "std::tuple(-a, a << 3, a >> 3, b -= a)", lambda a, b: (-a, a << 3, a >> 3, b - a)),
    *each(RAW, "std::tuple(a < b, a <= b, a > b, a >= b, a == b, a != b)",
          lambda a, b: (a < b, a <= b, a > b, a >= b, a == b, a != b)),
    # Lanes that only move.
    *each(SOME, "std::tuple(aie::zeros<T, N>(), aie::broadcast<T, N>(s), aie::broadcast(s))",
          lambda a, b: (np.zeros_like(a), np.full(2 * len(a), b[1]))),
    *each(SOME, "V(s, T(3), a.get(2)).extract<4>(0)", lambda a, b: [b[1], 3, a[2], 0]),
    *each(SOME, "aie::broadcast_vector<4>(a, 2)", lambda a, b: np.resize(a[8:12], len(a))),
    *each(SOME, "aie::concat(a, b, b, a)", lambda a, b: (a, b, b, a)),
    *each(SOME, "a.extract<N / 4>(n)", lambda a, b, n: a.reshape(4, -1)[n], lambda a: range(4)),
    *each(SOME, "a.insert(1, b.extract<N / 2>(0))", lambda a, b: (a[: len(a) // 2], b[: len(a) // 2])),
    *each(SOME, "a.grow<2 * N>().upd_all(b, a)", lambda a, b: (b, a)),
    *each(SOME, "std::get<2>(a.split<N / 4>())", lambda a, b: a.reshape(4, -1)[2]),
    *each(SOME, "std::tuple(a.grow<2 * N>(1).extract<N>(1), b.grow_replicate<2 * N>())", lambda a, b: (a, b, b)),
    *each(SOME, "a.grow_extract<2 * N>(0).grow_extract<N / 2>(1)", lambda a, b: a[len(a) // 2 :]),
    *each(SOME, "a.push(s)", lambda a, b: np.append(b[1], a[:-1])),
    *each(SOME, "(a[n] = b[1], a.set(a.get(n), 2), a)",
          lambda a, b, n: np.where(np.isin(range(len(a)), [n, 2]), b[1], a), lanes),
    *each(SOME, "std::tuple(a.cast_to<int8>(), aie::vector_cast<bfloat16>(aie::vector_cast<acc32>(b)))",
          lambda a, b: (a, b)),
    *each(SOME, "aie::reverse(a)", lambda a, b: a[::-1]),
    *each(SOME, "aie::shuffle_up_fill(a, b, n)", lambda a, b, n: np.append(b[len(b) - n :], a[: len(a) - n]), shifts),
    *each(SOME, "aie::shuffle_down_fill(a, b, n)", lambda a, b, n: np.append(a[n:], b[:n]), shifts),
    *each(RAW, "aie::shuffle_up(a, n)", lambda a, b, n: np.pad(a, (n, 0))[: len(a)], shifts),
    *each(RAW, "aie::shuffle_down(a, n)", lambda a, b, n: np.pad(a, (0, n))[n:], shifts),
    *each(RAW, "aie::shuffle_up_replicate(a, n)", lambda a, b, n: np.pad(a, (n, 0), "edge")[: len(a)], shifts),
    *each(RAW, "aie::shuffle_down_replicate(a, n)", lambda a, b, n: np.pad(a, (0, n), "edge")[n:], shifts),
    *each(RAW, "aie::shuffle_up_rotate(a, n)", lambda a, b, n: np.roll(a, n), shifts),
    *each(RAW, "aie::shuffle_down_rotate(a, n)", lambda a, b, n: np.roll(a, -n), shifts),
    *each(SOME, "aie::transpose(a, n, N / n)", lambda a, b, n: a.reshape(n, -1).T, chunks),
    *each(RAW, "aie::detail::transpose<T, N>::run(a, 2, N / 2)", lambda a, b: a.reshape(2, -1).T),
    *each(SOME, "std::pair(aie::filter_even(a, n), aie::filter_odd(a, n))", lambda a, b, n: halves(a, n), chunks),
    *each(SOME, "aie::interleave_zip(a, b, n)", zipped, lambda a: [*chunks(a), len(a)]),
    *each(SOME, "aie::interleave_unzip(a, b, n)",
          lambda a, b, n: halves(np.append(a, b), n), lambda a: [*chunks(a), len(a)]),
    *each(["int4"], "aie::unpack(a)", lambda a, b: stored(a, "int8")),
    *each(["uint4"], "a.unpack()", lambda a, b: stored(a, "uint8")),
    *each(["int8", "uint8"], "a.unpack<int32>()", lambda a, b: stored(a, "int32")),
    *each(["int8", "uint8"], "unpack(a, n)",
          lambda a, b, n: stored(a.astype(["u1", "i1"][n]), "int16"), lambda a: [0, 1]),
    # Masks.
    *each(["int32"], "aie::select(a.extract<4>(1), s, (a < b).extract<4>(1))",
          lambda a, b: np.where(a < b, b[1], a)[4:8]),
    *each(["int32"], "(~(a.extract<4>(1) < b.extract<4>(1))).to_uint32()", lambda a, b: number((a >= b)[4:8])),
    *each(RAW, "std::tuple(~(a < b), (a <= b) & (a > s), (a < b) | (a > s))",
          lambda a, b: (a >= b, (a <= b) & (a > b[1]), (a < b) | (a > b[1]))),
    *each(SOME, "(a < b) << n", lambda a, b, n: np.pad(a < b, (n, 0))[: len(a)], shifts),
    *each(SOME, "(a < b) >> n", lambda a, b, n: np.pad(a < b, (0, n))[n:], shifts),
    *each(SOME, "std::tuple(uint8((~(a < b)).count()), uint8((a < b).clz()))",
          lambda a, b: bytes([(a >= b).sum(), len(a) - number(a < b).bit_length()])),
    *each(SOME, "std::tuple((a < a).empty(), (a <= a).empty(), aie::mask<N>(true).full(), (a < b) == (b > a))",
          lambda a, b: b"\1\0\1\1"),
    *each(SOME, "(a < b).insert(1, (a > b).extract<8>(0))", lambda a, b: ((a < b)[:8], (a > b)[:8], (a < b)[16:])),
    *each(["int4"], "(a < b).to_uint64(1)", lambda a, b: number((a < b)[64:]).to_bytes(8, "little")),
    *each(["int8"], "aie::mask<64>::from_uint32(5, 1u << 31)", lambda a, b: np.isin(range(64), [0, 2, 63])),
    *each(["int8"], "aie::mask<128>::from_uint64(1ull << 40, 2)", lambda a, b: np.isin(range(128), [40, 65])),
    *each(RAW, "aie::mask<2 * N>::from_masks(a < b, a > b)", lambda a, b: (a < b, a > b)),
    *each(RAW, "[&] { aie::mask<N> m; m.set(n), m.set(3), m.set(4), m.clear(3); return m; }()",
          lambda a, b, n: np.isin(range(len(a)), [n, 4]), lanes),
    # Raw intrinsics.
    *each(RAW, "std::pair(a * b, a * 3)", lambda a, b: (a * b, a * 3)),
    *each(RAW, "[](v32int16 same_bits) { return same_bits; }(a)", lambda a, b: a),
    *each(RAW, "std::tuple(::add(a, b), ::sub(a, b), ::max(a, b), ::min(a, b))",
          lambda a, b: (a + b, a - b, larger(a, b), smaller(a, b))),
    *each(RAW, "std::tuple(band(a, b), bor(a, b), bxor(a, b), bneg(a))", lambda a, b: (a & b, a | b, a ^ b, ~a)),
    *each(RAW, "std::tuple(::neg(a), ::abs(a))", lambda a, b: (-a, abs(a))),
    *each(RAW, "std::tuple(ne(a, b), ltz(a), gtz(a), eqz(a))", lambda a, b: (a != b, a < 0, a > 0, a == 0)),
    *each(RAW, "(unsigned long long)::lt(a, b)", lambda a, b: number(a < b).to_bytes(8, "little")),
    *each(RAW, "std::tuple(sel(a, b, 0x8002), sel(a, b, lt(a, b)))",
          lambda a, b: (np.where(np.isin(range(len(a)), [1, 15]), b, a), larger(a, b))),
    *each(RAW, "addsub(a, b, 6)", lambda a, b: np.where(np.isin(range(len(a)), [1, 2]), a - b, a + b)),
    *each(["int16"], with_bits("max_lt"), lambda a, b: (larger(a, b), a < b)),
    *each(["int16"], with_bits("min_ge"), lambda a, b: (smaller(a, b), a >= b)),
    *each(["int16"], with_bits("sub_lt"), lambda a, b: (a - b, a < b)),
    *each(["int16"], with_bits("sub_ge"), lambda a, b: (a - b, a >= b)),
    *each(["int16"], with_bits("maxdiff_lt"), lambda a, b: (np.maximum(a - b, 0), a < b)),
    *each(RAW, "std::tuple(ext_elem(a, n), extract_elem(b, n), broadcast_elem(a, n))",
          lambda a, b, n: (a[n], b[n], np.full_like(a, a[n])), lanes),
    *each(RAW, "insert(upd_elem(a, n, s), 2, s)",
          lambda a, b, n: np.where(np.isin(range(len(a)), [n, 2]), b[1], a), lanes),
    *each(["int16"], "insert(set_v32int16(1, extract_v16int16(a, 0)), 0, extract_v16int16(b, 1))",
          lambda a, b: (b[16:], a[:16])),
    *each(["int16"], "std::tuple(broadcast_s16(s), broadcast_to_v32int16(a.extract<2>(0)))",
          lambda a, b: (np.full(32, b[1]), np.tile(a[:2], 16))),
    *each(["bfloat16"], "std::tuple(broadcast_one_to_v32bfloat16(), broadcast_zero_bfloat16())",
          lambda a, b: (np.ones(32), np.zeros(32))),
    *each(["float"], "broadcast_to_v16accfloat(s)", lambda a, b: np.full(16, b[1])),
    *each(["float"], "v16int32(v16accfloat(a))", lambda a, b: a),
    *each(RAW, "shift(a, b, n)", lambda a, b, n: np.append(a[n:], b[:n]), shifts),
    *each(["int32"], "shift_bytes(a, b, n)", lambda a, b, n: stored([a, b], "int32")[n : n + 64], lambda a: [0, 3, 63]),
]  # fmt: skip


def as_bytes(expected, name):
    if isinstance(expected, tuple):
        return b"".join(as_bytes(part, name) for part in expected)
    if isinstance(expected, bytes):
        return expected
    values = np.asarray(expected).ravel()
    return stored(values, None if values.dtype == bool else name)


@pytest.mark.parametrize(("run", "name", "definition", "ns"), CASES)
def test_an_operation_follows_its_definition(run, name, definition, ns):
    for a, b in operands(name):
        for n in ns(a) if ns else [None]:
            expected = definition(a, b) if n is None else definition(a, b, n)
            outcome = run(stored(a, name) + stored(b, name), n or 0)
            assert (outcome.emitted, outcome.log) == (as_bytes(expected, name), ""), (a, b, n)


ROUNDINGS = [FLOOR, CEIL, TIES_TO_EVEN]
WIDE = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]


def scaled(types, expression, exact, result=lambda name: name):
    return [
        pytest.param(SNIPPETS.add(f"emit({expression})", name), name, exact, result(name), id=f"{expression}-{name}")
        for name in types
    ]


def half_as_wide(name):
    return name.rstrip("0123456789") + str(bits_of(name) // 2)


@pytest.mark.parametrize(
    ("run", "name", "exact", "result"),
    [
        *scaled(WIDE, "aie::saturating_add(a, b)", lambda x, y: x + y),
        *scaled(WIDE, "aie::saturating_sub(a, b)", lambda x, y: x - y),
        *scaled(WIDE, "aie::upshift(a, 3)", lambda x, y: x * 8),
        *scaled(WIDE, "aie::downshift(a, 1)", lambda x, y: x // 2),
        *scaled(["int16"], "aie::logical_downshift(a, 2)", lambda x, y: x % 2**16 // 4, lambda name: "uint16"),
        *scaled(WIDE, "aie::pack(a)", lambda x, y: x, half_as_wide),
        *scaled(["int16"], "pack(a, false)", lambda x, y: x % 2**16, lambda name: "uint8"),
    ],
)
def test_an_operation_through_an_accumulator_saturates_by_the_mode_and_does_not_round(run, name, exact, result):
    low, high = limits(result)
    bounds = {WRAP: (-(2**62), 2**62), CLAMP: (low, high), SYMMETRIC: (-high if low else 0, high)}
    for (a, b), rounding, saturation in itertools.product(operands(name), ROUNDINGS, bounds):
        outcome = run(stored(a, name) + stored(b, name), rounding=rounding, saturation=saturation)
        assert outcome.emitted == stored(np.clip(exact(a, b), *bounds[saturation]), result), (rounding, saturation)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (SNIPPETS.add("emit(a[32])"), "uses lane 32 of a vector that has 32"),
        (SNIPPETS.add("a.set(s, n - 1)"), "uses lane -1 of a vector that has 32"),
        (SNIPPETS.add("a.extract<8>(4)"), "uses part 4 of a vector that has 4"),
        (SNIPPETS.add("a.insert(2, b.extract<16>(0))"), "uses part 2 of a vector that has 2"),
        (SNIPPETS.add("(a < b).test(32)"), "uses mask bit 32"),
        (SNIPPETS.add("aie::shuffle_up(a, 33)"), "by more than its 32 lanes"),
        (SNIPPETS.add("aie::shuffle_down(a, 33)"), "by more than its 32 lanes"),
        (SNIPPETS.add("aie::transpose(a, 4, 4)"), "transposes 32 lanes as a matrix of 4 by 4"),
        (SNIPPETS.add("aie::interleave_zip(a, b, 3)"), "aie::interleave_zip with chunks of 3"),
        (SNIPPETS.add("aie::filter_odd(a, 32)"), "aie::filter_odd with chunks of 32"),
        (SNIPPETS.add("shuffle(a, b, 48)"), "shuffles in mode 48"),
    ],
)
def test_an_argument_out_of_range_is_a_fault(run, message):
    outcome = run()
    assert outcome.emitted is None
    assert message in outcome.log


@pytest.mark.parametrize("run", [SNIPPETS.add(code, "float") for code in ["aie::max(b, a)", "aie::reduce_min(a)"]])
def test_a_comparison_with_nan_is_pointed_out(run):
    assert run(stored([1, np.nan], "float")).log.startswith("notice a vector comparison with NaN;")
