import json
import os
import struct

import ml_dtypes
import numpy as np
import pytest
import safetensors
from weights.samples import (
    assert_same_bits,
    bytes_at,
    entry,
    normal,
    random_bits,
    refusal_of,
    write_header,
    write_json,
    write_safetensors,
    write_shards,
)

from aiefold import UnavailableTensorError, open_tensors

TYPES = [
    *(np.dtype(code) for code in ("?", "F", "e", "f", "d", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")),
    np.dtype(ml_dtypes.bfloat16),
    *(np.dtype(f"float8_{kind}") for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
]
SHAPES = [(), (7,), (3, 5), (2, 3, 4), (0, 3)]
SECOND_SHARD = "model-00002-of-00002.safetensors"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("padding", [0, 1, 3, 8, 4097])
def test_every_type_equals_the_library(path, padding):
    cases = [(dtype, shape) for dtype in TYPES for shape in SHAPES]
    arrays = {f"{dtype}{shape}": random_bits(dtype, shape, seed) for seed, (dtype, shape) in enumerate(cases)}
    content = write_safetensors(path, arrays, {"format": "pt"}).read_bytes()
    data_start = 8 + struct.unpack_from("<Q", content)[0]
    write_header(path, content[8:data_start] + b" " * padding, content[data_start:])

    source = open_tensors(path)
    assert sorted(source) == sorted(arrays)
    for name, expected in safetensors.deserialize(path.read_bytes()):
        values, [span] = source[name].read(), source[name].spans
        assert values.tobytes() == bytes_at(span) == bytes(expected["data"])
        assert span.data_start == data_start + padding
        assert values.flags.aligned
        assert_same_bits(values, arrays[name])


def test_offsets_counted_from_byte_8_give_plausible_wrong_values(path):
    write_safetensors(path, {"first": normal((64, 8), 1), "second": normal((64, 8), 2)})
    content = path.read_bytes()
    header = json.loads(content[8 : 8 + struct.unpack_from("<Q", content)[0]])
    first, last = header["second"]["data_offsets"]
    from_byte_8 = np.frombuffer(content[8 + first : 8 + last], np.float32).reshape(64, 8)

    with safetensors.safe_open(path, "numpy") as library:
        expected = library.get_tensor("second")
    assert abs(from_byte_8).max() < 5
    assert (from_byte_8 != expected).all()
    assert_same_bits(open_tensors(path)["second"].read(), expected)


def test_a_large_tensor_is_a_read_only_map(path):
    arrays = {"a": normal(3, 1), "b": normal((600, 700), 2)}
    values = open_tensors(write_safetensors(path, arrays))["b"].read()
    assert_same_bits(values, arrays["b"])
    assert not values.flags.writeable
    with path.open("r+b") as stream:
        stream.seek(-4, os.SEEK_END)
        stream.write(struct.pack("<f", 42))
    assert values[-1, -1] == 42


def test_fp4_has_its_first_value_in_the_low_nibble(path):
    write_header(path, {"w": entry("F4", [2, 2], 0, 2)}, bytes([0x21, 0xF7]))
    assert open_tensors(path)["w"].read().astype(float).tolist() == [[0.5, 1], [6, -6]]


def test_an_unknown_type_spoils_only_its_tensor(path):
    write_header(path, {"q": entry("Q4NX", [32, 256], 0, 3), "w": entry("U8", [2], 3, 5)}, b"abcde")
    described = open_tensors(path).describe()
    assert described["w"].read().tobytes() == b"de"
    assert isinstance(described["q"], UnavailableTensorError)
    assert "'q' has the type 'Q4NX'" in described["q"].message


@pytest.mark.parametrize(
    ("header", "data_bytes", "message"),
    [
        (b"{'a': 1}", 0, "the header is not JSON: Expecting property name"),
        (b'{"\xff": 1}', 0, "byte 0xFF is not UTF-8"),
        (b"[" * 100_000, 0, "the header is not JSON"),
        (b"[]", 0, "not a JSON object"),
        (b'{"a": 1, "a": 2}', 0, "has the key 'a' more than once"),
        ({"__metadata__": {"a": 1}}, 0, "__metadata__ is not a table of strings"),
        ({"a": entry("F32", [3], 0, 8)}, 8, "F32 [3], which takes 12 bytes, but its data_offsets span 8"),
        ({"a": entry("F32", [2], 0, 8)}, 7, "truncated: 'a' needs the file to have"),
        ({"a": entry("F32", [2], 0, 8)}, 9, "its offsets cannot be trusted"),
        ({"a": entry("U8", [4], 0, 4), "b": entry("U8", [4], 3, 7)}, 7, "tensors overlap: 'a' has bytes"),
        ({"a": entry("U8", [4], 0, 4), "b": entry("U8", [4], 0, 4)}, 4, "tensors overlap"),
        ({"a": entry("U8", [4], -4, 0)}, 0, "two rising data_offsets"),
        ({"a": entry("U8", [4], 0.0, 4.0)}, 4, "two rising data_offsets"),
        ({"a": entry("U8", [-2, -2], 0, 4)}, 4, "a valid shape"),
        ({"a": entry("U8", [True], 0, 1)}, 1, "a valid shape"),
        ({"a": entry("U8", [0, 2**70], 0, 0)}, 0, "a valid shape"),
        ({"a": entry("U8", [1] * 100, 0, 1)}, 1, "a valid shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_is_refused(path, header, data_bytes, message):
    assert message in refusal_of(open_tensors, write_header(path, header, bytes(data_bytes)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "truncated: 8 bytes are needed and it has 0"),
        (struct.pack("<Q", 100) + b'{"a":', "truncated: the header needs 100 bytes and 5 follow"),
        (struct.pack("<Q", 2**60) + b"{}", "a header length of 1,152,921,504,606,846,976 bytes"),
        (b"<!DOCTYPE html>", "not a safetensors file: it starts with b'<!DOCTYP'"),
    ],
)
def test_a_bad_start_is_refused(path, content, message):
    path.write_bytes(content)
    assert message in refusal_of(open_tensors, path)


def test_a_header_length_that_omits_the_padding_is_refused(path):
    header = json.dumps({"a": entry("U8", [4], 0, 4)}).encode()
    write_header(path, header, b"    data")
    assert "its offsets cannot be trusted" in refusal_of(open_tensors, path)


def test_a_file_replaced_after_opening_is_refused(path):
    tensor = open_tensors(write_safetensors(path, {"a": normal(4)}))["a"]
    write_safetensors(path, {"longer name": normal(40)})
    assert "changed after its header was read" in refusal_of(tensor.read)


@pytest.mark.parametrize("name", ["", "model.safetensors.index.json"])
def test_shards_read_as_one_source(tmp_path, name):
    arrays = write_shards(tmp_path)
    source = open_tensors(tmp_path / name)
    assert list(source) == list(arrays)
    for name, expected in arrays.items():
        assert_same_bits(source[name].read(), expected)
    assert source["layer.3.weight"].spans[0].file.endswith(SECOND_SHARD)


def test_a_missing_shard_fails_the_listing_but_not_other_shards(tmp_path):
    arrays = write_shards(tmp_path)
    (tmp_path / SECOND_SHARD).unlink()
    source = open_tensors(tmp_path)
    assert_same_bits(source["layer.0.weight"].read(), arrays["layer.0.weight"])
    assert f"the shard '{SECOND_SHARD}' is missing" in refusal_of(source.describe)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ({}, "it has no weight_map"),
        ({"weight_map": {"a": "../other.safetensors"}}, "no file of this folder"),
        ({"weight_map": {"a": "/other.safetensors"}}, "no file of this folder"),
        ({"weight_map": {"a": 3}}, "no file of this folder"),
        ({"weight_map": {"a": SECOND_SHARD}}, f"puts 'a' in '{SECOND_SHARD}', which has no such tensor"),
    ],
)
def test_a_bad_index_is_refused(tmp_path, index, message):
    write_shards(tmp_path)
    write_json(tmp_path / "model.safetensors.index.json", index)
    assert message in refusal_of(lambda: open_tensors(tmp_path).describe())


def test_a_single_file_beside_an_index_must_be_in_it(tmp_path, path):
    write_shards(tmp_path)
    write_safetensors(path, {"a": normal(4)})
    assert "are different checkpoints; name one" in refusal_of(open_tensors, tmp_path)
    write_json(tmp_path / "model.safetensors.index.json", {"weight_map": {"a": path.name}})
    assert_same_bits(open_tensors(tmp_path)["a"].read(), normal(4))
