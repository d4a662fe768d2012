"""Whatever the bytes, the decoder reads them faithfully or refuses them."""

import tracemalloc

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streams import simulator as sim

from aiefold import AiefoldError, disassemble, emit, stream_as_mlir, verify
from aiefold.lower.stream.listing import as_text

OPS = [
    sim.bd(0, length=24, wrap0=4, wrap1=3, step1=7, step2=63, turn_wrap=2, turn_step=9, cache=2, use_next=1, next=1),
    sim.patch(0, 1, 64),
    sim.bd(1, length=8, cache=2, burst=3),
    sim.patch(1, 5, 2**31),
    [3, 0, 0x1D210, 0, 0xF00, 0x1F00, 28],
    sim.push(0, repeat=2, token=1),
    sim.wait(),
    sim.bd(2, row=sim.MEM, length=16, address=0x20000, wrap0=2, wrap1=2, wrap2=2),
    sim.push(2, row=sim.MEM),
    sim.bd(3, row=sim.CORE, length=4, address=256),
    sim.push(3, row=sim.CORE, direction=sim.S2MM),
    [1, 0, 0x200400, 24, 7, 8],
    [4, 0, 0x1D228, 0, 0, 0x78, 32, 0],
    [5],
    [0x106],
    [0x10008, 64, 0, 0],
    [0x0A, 16, 0, 0],
    [0x1010C, 4, 0x1D004],
    [0x83, 12, 1],
]
VALID = sim.stream(*OPS)
WORDS = st.one_of(st.integers(0, 64), st.integers(0, 2**32 - 1), st.sampled_from([2**31, 2**32 - 4, 2**32 - 1]))


def check(data, binary):
    """Whether it was read."""
    try:
        as_text(disassemble(data))
    except AiefoldError as error:
        assert error.position.byte is not None or error.position.line
        return False
    as_text(disassemble(data, raw=True))
    if binary is not None:
        assert emit(stream_as_mlir(data)) == binary
    assert verify(data, data)
    return True


def test_every_kind_of_instruction():
    assert check(VALID, VALID)


@given(st.binary(max_size=80), st.sampled_from([b"", VALID[:8], VALID[:16], b"06040100\n"]))
def test_random_bytes(data, start):
    check(start + data, None)


@settings(max_examples=500)
@given(st.randoms(use_true_random=False), st.lists(WORDS, min_size=1, max_size=3), st.booleans())
def test_changed_words(rng, values, in_hex):
    words = sim.unpack(VALID)
    for value in values:
        at = rng.randrange(len(words))
        words[at] = value if rng.random() < 0.4 else words[at] ^ 1 << rng.randrange(32)
    data = sim.pack(words)
    check(sim.as_hex(data) if in_hex else data, data)


@pytest.mark.parametrize("index", range(len(OPS)))
def test_each_word_at_its_extremes(index):
    for at in range(len(OPS[index])):
        for value in (0, 2**31, 2**32 - 1, OPS[index][at] | 0xFFFFFF00, OPS[index][at] | 0xFE000000):
            data = sim.stream([*OPS[index][:at], value, *OPS[index][at + 1 :]], sim.push(0))
            check(data, data)


@given(st.integers(0, len(VALID) * 2), st.integers(0, 12), st.binary(max_size=4))
def test_edited_hex_text(at, dropped, inserted):
    text = sim.as_hex(VALID)
    check(text[:at] + inserted + text[at + dropped :], None)


def test_every_truncation_is_refused():
    for length in range(len(VALID)):
        with pytest.raises(AiefoldError) as caught:
            disassemble(VALID[:length])
        assert caught.value.position.byte <= length


@pytest.mark.parametrize("word", range(2, 9))
def test_no_length_field_is_allocated(word):
    words = sim.unpack(sim.stream(sim.bd(0, length=8), sim.patch(0, 0, 0), sim.push(0, repeat=255)))
    words[word] = 2**32 - 4
    tracemalloc.start()
    try:
        check(sim.pack(words), None)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "respell",
    [
        bytes.lower,
        bytes.rstrip,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"\n" + text.replace(b"\n", b" \n\n"),
        lambda text: b"".join(b"0x" + line for line in text.splitlines(keepends=True)),
    ],
)
def test_hex_text_as_editors_save_it(respell):
    assert check(respell(sim.as_hex(VALID)), VALID)
