"""Quantized safetensors checkpoints are read by value or refused. None reads as its bare codes."""

import copy
import hashlib
import json
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn
from safetensors import safe_open
from weights.samples import (
    assert_same_bits,
    normal,
    random_bits,
    refusal_of,
    write_checkpoint,
    write_json,
    write_safetensors,
)

from aiefold import AiefoldError, open_tensors, pack_layout, unpack_layout

# record_checkpoints.py made it with each scheme's own library.
RECORDED = Path(__file__).parent / "Inputs" / "checkpoints.safetensors"
with safe_open(RECORDED, "numpy") as file:
    CASES = {case: json.loads(text) for case, text in sorted(file.metadata().items())}
STORED = open_tensors(RECORDED, raw=True)


def arrays_of(case):
    return {name.partition("/")[2]: STORED[name].read() for name in STORED.matching(f"{case}/*")}


def recorded(folder, case, replaced=None, **settings):
    """An array that is replaced by None is left out."""
    arrays = {name: array for name, array in (arrays_of(case) | (replaced or {})).items() if array is not None}
    return open_tensors(write_checkpoint(folder, arrays, CASES[case]["settings"] | settings))


def is_recorded(values, case):
    return values.shape == (32, 64) and hashlib.sha256((values + 0).tobytes()).hexdigest() == CASES[case]["sha256"]


def words(shape, word):
    return np.full(shape, word, np.uint32).view(np.int32)


def group_of(case, **changes):
    group = CASES[case]["settings"]["config_groups"]["group_0"]
    return group | {"weights": group["weights"] | changes}


def quark_layer(case, **changes):
    return {"weight": CASES[case]["settings"]["global_quant_config"]["weight"] | changes}


@pytest.mark.parametrize("case", [case for case in CASES if case != "awq-uint4-symmetric"])
def test_values_equal_those_of_the_schemes_own_library(case, tmp_path):
    tensor = recorded(tmp_path, case)["up.weight"]
    assert tensor.shape == (32, 64)
    assert is_recorded(tensor.read(), case)
    assert tensor.has_codes == (not any(word in case for word in ("float", "fp8", "desc-act")))
    if tensor.has_codes:
        weight = tensor.read_quantized()
        assert (weight.codes.dtype, weight.zero_points.dtype) == (np.uint8, np.uint8)
        assert weight.scales.shape == weight.zero_points.shape == (32, 64 // weight.group_size)
    raw = open_tensors(tmp_path, raw=True)
    for name, array in arrays_of(case).items():
        assert_same_bits(raw[name].read(), array)


@pytest.mark.parametrize("case", CASES)
def test_without_its_configuration_a_checkpoint_is_refused(case, tmp_path):
    source = open_tensors(write_checkpoint(tmp_path, arrays_of(case), None))
    assert "names the method" in refusal_of(source.tensor, "up.weight")


def test_a_packed_layer_is_listed_as_its_weight(tmp_path):
    for case in ("compressed-pack4-group-asymmetric", "gptq4", "awq-int4"):
        assert list(recorded(tmp_path, case)) == ["up.weight"]


def test_fp8_codes_are_multiplied_and_edge_blocks_are_short(tmp_path):
    codes, scales = (normal((1100, 300)) * 100).clip(-448, 448).astype(float8_e4m3fn), abs(normal((9, 3), 1))
    codes[0, 0], scales[0, 0] = 448, 2**-10
    settings = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}
    write_checkpoint(tmp_path, {"up.weight": codes, "up.weight_scale_inv": scales}, settings)
    values = open_tensors(tmp_path)["up.weight"].read()
    assert values[0, 0] == 0.4375
    assert_same_bits(values, codes.astype(np.float32) * np.kron(scales, np.ones((128, 128), np.float32))[:1100, :300])


def test_a_known_word_of_compressed_tensors(tmp_path):
    replaced = {"up.weight_packed": words((32, 8), 0xFCBA9870), "up.weight_scale": np.ones((32, 4), bfloat16)}
    values = recorded(tmp_path, "compressed-pack4-group", replaced)["up.weight"].read()
    assert values[5, 8:16].tolist() == [-8, -1, 0, 1, 2, 3, 4, 7]


@pytest.mark.parametrize(("stated", "word"), [({}, 0x77777777), ({"checkpoint_format": "gptq_v2"}, 0x88888888)])
def test_known_words_of_gptq(stated, word, tmp_path):
    replaced = {"up.qweight": words((8, 32), 0xFCBA9870), "up.qzeros": words((4, 4), word), "up.g_idx": None}
    source = recorded(tmp_path, "gptq4", replaced | {"up.scales": np.ones((4, 32), np.float16)}, **stated)
    assert source["up.weight"].read()[5, 8:16].tolist() == [-8, -1, 0, 1, 2, 3, 4, 7]


def test_gptqs_own_configuration_file_serves(tmp_path):
    write_json(tmp_path / "quantize_config.json", {"bits": 4, "group_size": 16, "desc_act": False})
    assert is_recorded(open_tensors(write_checkpoint(tmp_path, arrays_of("gptq4"), None))["up.weight"].read(), "gptq4")


def test_the_names_that_quark_garbles_serve(tmp_path):
    arrays = arrays_of("awq-uint4")
    renamed = {"up.qscales": arrays["up.scales"], "up.qqzeros": arrays["up.qzeros"]}
    source = recorded(tmp_path, "awq-uint4", renamed | {"up.scales": None, "up.qzeros": None})
    assert is_recorded(source["up.weight"].read(), "awq-uint4")


def test_each_layer_gets_its_own_settings(tmp_path):
    groups = {"a": group_of("compressed-int8-channel"), "b": group_of(case := "compressed-pack4-group")}
    assert is_recorded(recorded(tmp_path, case, config_groups=groups)["up.weight"].read(), case)
    overrides = {"down": quark_layer("quark-uint4"), "u*": quark_layer(case := "quark-int4-asymmetric")}
    source = recorded(tmp_path, case, global_quant_config=quark_layer("quark-uint4"), layer_quant_config=overrides)
    assert is_recorded(source["up.weight"].read(), case)


def test_codes_move_into_a_4_bit_layout(tmp_path):
    # With scales that bfloat16 holds, only codes that were not rounded anew give the same values.
    replaced = {
        "up.weight_scale": normal((32, 2), dtype=bfloat16),
        "up.weight_zero_point": random_bits("i4", (4, 2), 0),
    }
    case = "compressed-pack4-group-asymmetric"
    tensor = recorded(tmp_path, case, replaced, config_groups={"a": group_of(case, group_size=32)})["up.weight"]
    packed = pack_layout(tensor, layout := "awq:k=64,group=32")
    np.testing.assert_array_equal(unpack_layout(packed, layout, shape=(32, 64)), tensor.read())


def test_4_bit_codes_that_have_a_byte_each_move_too(tmp_path):
    codes, scales = random_bits("i1", (32, 64), 0) >> 5, normal((32, 1), dtype=bfloat16)
    groups = {"a": group_of(case := "compressed-int8-channel", num_bits=4)}
    tensor = recorded(tmp_path, case, {"up.weight": codes, "up.weight_scale": scales}, config_groups=groups)
    packed = pack_layout(tensor["up.weight"], layout := "awq:k=128,group=128,pad")
    np.testing.assert_array_equal(unpack_layout(packed, layout, shape=(32, 64)), codes * scales.astype(np.float32))
    assert "do not fit the 4 bits" in refusal_of(recorded(tmp_path, case, config_groups=groups)["up.weight"].read)


def test_a_packed_layer_with_one_zero_point_stores_it_unpacked(tmp_path):
    replaced = {"up.weight_packed": words((32, 8), 0xFCBA9870), "up.weight_scale": np.full(1, 2, bfloat16)}
    replaced["up.weight_zero_point"] = np.full(1, -3, np.int8)
    groups = {"a": group_of(case := "compressed-pack4-group-asymmetric", strategy="tensor")}
    values = recorded(tmp_path, case, replaced, config_groups=groups)["up.weight"].read()
    assert values[5, 8:16].tolist() == [-10, 4, 6, 8, 10, 12, 14, 20]


def test_desc_act_with_static_groups_keeps_its_codes(tmp_path):
    assert is_recorded(recorded(tmp_path, "gptq4", desc_act=True)["up.weight"].read_quantized().dequantize(), "gptq4")


ONE = np.ones(1, np.float32)
PACK4, W8 = "compressed-pack4-group", "compressed-int8-channel"


@pytest.mark.parametrize(
    ("case", "replaced", "settings", "message"),
    [
        (W8, {}, {"quant_method": "novel"}, "(quant_method 'novel', format 'int-quantized')"),
        (W8, {"up.weight_scale": None}, {}, "its scales were not found"),
        (W8, {"up.weight_scale": np.ones((1, 64), np.float32)}, {}, "needs float scales [32, 1]"),
        (W8, {"up.weight_scale": np.ones((32, 1), np.uint8)}, {}, "needs float scales [32, 1]"),
        (W8, {"up.weight": normal((32, 64))}, {}, "needs a matrix of int8 codes"),
        (W8, {"up.weight_global_scale": ONE}, {}, "cannot apply the layer's 'weight_global_scale'"),
        (W8, {"up.weight_quantizer._amax": ONE}, {}, "cannot apply the layer's 'weight_quantizer._amax'"),
        (W8, {}, {"transform_config": {"config_groups": {}}}, "rotates the weights"),
        (W8, {}, {"sparsity_config": {"format": "sparse-24-bitmask"}}, "stores the weights sparsely"),
        (W8, {}, {"config_groups": {"a": group_of(W8) | {"format": "marlin-24"}}}, "its format is 'marlin-24'"),
        (W8, {}, {"config_groups": {"a": group_of(W8, symmetric=False)}}, "has no 'weight_zero_point'"),
        (PACK4, {"up.weight_g_idx": np.arange(64)}, {}, "cannot apply the layer's 'weight_g_idx'"),
        (PACK4, {"up.weight_shape": np.array([64, 32])}, {}, "needs int32 [64, 4]"),
        (PACK4, {}, {"config_groups": {"a": group_of(PACK4, num_bits=3)}}, "num_bits 3"),
        (PACK4, {}, {"config_groups": {"a": group_of(PACK4), "b": group_of(PACK4, group_size=20)}}, "2 different"),
        ("fp8-block", {}, {"weight_block_size": [128, 128]}, "one for each block of [128, 128]"),
        ("fp8-block", {"up.weight": normal((32, 64), dtype=bfloat16)}, {}, "needs a matrix of float8_e4m3fn"),
        ("gptq4", {}, {"bits": 3}, "has bits 3, not 4 or 8"),
        ("gptq4", {}, {"bits": 8}, "needs qweight int32 [K/4, N]"),
        ("gptq4", {}, {"checkpoint_format": "marlin"}, "has checkpoint_format 'marlin'"),
        ("gptq4", {}, {"checkpoint_format": "gptq", "format": "gptq_v2"}, "names both"),
        ("gptq4", {"up.qzeros": words((4, 4), 0xFFFFF777)}, {}, "read as either 0 or 16"),
        ("gptq4-desc-act", {}, {"desc_act": False}, "g_idx scatters the groups"),
        ("gptq4-desc-act", {"up.g_idx": None}, {}, "has no 'g_idx'"),
        ("gptq4-desc-act", {"up.g_idx": np.full(64, -1)}, {}, "does not make groups of 16"),
        ("awq-uint4-symmetric", {}, {}, "do not show which it is"),
        ("awq-int4-asymmetric", {}, {"zero_point": False}, "do not show which it is"),
        ("quark-int4", {}, {"export": {}}, "has no pack_method"),
        ("quark-int4", {}, {"global_quant_config": quark_layer("quark-int4", dtype="fp4")}, "dtype 'fp4'"),
        ("quark-int4", {}, {"global_quant_config": {"weight": [{}, {}]}}, "several stages"),
        ("quark-int4", {}, {"layer_type_quant_config": {"Linear": quark_layer("quark-uint4")}}, "the layer's class"),
        ("quark-int8-channel", {"up.input_rotation": ONE}, {}, "cannot apply the layer's 'input_rotation'"),
    ],
)
def test_what_would_change_the_values_is_refused(case, replaced, settings, message, tmp_path):
    source = recorded(tmp_path, case, replaced, **settings)
    assert message in refusal_of(lambda: source["up.weight"].read())


BYTES = random_bits("u1", (8, 16), 0)


@pytest.mark.parametrize(
    ("arrays", "config", "name", "scheme"),
    [
        ({"up.weight": BYTES, "up.weight.absmax": ONE}, {}, "up.weight", "bitsandbytes"),
        ({"up.weight": BYTES.view(bfloat16), "up.weight.absmax": ONE}, {}, "up.weight", "bitsandbytes"),
        ({"up.weight": BYTES.view("i1"), "up.SCB": ONE}, {}, "up.weight", "bitsandbytes"),
        ({"up_proj_blocks": BYTES, "up_proj_scales": BYTES}, {}, "up_proj", "MXFP4"),
        ({"up.weight": BYTES.view("u4"), "up.scales": ONE}, {"quantization": {"group_size": 64}}, "up.weight", "mlx"),
        ({"up.w": BYTES}, {"text_config": {"quantization_config": {"quant_method": "novel"}}}, "up.w", "novel"),
    ],
)
def test_a_scheme_without_a_reader_is_refused_by_name(arrays, config, name, scheme, tmp_path):
    write_json(tmp_path / "config.json", config)
    source = open_tensors(write_safetensors(tmp_path / "model.safetensors", arrays))
    assert scheme in refusal_of(source.tensor, name)
    assert source.describe()[name].summary == "unsupported quantization"


def test_arrays_that_are_values_stay_as_they_are(tmp_path):
    plain = {"a": BYTES, "b": normal((8, 16), dtype=float8_e4m3fn), "c.weight": normal((8, 16)), "c.weight_scale": ONE}
    source = open_tensors(write_checkpoint(tmp_path, plain, None))
    for name, array in plain.items():
        assert_same_bits(source[name].read(), array)
    others = {"head.weight": normal((8, 16)), "up.bias": normal(32), "up.input_scale": ONE}
    source = recorded(tmp_path, W8, others)
    assert is_recorded(source["up.weight"].read(), W8)
    assert_same_bits(source["head.weight"].read(), others["head.weight"])
    fake = {"up.weight": normal((32, 64))}
    source = recorded(tmp_path, "quark-int8-channel", fake, export={"weight_format": "fake_quantized"})
    assert_same_bits(source["up.weight"].read(), fake["up.weight"])


def test_a_shard_without_its_scales_is_refused(tmp_path):
    shards = {name: f"model-0000{place + 1}-of-00002.safetensors" for place, name in enumerate(arrays_of(W8))}
    for name, array in arrays_of(W8).items():
        write_safetensors(tmp_path / shards[name], {name: array})
    assert "in another shard" in refusal_of(open_tensors(tmp_path / shards["up.weight"]).tensor, "up.weight")
    write_json(tmp_path / "model.safetensors.index.json", {"weight_map": shards})
    assert "are not here" in refusal_of(open_tensors(tmp_path / shards["up.weight"]).tensor, "up.weight")
    write_json(tmp_path / "config.json", {"quantization_config": CASES[W8]["settings"]})
    assert is_recorded(open_tensors(tmp_path)["up.weight"].read(), W8)


def places_in(value):
    """Each container of a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


@pytest.mark.parametrize("case", [PACK4, "compressed-float8-block", "fp8-block", "gptq4", "awq-int4", "quark-int4"])
def test_a_damaged_setting_is_refused_or_changes_no_value(case, tmp_path):
    recorded(tmp_path, case)
    generator, settings = random.Random(0), copy.deepcopy(CASES[case]["settings"])
    for container, key in list(places_in(settings)):
        sound = container[key]
        for container[key] in generator.sample([None, True, 0, -1, 2**70, 0.5, "", "x", [], [0], {}, {"x": 1}], 6):
            write_json(tmp_path / "config.json", {"quantization_config": settings})
            with suppress(AiefoldError):
                assert is_recorded(open_tensors(tmp_path)["up.weight"].read(), case), (key, container[key])
        container[key] = sound
