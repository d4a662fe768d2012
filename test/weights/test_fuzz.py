"""Damaged files are refused or read as their library reads them; nothing else may happen."""

import json
import random
from contextlib import suppress

import gguf
import numpy as np
import onnx
import pytest
import safetensors
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from weights import samples
from weights.samples import normal, random_bits

from aiefold import AiefoldError, Tensor, open_tensors

ROUNDS = 1500
ARRAYS = {"a": normal((3, 4), 1), "b": normal(5, 2, np.float16)}


def make_onnx(path):
    parts = {"q": random_bits("u1", (2, 1, 8), 1), "s": normal((2, 1)), "z": random_bits("u1", (2, 1), 2)}
    node = helper.make_node("MatMulNBits", ["x", *parts], ["y"], K=16, N=2, bits=4, block_size=16)
    body = samples.onnx_graph(samples.zeroed(path.parent, parts | {"norm": normal(4)}), [node])
    inline = [numpy_helper.from_array(array, name) for name, array in ARRAYS.items()]
    listed = helper.make_tensor("c", onnx.TensorProto.INT64, [2], [7, 8])
    samples.write_onnx(path, [*inline, listed], [helper.make_node("Loop", [], ["r"], body=body)])


def make_gguf(path):
    samples.write_gguf(path, ARRAYS | {"q": (random_bits("u1", (2, 18), 3), gguf.GGMLQuantizationType.Q4_0)})


def by_safetensors(path, name):
    return bytes(dict(safetensors.deserialize(path.read_bytes()))[name]["data"])


def by_onnx(path, name):
    initializers = onnx.load(path, load_external_data=False).graph.initializer
    return numpy_helper.to_array({tensor.name: tensor for tensor in initializers}[name]).tobytes()


def by_gguf(path, name):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}[name].data.tobytes()


def by_numpy(path, name):
    with path.open("rb") as stream:
        array = np.load(stream) if path.suffix == ".npy" else np.load(stream)[name]
    return array.astype(array.dtype.newbyteorder("=")).tobytes()


FORMATS = {
    "a.safetensors": (lambda path: samples.write_safetensors(path, ARRAYS), by_safetensors),
    "a.onnx": (make_onnx, by_onnx),
    "a.gguf": (make_gguf, by_gguf),
    "a.npy": (lambda path: np.save(path, ARRAYS["a"]), by_numpy),
    "stored.npz": (lambda path: np.savez(path, **ARRAYS), by_numpy),
    "deflated.npz": (lambda path: np.savez_compressed(path, **ARRAYS), by_numpy),
}


def damaged(content, generator):
    content = bytearray(content)
    for _ in range(generator.choice([1, 1, 2, 4])):
        at = generator.randrange(len(content))
        match generator.randrange(6):
            case 0:
                del content[at + 1 : at + generator.choice([2, 9, len(content)])]
            case 1:
                content[at:at] = generator.randbytes(generator.randint(1, 8))
            case 2:
                content[at : at + 8] = generator.choice([0, 2**31, 2**60, 2**64 - 1]).to_bytes(8, "little")
            case 3:
                content[at] = generator.choice(b'0123456789-.,"[]{}()')
            case _:
                content[at] ^= 1 << generator.randrange(8)
    return content


def read_all(path):
    read = {}
    with suppress(AiefoldError):
        source = open_tensors(path, sizes=[4])
        for name in source:
            with suppress(AiefoldError):
                tensor = source[name]
                read[name] = tensor.read()
                assert read[name].shape == tensor.shape
    return read


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FORMATS)
def test_damage_never_crashes_or_misreads(tmp_path, name):
    make, by_library = FORMATS[name]
    path, generator = tmp_path / name, random.Random(name)
    make(path)
    content, refused, compared = path.read_bytes(), 0, 0
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, generator))
        values = read_all(path).get("a")
        if values is None:
            refused += 1
            continue
        try:
            expected = by_library(path, "a")
        except Exception:  # the damage is in a part that only the library looks at
            continue
        assert values.tobytes() == expected
        compared += 1
    assert min(refused, compared) > ROUNDS // 50


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["dtype", "shape", "data_offsets"]), JSON | st.lists(st.integers(-1, 9), max_size=3))
def test_any_json_in_a_safetensors_entry_is_judged_as_the_library_does(tmp_path, key, value):
    header = {"a": samples.entry("U8", [2, 4], 0, 8) | {key: value}}
    path = samples.write_header(tmp_path / "a.safetensors", json.dumps(header).encode(), b"12345678")
    try:
        expected = by_safetensors(path, "a")
    except safetensors.SafetensorError:
        expected = None
    found = None
    with suppress(AiefoldError):
        found = open_tensors(path).describe()["a"]
    assert (found.read().tobytes() if isinstance(found, Tensor) else None) == expected
