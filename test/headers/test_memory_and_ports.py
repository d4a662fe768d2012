"""Loads, iterators, tables, shuffle modes and the core's ports, on both generations of the hardware."""

import itertools
import re
import subprocess

import numpy as np
import pytest
from header_snippets import CLAMP, INCLUDE, TIES_TO_EVEN, TYPES, Snippets, compiler, stored

SNIPPETS = {20: Snippets(20), 21: Snippets(21)}
AIE2 = SNIPPETS[20]
RAMP = np.arange(512, dtype=np.int16)
#: As rows of eight lanes, which are 128 bits.
ROWS = RAMP.reshape(-1, 8)
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("run", "lanes", "alignment_bytes", "access"),
    [
        (SNIPPETS[arch].add(code, lanes=lanes), lanes, alignment, access)
        for arch, lanes, alignment in [
            (20, 8, 16),
            (20, 16, 32),
            (20, 64, 32),
            (21, 16, 32),
            (21, 32, 64),
            (21, 64, 64),
        ]
        for access, code in {
            "reads": "emit(aie::load_v<N>(p + n))",
            "writes": "aie::store_v(p + n, V{})",
            "iterates": "emit(*aie::begin_vector<N>(p + n))",
        }.items()
    ],
)
def test_a_vector_access_needs_the_hardwares_alignment(run, lanes, alignment_bytes, access):
    for first in [0, 1, 4, 8, 16, 24, 32, 96]:
        outcome = run(stored(RAMP), first)
        if 2 * first % alignment_bytes:
            assert (outcome.emitted, outcome.memory) == (None, stored(RAMP))
            assert re.match(f"{access} .*misaligned .* {2 * first % alignment_bytes} past", outcome.log)
        elif access == "writes":
            assert outcome.memory == stored(RAMP * ((first > RAMP) | (first + lanes <= RAMP)))
        else:
            assert outcome.emitted == stored(RAMP[first : first + lanes])


def popped(stream, count):
    return f"auto in = {stream}; for (int i = 0; i < {count}; ++i) emit(in.pop())"


def walked(iterator, count):
    return f"auto it = {iterator}; for (int i = 0; i < {count}; ++i) emit(*it++)"


def tensor(*dims, unit=""):
    listed = ", ".join(f"aie::tensor_dim({size}, {step})" for size, step in dims)
    return f"aie::make_tensor_buffer_stream(p, aie::make_tensor_descriptor{unit}<T, N>({listed}))"


def visits(*dims):
    return [np.dot(index, [step for _, step in dims]) for index in np.ndindex(*(size for size, _ in dims))]


def stepped(dims, step, count):
    return f"auto d = {dims}; for (int i = 0; i < {count}; ++i, p = {step}(p, d)) emit(*p)"


READS = {
    "emit(aie::load_v(p))": RAMP[:32],
    "emit(aie::load_unaligned_v<N>(p + 3))": RAMP[3:11],
    "emit(aie::load_unaligned_v<N>(p + 4, 4))": RAMP[4:12],
    "emit(aie::load_floor_v<N>(p + 15)), emit(aie::load_floor_v<N>(p + 31, 16))": ROWS[[1, 2]],
    "emit(aie::load_floor_bytes_v<N>(p + 63, 64))": ROWS[4],
    walked("aie::cbegin_restrict_vector<N>(p + 8)", 3): ROWS[1:4],
    walked("aie::cbegin_unaligned_vector<N>(p + 1)", 2): RAMP[1:17],
    "auto it = aie::begin_vector<N>(p) + 5; emit(it[2]), emit(*--it), emit(*it--), emit(*(it -= 2))":
        ROWS[[7, 4, 4, 1]],
    "for (auto it = aie::begin_vector<N>(p), end = it + 2; it != end; ++it) emit(it->get(1)), emit(T(end - it))":
        [1, 2, 9, 1],
    walked("aie::begin_circular<3>(p)", 5): [0, 1, 2, 0, 1],
    walked("aie::cbegin_circular(p + 1, 2)", 3): [1, 2, 1],
    walked("aie::begin_random_circular<4>(p + 2, p) - 7", 3): [3, 0, 1],
    walked("aie::begin_vector_circular<N, 24>(p)", 5): ROWS[[0, 1, 2, 0, 1]],
    walked("aie::cbegin_vector_random_circular<N>(p, 16) + 3", 2): ROWS[[1, 0]],
    walked("aie::begin(p + 2, 2)", 2): [2, 3],
    popped("aie::vector_input_buffer_stream<T, N>(p + 8)", 2): ROWS[1:3],
    "aie::unaligned_vector_input_buffer_stream<T, N> in(p + 1); in >> a >> b; emit(b)": RAMP[9:17],
    popped(tensor((3, 2)), 3): ROWS[[0, 2, 4]],
    popped(tensor((2, 16), (3, 64), unit="_bytes"), 6): ROWS[visits((2, 1), (3, 4))],
    popped(tensor((2, 1), (3, 0), (4, 5)), 24): ROWS[visits((2, 1), (3, 0), (4, 5))],
    f"auto all = {tensor((2, 1), (1, 0), (2, 20), (2, 2), (3, 5))};"
    f"for (int j = 0; j < 4; ++j) {{ {popped('all.pop()', 6)}; }}":
        ROWS[visits((2, 1), (2, 20), (2, 2), (3, 5))],
    stepped("dims_2d_from_steps(3, 7, 1)", "add_2d_ptr", 9): visits((3, 1), (3, 7)),
    stepped("dims_2d_from_steps(3, 14, 2)", "add_2d_byte", 9): visits((3, 1), (3, 7)),
    stepped("dims_3d_from_steps(2, 9, 3, 1, 50)", "add_3d_ptr", 12): visits((2, 50), (3, 1), (2, 9)),
    "aie::unroll_for<int, 5, 0, -2>([](auto i) { emit(std::integral_constant<T, i>::value); })": [5, 3, 1],
    "aie::unroll_times<2>([&] { emit(*p++); })": [0, 1],
    "aie::unroll_times_2d<2, 3>([](int y, int x) { emit(T(10 * y + x)); })": visits((2, 10), (3, 1)),
    "aie::pipelined_loop<2>(3, [](unsigned i) { emit(T(i)); })": [0, 1, 2],
    "aie::peeled_loop<4, aie::loop_options{2, 2}>(5, [](auto i) {"
    "emit(T(10 * i + i.in_front() + 2 * i.in_loop() + 3 * i.in_back())); })":
        [1, 11, 22, 33, 43],
    "aie::pipelined_loop<4, aie::loop_options{2, 2}>(5, [](auto i) {"
    "if constexpr (i.first_iter() || i.last_iter()) emit(T(i)); })":
        [0, 4],
    "{ aie::scoped_mode m{aie::rounding_mode::ceil}; emit(T(aiefold::rounding())); } emit(T(aiefold::rounding()))":
        [1, 0],
    "V first = {7}, three = {1, 2, 3}; emit(first), emit(three)": [7, *[0] * 7, 1, 2, 3, *[0] * 5],
    "emit(T(clb(1u))), emit(T(clb(0u))), emit(T(clb(-3))), emit(T(clb(1ull << 40)))": [31, 32, 30, 23],
    "using aie::arch; emit(T(arch::is(arch::XDNA2))), emit(T(arch::is(arch::AIE, arch::AIE_ML)))": [0, 1],
    "auto id = aie::tile::current().global_id(); emit(id.col), emit(id.row)": [3, 5],
    "aie::tile::current().set_rounding(aie::rounding_mode::conv_even); emit(T(aiefold::rounding()))": [12],
    "aie::tile::current().set_saturation(aie::saturation_mode::symmetric); emit(T(aiefold::saturation()))": [3],
}  # fmt: skip


@pytest.mark.parametrize(
    ("run", "lanes"), [(AIE2.add(code, lanes=8), lanes) for code, lanes in READS.items()], ids=list(READS)
)
def test_reads_come_in_order(run, lanes):
    assert run(stored(RAMP)).emitted == stored(lanes, "int16")


#: Each writes b and then a, from this lane on.
WRITES = {
    "aie::store_unaligned_v(p + 21, aie::concat(b, a))": 21,
    "aie::store_floor_v(p + 47, aie::concat(b, a))": 32,
    "auto it = aie::begin_restrict_vector<N>(p + 24); *it++ = b, *it = *aie::cbegin_vector<N>(p)": 24,
    "auto it = aie::begin_unaligned_vector<N>(p + 17); *it++ = b, *it = *aie::begin_unaligned_vector<N>(p)": 17,
    "aie::vector_output_buffer_stream<T, N>(p + 40) << b << a": 40,
    "aie::unaligned_vector_output_buffer_stream<T, N> out(p + 19); out.push(b), out.push(a)": 19,
}


@pytest.mark.parametrize(
    ("run", "first"), [(AIE2.add(code, lanes=8), first) for code, first in WRITES.items()], ids=list(WRITES)
)
def test_writes_change_nothing_else(run, first):
    assert run(stored(RAMP)).memory == stored(np.concatenate([RAMP[:first], ROWS[1], ROWS[0], RAMP[first + 16 :]]))


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (AIE2.add("aie::load_unaligned_v<N>(p + 2, 8)"), "4 past a multiple of 16"),
        (AIE2.add("aie::vector_input_buffer_stream<T, N>(p + 2).pop()"), "misaligned"),
        (AIE2.add("aie::begin_vector_circular<N, 48>(p)"), "a circle of 96 bytes at byte 0, in steps of 64"),
        (AIE2.add("aie::pipelined_loop<4, aie::loop_options{2, 2}>(3, [](int) {})"), "4 iterations off a loop of 3"),
    ],
)
def test_a_broken_promise_is_a_fault(run, message):
    outcome = run()
    assert outcome.emitted is None
    assert message in outcome.log


def laid_out(entries, arch):
    """512 bytes of entries as a table: each run of 128 bits, or 256 on AIE2P, stands twice."""
    return np.frombuffer(stored(entries), np.uint8).reshape(-1, 16 if arch == 20 else 32).repeat(2, axis=0).tobytes()


def with_table(keys, entries, arch):
    return stored(keys).ljust(128, b"\0") + 2 * laid_out(entries, arch)


def table(types, entries):
    return f"aie::lut<4, {types}> table({entries}, memory + 128, memory + 1152)"


def approximation(types, entries, arguments):
    return f"{table(types, entries)}; emit(aie::linear_approx<T, decltype(table)>(table, {arguments}).compute(a))"


@pytest.mark.parametrize(
    ("run", "arch", "key", "value", "policy", "bias"),
    [
        (
            SNIPPETS[arch].add(
                f"{table(value, 128)};"
                f"emit(aie::parallel_lookup<T, decltype(table), aie::lut_oor_policy::{policy}>(table, n, {bias})"
                ".fetch(a))",
                key,
                lanes=16,
            ),
            arch,
            key,
            value,
            policy,
            bias,
        )
        for arch in SNIPPETS
        for key, value, policy, bias in [
            ("uint8", "int8", "saturate", 0),
            ("uint16", "bfloat16", "truncate", 0),
            ("int16", "int32", "saturate", 64),
            ("int16", "uint16", "truncate", 5),
        ]
    ],
)
def test_a_lookup_gives_the_entry_of_each_key(run, arch, key, value, policy, bias):
    entries = RANDOM.permutation(256).astype(TYPES[value]).astype("int16" if value == "int8" else TYPES[value])
    entries = entries[: 512 // entries.itemsize]
    for step_bits, _ in itertools.product([0, 1, 3, 7], range(8)):
        keys = np.append([-(2**15), 2**15 - 1, 127, 128], RANDOM.integers(-200, 200, 12) << step_bits).astype(key)
        index = (keys.astype(int) >> step_bits) + bias
        index = index % 128 if policy == "truncate" else index.clip(0, 127)
        assert run(with_table(keys, entries, arch), step_bits).emitted == stored(entries[index], value)


LOOKUP = AIE2.add(f"{table('T', 256)}; emit(aie::parallel_lookup<T, decltype(table)>(table, n).fetch(a))", "uint16", 16)


def test_a_lookup_rounds_a_quarter_of_an_entry_by_the_mode():
    memory = with_table(np.array([223, 224, 255] + [0] * 13, np.uint16), RAMP[:256], 20)
    assert LOOKUP(memory, 8).emitted[:6] == stored([0, 0, 0], "int16")
    assert LOOKUP(memory, 8, TIES_TO_EVEN).emitted[:6] == stored([0, 1, 1], "int16")


def test_four_lanes_read_four_copies_of_a_table():
    copies = np.repeat([[0, 1], [2, 3]], 8, axis=1).astype(np.uint16)
    memory = bytes(128) + stored(np.tile(copies, 32))
    assert LOOKUP(memory).emitted == stored([0, 1, 2, 3] * 4, "int16")


@pytest.mark.parametrize(
    ("run", "arch", "entry"),
    [
        (
            SNIPPETS[arch].add(
                f"v64int8 low, high; load_lut_2x_{name}(memory + 640, memory + 1664, a, low, high);"
                f"emit(low), emit(high); load_lut_{name}(memory + 640, memory + 1664, a, high); emit(high)",
                "int32",
            ),
            arch,
            np.dtype(entry),
        )
        for arch in SNIPPETS
        for name, entry in {"int8": "u2", "int16": "u4", "int32": "u8", "float": "u8"}.items()
    ],
)
def test_a_raw_load_begins_with_the_entry_at_half_its_offset(run, arch, entry):
    entries = RANDOM.integers(0, 256, 512, np.uint8).view(entry)
    offsets = np.append([-512, 511], RANDOM.integers(-512, 512, 14)).astype(np.int32)
    loaded = np.frombuffer(run(with_table(offsets, entries, arch)).emitted, entry).reshape(24, -1)
    assert list(loaded[:, 0]) == list(np.resize(entries[(offsets + 512) // 2 // entry.itemsize], 24))


@pytest.mark.parametrize(
    ("run", "arch", "name", "coefficient"),
    [
        (SNIPPETS[arch].add(approximation(coefficient, 16, "4, n, 2"), name, 16), arch, name, coefficient)
        for arch in SNIPPETS
        for name, coefficient in [("int8", "int8"), ("int16", "int16"), ("int16", "int32")]
    ],
)
def test_an_integer_approximation_is_a_line_from_each_entry(run, arch, name, coefficient):
    lines = RANDOM.integers(0, 256, 512, np.uint8).view(coefficient).reshape(-1, 2)
    x = np.append([-128, -1, 0, 15, 16, 127], RANDOM.integers(-128, 128, 10))
    for bias in [8, 3, 12]:
        slope, offset = lines[(x // 16 + bias).clip(0, 15)].astype(int).T
        outcome = run(with_table(x.astype(name), lines, arch), bias, saturation=CLAMP)
        assert outcome.emitted == stored((4 * offset + slope * (x % 16)).astype("i4" if name == "int8" else "i8"))


@pytest.mark.parametrize(
    ("run", "arch"),
    [(SNIPPETS[arch].add(approximation("float, T", 32, "-2, 16"), "bfloat16", 16), arch) for arch in SNIPPETS],
)
def test_a_float_approximation_is_a_line_through_the_whole_input(run, arch):
    lines = RANDOM.integers(1, 100, (64, 2)).astype(np.float32)
    x = np.array([-1024, -4.25, -4, -3.875, -0.25, -0.125, 0, 0.125, 0.25, 1, 1.75, 3.5, 3.75, 4, 100, 1024])
    slope, offset = lines[(np.floor(4 * x).astype(int) + 16).clip(0, 31)].T
    assert run(with_table(x.astype(TYPES["bfloat16"]), lines, arch)).emitted == stored(slope * x + offset, "float")


#: In the order of their codes. The last six are new in AIE2P.
MODES = """
    T8_64x2_lo T8_64x2_hi T16_32x2_lo T16_32x2_hi T32_16x2_lo T32_16x2_hi T64_8x2_lo T64_8x2_hi T128_4x2_lo
    T128_4x2_hi T256_2x2_lo T256_2x2_hi T128_2x4_lo T128_2x4_hi T64_2x8_lo T64_2x8_hi T32_2x16_lo T32_2x16_hi
    T16_2x32_lo T16_2x32_hi T8_2x64_lo T8_2x64_hi T512_1x2_lo T512_1x2_hi T16_16x4_lo T16_16x4_hi T16_4x16_lo
    T16_4x16_hi T16_8x4 T16_4x8 T32_8x4_lo T32_8x4_hi T32_4x8_lo T32_4x8_hi T32_4x4 T8_8x8 T8_16x4 T8_4x16
    T16_1x2_flip T16_4x4 T16_4x2 T16_2x4 T16_8x2 T16_2x8 T16_16x2 T16_2x16 T8_8x4 T8_4x8 T32_8x2 T32_2x8 T64_4x2
    T64_2x4 T16_8x8_lo T16_8x8_hi
"""
SHUFFLE = SNIPPETS[21].add(
    f"const unsigned codes[] = {{{', '.join(MODES.split())}}}; emit(shuffle(a, b, n)), emit(codes[n])"
)
ALIASES = AIE2.add(
    "emit(shuffle_T16_8x2), emit(INTLV_lo_8o16), emit(INTLV_hi_64o128), emit(DINTLV_lo_16o32), emit(DINTLV_hi_256o512)"
)


@pytest.mark.parametrize(("code", "mode"), list(enumerate(MODES.split())))
def test_a_shuffle_mode_transposes_what_its_name_says(code, mode):
    bits, rows, columns = map(int, re.findall(r"\d+", mode))
    matrices = np.arange(128, dtype=np.uint8).reshape(-1, rows, columns, bits // 8)
    moved = stored(matrices[:, :, ::-1] if mode.endswith("flip") else matrices.swapaxes(1, 2))
    half = moved[64:] if mode.endswith("hi") else moved[:64]
    assert SHUFFLE(stored(matrices), code).emitted == half + stored([code], "uint32")


def test_modes_have_other_names():
    assert ALIASES().emitted == stored([42, 20, 15, 2, 11], "uint32")


PORTS = {
    "put_mcd(get_scd_v16int32())": ("get cascade 64;put cascade 64;", 32),
    "put_mcd(get_scd_v16acc64(1), 1)": ("get cascade 128;put cascade 128;", 64),
    "put_mcd(get_scd_v32bfloat16(0), 0)": ("", 0),
    "put_ms(get_ss()), put_ms(get_ss_uint(), 1)": (2 * "get stream 4;put stream 4;", 4),
    "put_ms(get_ss_v16int16())": ("get stream 32;put stream 32;", 16),
    "acquire_greater_equal(48, 2), acquire_equal(3, 1), release(49, -1)": (
        "lock 48 >= 2;lock 3 == 1;lock 49 += -1;",
        0,
    ),
    "acquire_greater_equal(48, 2, 0), acquire_equal(3, 1, 0), release(49, 1, 0)": ("", 0),
    "acquire_greater_equal(p, 0, 2), acquire_equal(p, 3, 1), release(p, 0, 1)": (
        "lock 0 >= 2;lock 3 == 1;lock 0 += 1;",
        0,
    ),
    "aie::tile::current().cycles()": ("notice the cycle counter;", 0),
}


@pytest.mark.parametrize(
    ("run", "log", "lanes"), [(AIE2.add(code), *rest) for code, rest in PORTS.items()], ids=list(PORTS)
)
def test_a_port_goes_through_its_hook(run, log, lanes):
    outcome = run(stored(RAMP))
    assert (outcome.log, outcome.emitted) == (log, stored(RAMP[:lanes]))


PRINT = AIE2.add(
    'aie::print(a, true, "a: "), aie::print(a > 0, true), aie::print_matrix(a, 2, "m "), std::fflush(stdout)',
    "int32",
    4,
)


def test_print_shows_the_lanes(capfd):
    PRINT(stored([-1, 2, 0, 4], "int32"))
    assert capfd.readouterr().out == "a: -1 2 0 4 \n0 1 0 1 \nm -1 2 \n  0 4 \n"


def test_what_is_not_implemented_is_an_error_that_names_it():
    names = ["cint16", "sparse_vector", "interleave_crossover", "get_ss_nb"]
    headers = [
        path.relative_to(INCLUDE) for path in INCLUDE.rglob("*.h*") if path.relative_to(INCLUDE).parts[0] != "aiefold"
    ]
    source = "".join(f"#include <{header}>\n" for header in headers) + (
        "void f() { aie::vector<cint16, 8> c; }  void g() { aie::sparse_vector<int8, 128> s; }\n"
        "void h(v32int16 v, bool ok) { aie::interleave_crossover(v, v, 1); get_ss_nb(ok); }"
    )
    errors = subprocess.run(compiler(21, "-fsyntax-only"), input=source, text=True, capture_output=True).stderr
    reports = [line for line in errors.splitlines() if "error:" in line]
    assert all(line.startswith("<stdin>") for line in reports)
    assert [name for name in names if not any(name in line for line in reports)] == []
