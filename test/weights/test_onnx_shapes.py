"""Initializers whose dims were zeroed, and which no node's attributes describe."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper
from weights.samples import assert_same_bits, normal, reference, refusal_of, write_json, write_onnx, zeroed

from aiefold import open_tensors
from aiefold.weights.tensor import UnavailableTensorError

NORM = "model.layers.0.input_layernorm.weight"
LLAMA = [2048, 8192, 128256]


def pack(folder, name, length, dims=(0,), data_type=TensorProto.FLOAT16):
    with (folder / "model.data").open("wb") as stream:
        stream.truncate(length)
    pairs = [("location", "model.data"), ("length", str(length))]
    return write_onnx(folder / "model.onnx", [reference(name, pairs, dims, data_type)])


def test_the_length_rule_reads_the_right_values_and_names_itself(tmp_path):
    arrays = {NORM: normal(12, 1), "fc.bias": normal(35, 2), "fc.weight": normal((12, 11), 3)}
    source = open_tensors(write_onnx(tmp_path / "model.onnx", zeroed(tmp_path, arrays)), sizes=[12, 35, 12])
    for name, expected in arrays.items():
        assert_same_bits(source[name].read(), expected)
    assert source[NORM].shape_from == "the length rule (declared size 12)"
    assert "cannot tell the order of the axes" in source["fc.weight"].shape_from


@pytest.mark.parametrize("dims", [(), (0,), (0, 0), (0, 8192)])
def test_a_given_shape_comes_before_the_length_rule(tmp_path, dims):
    source = open_tensors(pack(tmp_path, "up.weight", 2 * 2048 * 8192, dims), sizes=[4096])
    tensor = source.tensor("up.weight", shape=[2048, 8192])
    assert (tensor.shape, tensor.shape_from) == ((2048, 8192), "--shape")


@pytest.mark.parametrize(
    ("dims", "shape", "message"),
    [
        ((0,), [5, 5], "float16 [5, 5] from --shape takes 50 bytes, but its length is 48"),
        ((0, 6), [6, 4], "[6, 4] from --shape, [0, 6] from what is left of its dims"),
        ((4, 6), [6, 4], "[4, 6] from its dims, [6, 4] from --shape"),
    ],
)
def test_sources_that_disagree_are_refused(tmp_path, dims, shape, message):
    refusal = refusal_of(open_tensors(pack(tmp_path, "w", 48, dims), sizes=[4]).tensor, "w", shape=shape)
    assert "sources disagree" in refusal
    assert message in refusal


@pytest.mark.parametrize(
    ("name", "length", "message"),
    [
        ("up.weight", 2 * 2048 * 8192, "divide its 16777216 elements: [2048, 8192] or [8192, 2048]"),
        ("up.weight", 2 * 1001, "none of the declared sizes [2048, 8192, 128256] divides its 1001 elements"),
        ("up.weight", 4097, "no whole number of 2-byte elements"),
        (NORM, 4097, "no whole number of 2-byte elements"),
        (NORM, 0, "its length is zero"),
        (
            NORM,
            2 * 4096,
            "norm or bias of 4096 elements, which is none of the declared sizes [2048, 8192, 128256]",
        ),
        ("gain", 2 * 2048, "equal one of the declared sizes [2048, 8192, 128256], but its name is neither"),
        ("up.MatMulNBits.scales", 2 * 2048 * 3, "it is no plain weight"),
        ("cos_cache", 2 * 2048 * 3, "it is no plain weight"),
    ],
)
def test_the_length_rule_refuses_what_it_cannot_decide(tmp_path, name, length, message):
    refusal = refusal_of(open_tensors(pack(tmp_path, name, length), sizes=LLAMA).tensor, name)
    assert f"a length of {length} bytes" in refusal
    assert message in refusal
    assert "--shape" in refusal


def test_a_zero_element_size_is_refused(tmp_path):
    source = open_tensors(pack(tmp_path, NORM, 4096, data_type=TensorProto.UNDEFINED), sizes=LLAMA)
    assert "4096 bytes and the type UNDEFINED, whose element size is zero" in refusal_of(source.tensor, NORM)


def test_cleared_dims_with_one_element_are_a_scalar(tmp_path):
    assert_same_bits(open_tensors(pack(tmp_path, "epsilon", 2, ()))["epsilon"].read(), np.zeros((), "f2"))


@pytest.mark.parametrize(
    ("file", "config"),
    [
        ("config.json", {"hidden_size": 96, "intermediate_size": None, "num_hidden_layers": 2}),
        ("config.json", {"hidden_size": 7, "text_config": {"hidden_size": 96}}),
        ("config.json", {"vocab_size": 96.0, "head_dim": 32}),
        ("genai_config.json", {"model": {"decoder": {"hidden_size": 96, "head_size": 32}}}),
    ],
)
def test_sizes_come_from_the_configuration(tmp_path, file, config):
    write_json(tmp_path / "config.json", {})
    write_json(tmp_path / file, config)
    assert open_tensors(pack(tmp_path, "w", 2 * 96 * 5))["w"].shape == (96, 5)
    assert open_tensors(tmp_path / "model.onnx", sizes=[10])["w"].shape == (10, 48)


def test_a_norm_may_have_the_head_size(tmp_path):
    write_json(tmp_path / "config.json", {"hidden_size": 96, "head_dim": 32})
    assert open_tensors(pack(tmp_path, "q_norm.weight", 64))["q_norm.weight"].shape == (32,)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"hidden_size": 64}', "sources disagree on the hidden size: 96 here, 64 in config.json"),
        ('{"hidden_size": "96"}', "hidden_size is '96', not a positive integer"),
        ('{"hidden_size": 96.5}', "hidden_size is 96.5, not a positive integer"),
        ('{"hidden_size": 96,}', "config.json: error: the file is not JSON"),
    ],
)
def test_a_bad_configuration_is_refused_only_when_it_is_needed(tmp_path, config, message):
    (tmp_path / "config.json").write_text(config)
    write_json(tmp_path / "genai_config.json", {"model": {"decoder": {"hidden_size": 96}}})
    source = open_tensors(pack(tmp_path, NORM, 192))
    assert message in refusal_of(source.tensor, NORM)
    assert source.tensor(NORM, shape=[96]).shape == (96,)


def test_no_sizes_is_said(tmp_path):
    refusal = refusal_of(open_tensors(pack(tmp_path, NORM, 192)).tensor, NORM)
    assert "no config.json or genai_config.json beside the model declares its sizes" in refusal


def test_one_zeroed_side_follows_from_the_length(tmp_path):
    assert open_tensors(pack(tmp_path, "w", 2 * 5 * 64, (0, 64)), sizes=[10])["w"].shape == (5, 64)


@pytest.mark.parametrize(
    ("dims", "data_type", "message"),
    [
        ((0, 0, 0), TensorProto.FLOAT16, "the declared sizes give [4, 6], but its dims are [0, 0, 0]"),
        ((0, 5), TensorProto.FLOAT16, "[0, 5], does not divide its 24 elements"),
        ((0,), TensorProto.UINT8, "holds packed codes"),
        ((0,), TensorProto.INT4, "holds packed codes"),
    ],
)
def test_a_shape_that_stays_open_makes_only_that_tensor_unavailable(tmp_path, dims, data_type, message):
    source = open_tensors(pack(tmp_path, "w", 48, dims, data_type), sizes=[4])
    with pytest.raises(UnavailableTensorError, match=re.escape(message) + ".*--shape"):
        source["w"]


@pytest.mark.parametrize(
    ("name", "shape", "op_type", "inputs", "attributes"),
    [
        ("model.embed_tokens.weight", (96, 16), "Gather", ["w", "x"], {}),
        ("model.layers.0.attn.k_proj.MatMul.weight", (16, 8), "MatMul", ["x", "w"], {}),
        ("model.layers.0.mlp.down_proj.MatMul.weight", (48, 16), "MatMul", ["x", "w"], {}),
        ("model.layers.0.mlp.down_proj.weight", (16, 48), "Gemm", ["x", "w"], {"transB": 1}),
    ],
)
def test_a_projections_name_and_node_decide_among_the_sizes(name, shape, op_type, inputs, attributes, tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 48, "vocab_size": 96}
    write_json(tmp_path / "config.json", sizes | {"num_attention_heads": 4, "num_key_value_heads": 2})
    node = helper.make_node(op_type, [name if each == "w" else each for each in inputs], ["y"], **attributes)
    path = write_onnx(tmp_path / "model.onnx", zeroed(tmp_path, {name: normal(shape)}), [node])
    assert_same_bits(open_tensors(path)[name].read(), normal(shape))
    write_onnx(path, zeroed(tmp_path, {name: normal((6, *shape))}), [node])
    assert "several declared sizes divide" in refusal_of(open_tensors(path).tensor, name)
