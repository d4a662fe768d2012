"""Rotary order, against rotary attention itself: both conventions must give the same scores."""

import json

import numpy as np
import pytest
from weights import small_llama as llama
from weights.samples import assert_same_bits, normal, refusal_of, write_safetensors
from weights.small_llama import HEAD, HEADS, KEY_HEADS, K, Q, V

from aiefold import UsageError, open_tensors
from aiefold.cli.main import main

WEIGHTS = llama.weights()


def scores(layer, order, rotated):
    """Of 5 tokens, for each head. `layer` has q, k, and their biases and norms."""
    tokens, angles = normal((5, 64), 1), np.arange(5)[:, None, None] * 100 ** -np.linspace(0, 1, rotated // 2)
    pairs = np.arange(rotated).reshape(2, -1) if order == "halves" else np.arange(rotated).reshape(-1, 2).T
    turned = []
    for part in "qk":
        heads = (tokens @ layer[f"{part}_proj.weight"].T + layer[f"{part}_proj.bias"]).reshape(5, -1, HEAD)
        heads *= layer[f"{part}_norm.weight"].reshape(-1, HEAD)
        points = (heads[..., pairs[0]] + 1j * heads[..., pairs[1]]) * np.exp(1j * angles)
        turned.append(np.concatenate([points.real, points.imag, heads[..., rotated:]], axis=-1))
    return np.einsum("ihd,jhd->hij", turned[0], turned[1].repeat(HEADS // KEY_HEADS, axis=1))


@pytest.mark.parametrize(
    ("config", "own", "rotated", "norm_heads"),
    [
        ({"model_type": "qwen3", "head_dim": HEAD}, "halves", 16, (1, 1)),
        ({"model_type": "olmo2"}, "halves", 16, (HEADS, KEY_HEADS)),
        ({"model_type": "stablelm"}, "halves", 4, (1, 1)),
        ({"model_type": "phi3", "rope_parameters": {"partial_rotary_factor": 0.75}}, "halves", 12, (1, 1)),
        ({"model_type": "glm"}, "interleaved", 8, (1, 1)),
        ({"model_type": "llava", "text_config": llama.CONFIG}, "halves", 16, (1, 1)),
    ],
)
def test_attention_gives_the_same_scores_in_the_other_order(tmp_path, config, own, rotated, norm_heads):
    start, other = "model.layers.0.self_attn.", {"halves": "interleaved", "interleaved": "halves"}[own]
    layer = {name.removeprefix(start): each.astype(np.float32) for name, each in WEIGHTS.items() if start in name}
    layer |= {f"{part}_norm.weight": normal(heads * HEAD, heads) for part, heads in zip("qk", norm_heads, strict=True)}
    model = open_tensors(llama.write_transformers(tmp_path, {start + name: layer[name] for name in layer}, **config))
    converted = {name: model[start + name].in_rotary_order(other) for name in layer}
    assert (model[Q].rotary.order, converted["q_proj.weight"].rotary.order, model[V].rotary) == (own, other, None)
    expected = scores(layer, own, rotated)
    assert np.allclose(scores({name: converted[name].read() for name in layer}, other, rotated), expected, atol=1e-5)
    assert not np.allclose(scores(layer, other, rotated), expected, atol=1e-2)
    assert_same_bits(converted["k_proj.weight"].in_rotary_order(own).read(), layer["k_proj.weight"])


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_1"])
def test_converting_a_gguf_keeps_its_codes_and_scales(tmp_path, kind):
    llama.write_llama_cpp(tmp_path / "m.gguf", WEIGHTS, kind, split_max_tensors=3)
    model = open_tensors(max(tmp_path.glob("*.gguf")))
    unpermuted = open_tensors(llama.write_llama_cpp(tmp_path / "q.gguf", WEIGHTS, kind, "qwen2", permute=False))
    for name in ("blk.0.attn_q.weight", "blk.0.attn_k.weight"):
        assert (model[name].rotary.order, unpermuted[name].rotary.order) == ("interleaved", "halves")
        actual, expected = model[name].in_rotary_order("halves").read_quantized(), unpermuted[name].read_quantized()
        assert_same_bits(actual.codes, expected.codes)
        assert_same_bits(actual.scales, expected.scales)
        assert_same_bits(actual.dequantize(), expected.dequantize())
    bias = model["blk.0.attn_k.bias"].in_rotary_order("halves").read()
    assert np.array_equal(bias, WEIGHTS[K.replace("weight", "bias")])


def test_an_onnx_graph_tells_its_order_and_v_stays_in_a_fused_weight(tmp_path):
    name = "model.layers.0.attn.qkv_proj.MatMul.weight"
    halves, pairs = (open_tensors(llama.write_genai(tmp_path / f"{flag}.onnx", WEIGHTS, flag))[name] for flag in (0, 1))
    assert (halves.rotary.order, pairs.rotary.order) == ("halves", "interleaved")
    assert_same_bits(halves.in_rotary_order("interleaved").read(), pairs.read())


@pytest.mark.parametrize(
    ("name", "config", "order", "reason"),
    [
        (Q, None, "unknown", "no config.json"),
        (Q, "{", "unknown", "config.json cannot be read"),
        (Q, {"model_type": "novel"}, "unknown", "model_type 'novel'"),
        (Q, {"model_type": ["llama"]}, "unknown", "model_type ['llama']"),
        (Q, {"rope_interleaved": True}, "unknown", "asks for interleaved"),
        ("layers.0.attention.wq.weight", {}, "unknown", "of this name"),
        ("blk.0.attn_q.weight", {}, "unknown", "of this name"),
        ("vision_tower.encoder.layers.0.self_attn.q_proj.weight", {}, "unknown", "of this name"),
        (Q, {"num_attention_heads": "4"}, "halves", "heads are not declared"),
        (Q, {"head_dim": 32}, "halves", "does not fit its 4 heads of 32 rows"),
        (Q, {"partial_rotary_factor": 0.2}, "halves", "3 of them rotated"),
        (Q.replace("weight", "qweight"), {}, "halves", "stored part"),
    ],
)
def test_what_is_not_declared_is_not_converted(tmp_path, name, config, order, reason):
    path = write_safetensors(tmp_path / "m.safetensors", {name: WEIGHTS[Q]})
    if config is not None:
        (tmp_path / "config.json").write_text(config if config == "{" else json.dumps(llama.CONFIG | config))
    tensor = open_tensors(path, raw=True)[name]
    assert tensor.rotary.order == order
    assert reason in refusal_of(tensor.in_rotary_order, "interleaved")
    with pytest.raises(UsageError):
        tensor.in_rotary_order("unknown")


@pytest.mark.parametrize(("model_type", "order"), [("llama", "halves"), ("phi3", "unknown")])
def test_a_q4nx_file_has_the_order_that_its_converter_leaves(tmp_path, model_type, order):
    llama.write_transformers(tmp_path, WEIGHTS, model_type=model_type)
    assert open_tensors((tmp_path / "model.safetensors").rename(tmp_path / "model.q4nx"))[Q].rotary.order == order


def test_the_command_says_the_order_and_saves_the_one_asked_for(tmp_path, capsys):
    path, saved = str(llama.write_llama_cpp(tmp_path / "m.gguf", WEIGHTS, "F32")), tmp_path / "k.npy"
    assert main(["tensor", path, "--json"]) == 0
    listed = {each["name"]: each.get("rotary") for each in json.loads(capsys.readouterr().out)["tensors"]}
    assert (listed["blk.0.attn_k.bias"]["order"], listed["blk.0.attn_v.weight"]) == ("interleaved", None)
    assert main(["tensor", path, "blk.0.attn_k.weight", "--rotary", "halves", "--out", str(saved)]) == 0
    assert "halves, 2 x 16 rows (converted from interleaved)" in capsys.readouterr().out
    assert np.array_equal(np.load(saved), WEIGHTS[K])
    novel = str(llama.write_llama_cpp(tmp_path / "novel.gguf", WEIGHTS, "F32", "novel"))
    assert main(["tensor", novel, "blk.0.attn_k.weight", "--rotary", "halves"]) == 1
    assert "its order is unknown" in capsys.readouterr().err
