import struct

import gguf
import ml_dtypes
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Kind
from weights.samples import assert_same_bits, bytes_at, normal, random_bits, refusal_of, write_gguf

from aiefold import open_tensors


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def random_blocks(kind, rows=(3,), blocks=2):
    return random_bits(np.uint8, (*rows, blocks * gguf.GGML_QUANT_SIZES[kind][1]), kind.value), kind


@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_plain_tensors_equal_the_library(path, alignment):
    types = ["f2", "f4", "f8", "i1", "i2", "i4", "i8"]
    arrays = {dtype: random_bits(dtype, (2, 3, 5), seed) for seed, dtype in enumerate(types)}
    halves = normal((3, 7), dtype=ml_dtypes.bfloat16)
    write_gguf(path, {**arrays, "bf16": (halves.view(np.uint8), Kind.BF16)}, alignment)
    source, library = open_tensors(path), gguf.GGUFReader(path)
    assert list(source) == [*types, "bf16"]
    for expected in library.tensors:
        tensor = source[expected.name]
        assert tensor.read().tobytes() == bytes_at(tensor.spans[0]) == expected.data.tobytes()
        assert tensor.spans[0].data_start == library.data_offset
        assert_same_bits(tensor.read(), arrays.get(expected.name, halves))


@pytest.mark.parametrize("kind", [Kind.Q4_0, Kind.Q4_1, Kind.Q5_0, Kind.Q8_0, Kind.Q4_K, Kind.Q6_K])
@pytest.mark.parametrize("rows", [(), (5,), (2, 3)])
def test_quantized_tensors_equal_the_library(path, kind, rows):
    write_gguf(path, {"lead": normal(3), "w": random_blocks(kind, rows)})
    stored = gguf.GGUFReader(path).tensors[1].data
    tensor = open_tensors(path)["w"]
    assert (tensor.dtype, tensor.shape) == (kind.name, (*rows, 2 * gguf.GGML_QUANT_SIZES[kind][0]))
    with np.errstate(all="ignore"):
        assert_same_bits(tensor.read(), gguf.dequantize(stored, kind))
    assert_same_bits(open_tensors(path, raw=True)["w"].read(), stored)


def test_q4_codes_scales_and_minimums_are_kept(path):
    codes = bytes(low | (15 - low) << 4 for low in range(16))
    q4_0 = np.frombuffer(struct.pack("<e", 0.5) + codes, np.uint8)[None]
    q4_1 = np.frombuffer(struct.pack("<ee", 0.25, -3) + codes, np.uint8)[None]
    source = open_tensors(write_gguf(path, {"a": (q4_0, Kind.Q4_0), "b": (q4_1, Kind.Q4_1)}))
    a, b = source["a"].read_quantized(), source["b"].read_quantized()
    assert a.codes.tolist() == b.codes.tolist() == [[*range(16), *reversed(range(16))]]
    assert (a.scales.tolist(), a.zero_points.tolist(), a.minimums) == ([[0.5]], [[8]], None)
    assert (b.scales.tolist(), b.zero_points.tolist(), b.minimums.tolist()) == ([[0.25]], [[0]], [[-3]])
    assert (a.scales.dtype, a.group_size, a.bits) == (np.float16, 32, 4)


def test_a_type_that_the_library_cannot_decode_says_so(path):
    write_gguf(path, {"w": random_blocks(Kind.Q8_K)})
    assert "is Q8_K, which the gguf package cannot decode" in refusal_of(open_tensors(path).tensor, "w")


def test_big_endian_is_refused(path):
    write_gguf(path, {"w": normal(4)}, endianess=gguf.GGUFEndian.BIG)
    assert "big-endian GGUF is not supported" in refusal_of(open_tensors, path)


@pytest.mark.parametrize(
    ("after", "skip", "value", "message"),
    [
        (b"GGUF", 4, 2**60, "claims 1,152,921,504,606,846,976 tensors"),
        (b"tokenizer.ggml.scores", 8, 2**60, "truncated"),
        (b"tokenizer.ggml.tokens", 8, 2**60, "truncated"),
        (b"second", 4, 2**40, "truncated"),
        (b"second", 16, 0, "tensors overlap"),
        (b"second", 16, 36, "is not a multiple of 32"),
        (b"second", 16, 2**64 - 32, "overflow"),
    ],
)
def test_a_damaged_number_is_refused(path, after, skip, value, message):
    content = bytearray(write_gguf(path, {"first": normal(8), "second": normal(4)}).read_bytes())
    struct.pack_into("<Q", content, content.index(after) + len(after) + skip, value)
    path.write_bytes(content)
    assert message in refusal_of(open_tensors, path)


def test_every_truncation_is_refused(path):
    content = write_gguf(path, {"w": normal(8)}).read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        assert "truncated" in refusal_of(open_tensors, path)


def test_codes_whose_scale_is_another_tensor_are_refused(tmp_path):
    blocks = (np.zeros((2, 36), np.uint8), Kind.NVFP4)
    gain = np.ones(1, np.float32)
    tensors = {"up.weight": blocks, "up.scale": gain, "norm.weight": gain, "norm.scale": gain}
    source = open_tensors(write_gguf(tmp_path / "a.gguf", tensors))
    assert "its scale in 'up.scale'" in refusal_of(source.tensor, "up.weight")
    assert source["norm.weight"].read().tolist() == [1]
