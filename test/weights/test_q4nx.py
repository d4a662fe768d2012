"""FastFlowLM's model.q4nx, written here from GGUF blocks by the published byte offsets."""

import hashlib

import gguf
import numpy as np
import pytest
from ml_dtypes import bfloat16
from weights.samples import (
    assert_same_bits,
    entry,
    normal,
    random_bits,
    refusal_of,
    write_gguf,
    write_header,
    write_json,
    write_safetensors,
)

from aiefold import open_tensors, pack_layout

Q4_0, Q4_1 = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q4_1
CONFIG = {
    "hidden_size": 320,
    "intermediate_size": 544,
    "vocab_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
}
SHAPES = {
    "model.layers.0.self_attn.q_proj.weight": (128, 320),
    "model.layers.0.self_attn.v_proj.weight": (64, 320),
    "model.layers.0.self_attn.o_proj.weight": (320, 128),
    (UP := "model.layers.0.mlp.up_proj.weight"): (544, 320),
    (DOWN := "model.layers.0.mlp.down_proj.weight"): (320, 544),
    "lm_head.weight": (96, 320),
}


def blocks_of(nibbles, scales, offsets, padded=None):
    outputs, inputs = padded or (len(nibbles), nibbles.shape[1] + -nibbles.shape[1] % 256)
    blocks = np.zeros((outputs // 32, inputs // 256, 5120), np.uint8)
    j, p = np.indices(nibbles.shape)
    place = 1024 + j % 32 // 16 * 2048 + 8 * (p % 256) + j % 16 // 2
    np.add.at(blocks, (j // 32, p // 256, place), (nibbles << 4 * (j % 2)).astype(np.uint8))
    j, g = np.indices(scales.shape)
    for start, field in ((0, scales), (256, offsets)):
        blocks.view(bfloat16)[j // 32, g // 8, start + 32 * (g % 8) + j % 32] = field
    return blocks.view(np.int8)


def converted(shape, kind, padded=None):
    """GGUF's bytes, the blocks that the converter makes of them, and their values with bfloat16 scales."""
    data = gguf.quantize(normal(shape), kind)
    groups = data.reshape(shape[0], shape[1] // 32, -1).copy()
    nibbles = np.concatenate([groups[..., -16:] & 15, groups[..., -16:] >> 4], axis=2).reshape(shape)
    halves = groups.view(np.float16)[..., :-8]
    halves[:] = fields = halves.astype(bfloat16)
    values = gguf.dequantize(groups.reshape(data.shape), kind)
    if kind == Q4_0:
        return data, blocks_of((nibbles - 8) % 16, fields[..., 0], 0, padded), values
    return data, blocks_of(nibbles, fields[..., 0], fields[..., 1], padded), values


def bundle(folder, arrays, config=CONFIG):
    if config is not None:
        write_json(folder / "config.json", config)
    return open_tensors(write_safetensors(folder / "model.q4nx", arrays))


def flat(blocks):
    return blocks.reshape(-1, 5120)


@pytest.mark.parametrize("form", [flat, np.asarray])
def test_each_projection_has_its_own_shape_and_kind(form, tmp_path):
    made = {name: converted(shape, (Q4_0, Q4_1)[place % 2]) for place, (name, shape) in enumerate(SHAPES.items())}
    norm = {"model.norm.weight": normal(320, dtype=bfloat16)}
    bundle(tmp_path, {name: form(blocks) for name, (_, blocks, _) in made.items()} | norm)
    source, raw = open_tensors(tmp_path), open_tensors(tmp_path, raw=True)
    for name, (_, blocks, values) in made.items():
        assert source[name].shape == SHAPES[name]
        np.testing.assert_array_equal(source[name].read(), values, strict=True)
        assert_same_bits(raw[name].read(), form(blocks))
    assert_same_bits(source["model.norm.weight"].read(), norm["model.norm.weight"])


@pytest.mark.parametrize(
    ("kind", "formula", "digest"),
    [
        (Q4_0, "signed", "c9da6d9e9aba5bd7675d252209c630a62acf6ad5c084c0c54585e037c365f52f"),
        (Q4_1, "min", "ba50b8388d85dd4141481266a6d7a1c716c40de1c899cc0ba24bfdabd2ffe6f6"),
    ],
)
def test_codes_move_into_the_bytes_that_the_converter_writes(kind, formula, digest, tmp_path):
    """The hashes are of what FLM_Q4NX_Converter dd0993c makes of this tensor, padding included."""
    data, blocks, _ = converted(SHAPES[UP], kind)
    assert hashlib.sha256(blocks.tobytes()).hexdigest() == digest
    in_gguf = open_tensors(write_gguf(tmp_path / "m.gguf", {"w": (data, kind)}))["w"]
    for tensor in (in_gguf, bundle(tmp_path, {UP: flat(blocks)})[UP]):
        assert pack_layout(tensor, f"q4nx:formula={formula},pad").tobytes() == blocks.tobytes()


@pytest.mark.parametrize(("name", "padded"), [(UP, (1024, 512)), (DOWN, (320, 1024))])
def test_an_intermediate_size_that_is_padded_to_512_is_cropped(name, padded, tmp_path):
    _, blocks, values = converted(SHAPES[name], Q4_0, padded)
    np.testing.assert_array_equal(bundle(tmp_path, {name: flat(blocks)})[name].read(), values, strict=True)


def test_the_older_type_has_its_shape_and_zero_points(tmp_path):
    nibbles, zeros = random_bits("u1", (64, 512), 0) & 15, random_bits("u1", (64, 16), 1) & 15
    scales = normal((64, 16), dtype=bfloat16)

    def written(offsets, shape=(64, 512)):
        data = blocks_of(nibbles, scales, offsets).tobytes()
        return open_tensors(write_header(tmp_path / "model.q4nx", {"w": entry("Q4NX", shape, 0, len(data))}, data))

    expected = (nibbles.astype(np.float32) - zeros.repeat(32, 1)) * scales.astype(np.float32).repeat(32, 1)
    assert_same_bits(written(zeros)["w"].read(), expected)
    assert "not integers from 0 to 15" in refusal_of(written(-scales)["w"].read)
    assert "no such blocks take 20,480 bytes" in refusal_of(written(zeros, (64, 256)).describe)


def test_without_a_configuration_the_file_or_the_user_gives_the_shape(tmp_path):
    _, blocks, values = converted(SHAPES[DOWN], Q4_1)
    source = bundle(tmp_path, {DOWN: flat(blocks), "grid": blocks}, None)
    assert source.describe()[DOWN].summary == "shape unknown"
    for name in source:
        np.testing.assert_array_equal(source.tensor(name, shape=(320, 544)).read(), values, strict=True)
    assert "sources disagree" in refusal_of(source.tensor, "grid", shape=(480, 512))
    assert "has values outside [320, 520]" in refusal_of(source.tensor(DOWN, shape=(320, 520)).read)
    with_norm = bundle(tmp_path, {DOWN: flat(blocks), "grid": blocks, "model.norm.weight": normal(320)}, None)
    for name in (DOWN, "grid"):
        assert "with any padding" in with_norm[name].shape_from
        np.testing.assert_array_equal(with_norm[name].read(), np.pad(values, ((0, 0), (0, 224))), strict=True)


@pytest.mark.parametrize(
    ("changes", "others", "message"),
    [
        ({"hidden_size": 256}, {}, "[544, 256] from config.json, but its blocks are [34]"),
        ({"intermediate_size": 640}, {}, "sources disagree on the shape"),
        ({"hidden_size": 288}, {}, "has values outside [544, 288]"),
        ({}, {"model.norm.weight": normal(512)}, "320 in config.json, 512 in 'model.norm.weight'"),
    ],
)
def test_the_configuration_of_another_model_is_refused(changes, others, message, tmp_path):
    source = bundle(tmp_path, {UP: flat(converted(SHAPES[UP], Q4_1)[1])} | others, CONFIG | changes)
    assert message in refusal_of(lambda: source[UP].read())


def test_layers_of_gemma_4_may_be_wider_than_declared(tmp_path):
    _, blocks, values = converted((1088, 320), Q4_1)
    source = bundle(tmp_path, {UP: flat(blocks)}, {"model_type": "gemma4", "text_config": CONFIG})
    np.testing.assert_array_equal(source[UP].read(), values, strict=True)


BELL = (normal((32, 256)) * 3 + 8).clip(0, 15).astype(np.uint8)
SCALES = abs(normal((32, 8), 1, bfloat16))
EIGHT_BIT = np.concatenate([SCALES.view("i1").ravel()[:256]] * 2 + [random_bits("i1", 4096, 0), np.zeros(512, "i1")])


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (blocks_of(BELL, SCALES, 0), "do not look signed"),
        (blocks_of((normal((32, 256)) * 6).clip(0, 15).astype(np.uint8), SCALES, 0), "do not look signed"),
        (blocks_of(BELL, -SCALES, 0), "do not look signed"),
        (blocks_of(BELL ^ 8, SCALES, -8 * SCALES), "do not look unsigned"),
        (blocks_of(BELL, SCALES, 8), "look like zero points"),
        (blocks_of(BELL, SCALES, SCALES), "cuts Q8_0 codes"),
        (EIGHT_BIT.reshape(1, 1, -1), "cannot read 8-bit blocks"),
        (random_bits("i1", (2, 8704), 0), "cannot read 8-bit blocks"),
        (random_bits("i1", (2, 4736), 0), "cannot read Q4_K blocks"),
        (random_bits("u1", (2, 1, 2, 2560), 0), "cannot read gpt-oss's blocks"),
    ],
)
def test_blocks_whose_meaning_is_in_doubt_are_refused(blocks, message, tmp_path):
    source = bundle(tmp_path, {"w": blocks})
    assert message in refusal_of(lambda: source["w"].read())


def test_signed_codes_need_no_negative_scale(tmp_path):
    values = bundle(tmp_path, {"w": blocks_of(BELL ^ 8, SCALES, 0)})["w"].read()
    np.testing.assert_array_equal(values, (BELL - np.float32(8)) * SCALES.astype(np.float32).repeat(32, 1))
