"""Files for the tests, written by each format's own library wherever it can write them."""

import json
import struct
import subprocess
import sys

import gguf
import numpy as np
import onnx
import pytest
import safetensors
from onnx import helper, numpy_helper

from aiefold import AiefoldError

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def random_bits(dtype, shape, seed):
    """Any bit pattern, NaNs included, so that no two tensors and no two offsets look alike."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape, dtype=int)) * dtype.itemsize
    data = np.random.default_rng(seed).integers(0, 2 if dtype.kind == "b" else 256, size, np.uint8)
    return data.view(dtype).reshape(shape)


def normal(shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def bytes_at(span):
    with open(span.file, "rb") as stream:  # noqa: PTH123
        stream.seek(span.start)
        return stream.read(span.end - span.start)


def refusal_of(call, *arguments, **options):
    with pytest.raises(AiefoldError) as raised:
        call(*arguments, **options)
    return str(raised.value)


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def write_safetensors(path, arrays, metadata=None):
    specs = {
        name: safetensors.TensorSpec(
            dtype=array.dtype.name, shape=array.shape, data_ptr=array.ctypes.data, data_len=array.nbytes
        )
        for name, array in arrays.items()
    }
    path.write_bytes(safetensors.serialize(specs, metadata))
    return path


def write_checkpoint(folder, arrays, settings):
    write_safetensors(folder / "model.safetensors", arrays)
    if settings is not None:
        write_json(folder / "config.json", {"quantization_config": settings})
    return folder


def write_header(path, header, data=b""):
    """A safetensors file with any header, sound or not."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def entry(dtype, shape, first, last):
    return {"dtype": dtype, "shape": shape, "data_offsets": [first, last]}


def write_shards(folder):
    arrays = {f"layer.{index}.weight": normal((8, 16), index) for index in range(4)}
    shards = {name: f"model-0000{index // 2 + 1}-of-00002.safetensors" for index, name in enumerate(arrays)}
    for shard in set(shards.values()):
        write_safetensors(folder / shard, {name: arrays[name] for name in arrays if shards[name] == shard})
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": shards})
    return arrays


def write_gguf(path, tensors, alignment=None, vocabulary=("a", "bc"), **options):
    """`tensors` maps a name to an array, or to its blocks and their type."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_token_list(list(vocabulary))
    writer.add_token_scores([0.5] * len(vocabulary))
    writer.add_array("nested", [["x", "yz"], ["w"]])
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def onnx_graph(initializers=(), nodes=(), inputs=(), outputs=()):
    return helper.make_graph(list(nodes), "graph", list(inputs), list(outputs), list(initializers))


def write_onnx(path, *arguments, **options):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(onnx_graph(*arguments, **options), opset_imports=opsets, ir_version=10)
    path.write_bytes(model.SerializeToString())
    return path


def reference(name, pairs, dims=(0,), data_type=onnx.TensorProto.FLOAT):
    """An initializer with exactly these external_data entries."""
    tensor = onnx.TensorProto(name=name, dims=dims, data_type=data_type, data_location="EXTERNAL")
    for key, value in pairs:
        tensor.external_data.add(key=key, value=value)
    return tensor


def zeroed(folder, arrays):
    """Initializers as a Ryzen AI 1.8 pack has them: external, with every dim 0."""
    initializers, data = [], b"lead"
    for name, array in arrays.items():
        pairs = [("location", "model.data"), ("offset", str(len(data))), ("length", str(array.nbytes))]
        initializers.append(reference(name, pairs, [0] * array.ndim, numpy_helper.from_array(array).data_type))
        data += array.tobytes()
    (folder / "model.data").write_bytes(data)
    return initializers


def download(repo, file, revision=None):
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    from aiefold.weights.hub import NETWORK_ERRORS

    try:
        # Asked first because a download retries for a long time, or answers from the cache.
        get_hf_file_metadata(hf_hub_url(repo, file, revision=revision))
        return hf_hub_download(repo, file, revision=revision)
    except (*NETWORK_ERRORS, errors.EntryNotFoundError) as error:
        pytest.skip(f"cannot download {repo}: {type(error).__name__}")


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
