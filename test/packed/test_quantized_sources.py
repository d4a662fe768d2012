"""Every way to a design or a layout takes a quantized checkpoint's values, and a model's own layer numbers."""

import corpus
import gguf
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from commands import aiefold
from weights.samples import refusal_of, write_checkpoint, write_gguf, write_safetensors, write_shards

from aiefold import load, open_tensors, pack, pack_layout, unpack_layout
from aiefold.model.core_code import ValueType
from aiefold.runtime.inputs import HostBuffer, bind_files

GEMM = corpus.ROOT / "examples" / "gemm.mlir"
A, CODES = np.random.default_rng(0).integers(-99, 99, (2, 128, 128), dtype=np.int8)
A = A.astype(np.int16)
SCALES = np.arange(1, 129, dtype=np.float32)[:, None]
LAYERS = {f"blk.{layer}.w": CODES.astype(np.int16) + layer for layer in range(4)}


def w8a8(folder, scales):
    group = {"weights": {"type": "int", "num_bits": 8, "strategy": "channel"}}
    settings = {"quant_method": "compressed-tensors", "format": "int-quantized", "config_groups": {"all": group}}
    return write_checkpoint(folder, {"up.weight": CODES, "up.weight_scale": scales}, settings)


def assert_holds(folder, weight, **options):
    np.testing.assert_array_equal(load(folder, **options)(A), A.astype(np.int32) @ weight)


def test_a_design_gets_the_values_and_the_codes_only_on_request(tmp_path):
    pack(GEMM, f"b={w8a8(tmp_path, SCALES)}:up.weight,cast", out := tmp_path / "out")
    assert_holds(out, CODES * SCALES)
    assert "codes with ,raw" in refusal_of(pack, GEMM, f"b={w8a8(tmp_path, SCALES / 1e5)}:up.weight,cast", out)
    pack(GEMM, f"b={tmp_path}:up.weight,raw,cast", out)
    assert_holds(out, CODES)


def test_a_layout_gets_the_values_and_the_codes_only_on_request(tmp_path):
    layout, out = "aie2p-b:k=64,n=64,s=8,t=8,stored=nk", tmp_path / "up.npy"
    for options, expected in (((), CODES * SCALES), (("--raw",), CODES)):
        result = aiefold("pack", "--layout", layout, f"{w8a8(tmp_path, SCALES)}:up.weight", "-o", out, *options)
        assert result.returncode == 0
        np.testing.assert_array_equal(unpack_layout(np.load(out), layout, shape=(128, 128)), expected)


def test_the_blocks_of_a_q4nx_file_are_only_unpacked(tmp_path):
    layout = "q4nx:formula=min,shape=32x256"
    blocks = pack_layout(np.tile(np.arange(16, dtype=np.float32), (32, 16)), layout)
    path = write_safetensors(tmp_path / "model.q4nx", {"up.weight": blocks.view(np.int8)})
    assert "FastFlowLM" in refusal_of(open_tensors(path).tensor)
    assert aiefold("pack", "--layout", layout, "--unpack", path, "-o", tmp_path / "up.npy").returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "up.npy"), np.tile(np.arange(16), (32, 16)))


def test_an_input_of_codes_is_not_cast_to_floats_without_its_scales(tmp_path):
    arrays = {"w": CODES, "w_scale": SCALES}
    np.savez(path := tmp_path / "inputs.npz", **arrays)

    def bound(specs, **types):
        buffers = [
            HostBuffer(index, name, ValueType("memref", dtype, arrays[name].shape), True, False)
            for index, (name, dtype) in enumerate(types.items())
        ]
        return bind_files(buffers, specs, cast=True)

    assert "scales in 'w_scale' go to no argument" in refusal_of(bound, [f"w={path}"], w="float32")
    np.testing.assert_array_equal(bound([f"w={path}"], w="int8")[0], CODES)
    np.testing.assert_array_equal(bound([str(path)], w="float32", w_scale="float32")[0], CODES)


def split_gguf(folder):
    write_gguf(folder / "m.gguf", LAYERS, split_max_tensors=2)
    return sorted(folder.glob("m-*.gguf"))


def test_any_part_of_a_split_gguf_is_the_whole_model(tmp_path):
    parts = split_gguf(tmp_path)
    assert [len(gguf.GGUFReader(part).tensors) for part in parts] == [2, 2]
    for source in map(open_tensors, (*parts, tmp_path, tmp_path / "m-*.gguf")):
        assert list(source) == list(LAYERS)
        np.testing.assert_array_equal([source[name].read() for name in source], list(LAYERS.values()))
    assert [each.name for each in pack(GEMM, f"b={parts[1]}:blk.*.w", tmp_path / "out")] == [f"b.{n}" for n in range(4)]
    assert_holds(tmp_path / "out", LAYERS["blk.1.w"], layer=1)


def test_a_part_without_the_others_serves_only_a_plain_name(tmp_path):
    first, second = split_gguf(tmp_path)
    first.unlink()
    assert f"{first.name} is missing" in refusal_of(pack, GEMM, f"b={second}:blk.*.w", tmp_path / "out")
    assert f"{first.name} is missing" in refusal_of(open_tensors(second).tensor, "blk.0.w")
    renamed = second.rename(tmp_path / "model.gguf")
    assert "this is part 2 of 2" in refusal_of(pack, GEMM, f"b={renamed}:blk.*.w", tmp_path / "out")
    assert "this is part 2 of 2" in aiefold("tensor", renamed).stdout.decode()
    pack(GEMM, f"b={renamed}:blk.3.w", tmp_path / "out")
    assert_holds(tmp_path / "out", LAYERS["blk.3.w"])


def test_parts_of_different_models_are_refused(tmp_path):
    first, second = split_gguf(tmp_path)
    second.write_bytes(first.read_bytes())
    assert "not those of part 2" in refusal_of(open_tensors, first)


def test_a_glob_over_one_safetensors_shard_is_refused(tmp_path):
    write_shards(tmp_path)
    weight = f"b={tmp_path}/model-00002-of-00002.safetensors:layer.*.weight"
    assert "name model.safetensors.index.json" in refusal_of(pack, GEMM, weight, tmp_path / "out")


@pytest.mark.parametrize(("glob", "layer"), [("blk.[23].w", 2), ("blk.[13].w", 1), ("blk.[3-9].w", 3)])
def test_layers_keep_the_models_numbers(glob, layer, tmp_path):
    pack(GEMM, f"b={write_safetensors(tmp_path / 'm.safetensors', LAYERS)}:{glob}", tmp_path / "out")
    assert_holds(tmp_path / "out", LAYERS[f"blk.{layer}.w"], layer=layer)
    assert "with --layer" in refusal_of(load, tmp_path / "out", layer=0)


def test_a_glob_with_two_tensors_for_a_layer_is_refused(tmp_path):
    path = write_safetensors(tmp_path / "m.safetensors", LAYERS | {"blk.0.v": A})
    assert "not one for each layer number" in refusal_of(pack, GEMM, f"b={path}:blk.*", tmp_path / "out")
