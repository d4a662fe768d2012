import os
import pickle
import sys

import numpy as np
import pytest
from weights.samples import assert_same_bits, normal, refusal_of, run_python, write_safetensors

from aiefold import UnavailableTensorError, UsageError, open_tensors, split_tensor_reference

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 269060552\n"


@pytest.fixture
def layers(tmp_path):
    names = [f"model.layers.{index}.{part}_proj.weight" for index in range(200) for part in "qkv"]
    return open_tensors(write_safetensors(tmp_path / "m.safetensors", dict.fromkeys(names, normal((2, 3)))))


@pytest.mark.parametrize("suffix", ["safetensors", "onnx", "gguf", "npy", "npz"])
def test_a_git_lfs_pointer_is_named(tmp_path, suffix):
    (tmp_path / f"model.{suffix}").write_bytes(LFS_POINTER)
    assert "a Git LFS pointer, not the file itself; run `git lfs pull`" in refusal_of(open_tensors, tmp_path)


@pytest.mark.parametrize(
    ("source", "package", "extra"),
    [("m.onnx", "onnx", "onnx"), ("m.gguf", "gguf", "gguf"), ("hf://a/b", "huggingface_hub", "hub")],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, source, package, extra):
    monkeypatch.chdir(tmp_path)
    (tmp_path / f"m.{extra}").touch()
    monkeypatch.setitem(sys.modules, package, None)
    assert f"pip install 'aiefold[{extra}]'" in refusal_of(open_tensors, source)


def test_safetensors_loads_no_extra_and_no_mlir(tmp_path):
    path = write_safetensors(tmp_path / "m.safetensors", {"a": normal(2)})
    code = "import aiefold, sys; aiefold.open_tensors(sys.argv[1])['a'].read(); print(*sys.modules)"
    loaded = set(run_python(code, path).stdout.split())
    assert "numpy" in loaded
    assert not loaded & {"mlir", "onnx", "gguf", "huggingface_hub", "safetensors"}


def test_paths_that_are_no_model_are_refused(tmp_path):
    assert "no file in the folder ends in" in refusal_of(open_tensors, tmp_path)
    assert "No such file" in refusal_of(open_tensors, tmp_path / "a.npy")
    assert "too long" in refusal_of(open_tensors, tmp_path / ("a" * 5000))
    (tmp_path / "pytorch_model.bin").touch()
    assert "unknown format" in refusal_of(open_tensors, tmp_path / "pytorch_model.bin")
    os.mkfifo(tmp_path / "pipe.npy")
    assert "not a regular file" in refusal_of(open_tensors, tmp_path / "pipe.npy")
    (tmp_path / "a.gguf").touch()
    assert "name one: 'a.gguf', 'pipe.npy'" in refusal_of(open_tensors, tmp_path)


def test_a_folder_with_one_model_opens_it_from_any_later_directory(tmp_path, monkeypatch):
    write_safetensors(tmp_path / "Adapter.SAFETENSORS", {"a": normal(2)})
    (tmp_path / "._Adapter.safetensors").touch()
    monkeypatch.chdir(tmp_path)
    source = open_tensors(".")
    monkeypatch.chdir(tmp_path.parent)
    assert_same_bits(source["a"].read(), normal(2))


@pytest.mark.parametrize(
    "typed", ["model.layers.173.k_prj.weight", "layers.173.k_proj", "MODEL.LAYERS.173.K_PROJ.WEIGHT"]
)
def test_a_mistyped_name_gets_the_nearest(layers, typed):
    assert "nearest: 'model.layers.173.k_proj.weight', " in refusal_of(layers.tensor, typed)


def test_a_glob_selects_names(layers):
    assert sorted(layers.matching("*.1?.k_proj.*")) == [f"model.layers.{n}.k_proj.weight" for n in range(10, 20)]
    assert "no tensor is named '*.bias'" in refusal_of(layers.matching, "*.bias")


def test_a_given_shape_must_agree_with_the_header(layers):
    name = "model.layers.0.q_proj.weight"
    assert layers.tensor(name, shape=[2, 3]).shape == (2, 3)
    assert "[2, 3] from the header, [3, 2] from --shape" in refusal_of(layers.tensor, name, shape=[3, 2])


def test_several_tensors_need_a_name(layers):
    with pytest.raises(UsageError, match="there are 600 tensors; name one"):
        layers.tensor()


def test_plain_values_have_no_codes(layers):
    assert "is float32; codes can be" in refusal_of(layers["model.layers.0.q_proj.weight"].read_quantized)


def test_references_split_at_the_colon_that_ends_the_source(tmp_path):
    path = tmp_path / "at 12:30.npy"
    np.save(path, normal(1))
    assert split_tensor_reference(str(path)) == (str(path), None)
    assert split_tensor_reference(f"{path}:onnx::MatMul_1") == (str(path), "onnx::MatMul_1")
    assert split_tensor_reference("absent.onnx:a::b") == ("absent.onnx", "a::b")
    assert split_tensor_reference("hf://a/b@v1:x::y") == ("hf://a/b@v1", "x::y")
    assert split_tensor_reference("hf://a/b") == ("hf://a/b", None)


def test_a_refusal_can_cross_to_another_process():
    error = pickle.loads(pickle.dumps(UnavailableTensorError("placeholder", "no data", "m.onnx")))
    assert (error.summary, str(error)) == ("placeholder", "m.onnx: error: no data")
