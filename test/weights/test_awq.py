import json

import numpy as np
import pytest
from weights.samples import assert_same_bits, normal, refusal_of, write_json, write_safetensors

from aiefold import open_tensors

K, N, GROUP = 24, 136, 8
SETTINGS = {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "GEMM", "zero_point": True}
CODES = np.random.default_rng(1).integers(0, 16, (N, K), np.uint8)
ZEROS = np.random.default_rng(2).integers(0, 16, (N, K // GROUP), np.uint8)
SCALES = normal((N, K // GROUP), 3, np.float16)


def packed(by_output):
    """Output j of each eight is in nibble j/2 if j is even, and in nibble 4 + j/2 if it is odd."""
    words = np.zeros((by_output.shape[1], N // 8), np.uint32)
    for (output, row), code in np.ndenumerate(by_output):
        words[row, output // 8] |= int(code) << 4 * (output % 8 // 2 + 4 * (output % 2))
    return words.view(np.int32)


STORED = {
    "up.qweight": packed(CODES),
    "up.qzeros": packed(ZEROS),
    "up.scales": SCALES.T.copy(),
    "up.bias": normal(N),
}


def checkpoint(folder, replaced=None, **settings):
    write_safetensors(folder / "model.safetensors", STORED | (replaced or {}))
    write_json(folder / "config.json", {"quantization_config": SETTINGS | settings})
    return folder


def test_codes_scales_and_zero_points_are_kept(tmp_path):
    source = open_tensors(checkpoint(tmp_path))
    assert sorted(source) == ["up.bias", "up.weight"]
    weight = source["up.weight"].read_quantized()
    assert_same_bits(weight.codes, CODES)
    assert_same_bits(weight.zero_points, ZEROS)
    assert_same_bits(weight.scales, SCALES)
    expected = [
        [(int(CODES[j, p]) - int(ZEROS[j, p // GROUP])) * float(SCALES[j, p // GROUP]) for p in range(K)]
        for j in range(N)
    ]
    assert source["up.weight"].read().tolist() == expected
    assert [span.holds for span in source["up.weight"].spans] == ["codes", "scales", "zero points"]


def test_a_known_word(tmp_path):
    words = np.full((K, N // 8), 0x75316420, np.int32)
    codes = open_tensors(checkpoint(tmp_path, {"up.qweight": words}))["up.weight"].read_quantized().codes
    assert codes[:8, 0].tolist() == list(range(8))


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize("kind", ["normal", "heavy tails", "pruned", "positive", "rows of one sign", "near one"])
def test_the_sign_of_quarks_export_is_found_or_refused_and_never_mistaken(tmp_path, kind, is_signed):
    weight = {
        "normal": normal((N, K)),
        "heavy tails": np.random.default_rng(0).standard_t(5, (N, K)),
        "pruned": normal((N, K)) * (np.arange(N) % 8 > 0)[:, None],
        "positive": abs(normal((N, K))),
        "rows of one sign": abs(normal((N, K))) * np.sign(normal((N, 1), 1)),
        "near one": 1 + normal((N, K)) / 10,
    }[kind]
    least, most = weight.min(1, keepdims=True).clip(max=0), weight.max(1, keepdims=True).clip(min=0)
    scales = ((most - least) / 15).clip(1e-4).astype(np.float16)
    zeros = np.rint(-least / scales).clip(0, 15).astype(int)
    codes = (np.rint(weight / scales) + zeros).clip(0, 15).astype(int)
    stored = {"up.qweight": packed((codes - 8 * is_signed) & 15), "up.qzeros": packed((zeros - 8 * is_signed) & 15)}
    folder = checkpoint(tmp_path, stored | {"up.scales": scales.T.copy()}, group_size=K, pack_method="reorder")
    tensor = open_tensors(folder)["up.weight"]
    if weight.min(1).clip(max=0) @ weight.max(1).clip(min=0):
        np.testing.assert_array_equal(tensor.read(), (codes - zeros) * scales.astype(np.float32))
    else:
        assert "do not show which it is" in refusal_of(tensor.read)


def test_the_stored_arrays_stay_readable(tmp_path):
    assert sorted(open_tensors(checkpoint(tmp_path), raw=True)) == sorted(STORED)
    assert_same_bits(open_tensors(tmp_path, raw=True)["up.qweight"].read(), STORED["up.qweight"])
    assert "holds only the codes" in refusal_of(open_tensors(tmp_path).tensor, "up.qweight")


def test_parts_may_lie_in_different_shards_under_a_quant_config(tmp_path):
    for name, array in STORED.items():
        write_safetensors(tmp_path / f"{name}.safetensors", {name: array})
    shards = {name: f"{name}.safetensors" for name in STORED}
    write_json(tmp_path / "model.safetensors.index.json", {"weight_map": shards})
    write_json(tmp_path / "quant_config.json", {"w_bit": 4, "q_group_size": GROUP, "version": "GEMM"})
    assert_same_bits(open_tensors(tmp_path)["up.weight"].read_quantized().codes, CODES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = json.dumps({"quantization_config": SETTINGS}, indent=2)
    (checkpoint(tmp_path) / "config.json").write_text(text, encoding, newline="\r\n")
    assert_same_bits(open_tensors(tmp_path)["up.weight"].read_quantized().codes, CODES)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quant_method": "gptq"}, "needs qweight int32 [K/8, N]"),
        ({"pack_method": "other"}, "has pack_method 'other', not one of"),
        ({"pack_method": "order", "export": {"pack_method": "reorder"}}, "has pack_method 'order' and 'reorder'"),
        ({"version": "gemv"}, "has version 'gemv', not gemm"),
        ({"bits": 8}, "has bits 8, not 4"),
        ({"zero_point": False}, "has zero_point False, not true"),
        ({"group_size": 128}, "8 from its shapes, 128 from the configuration"),
    ],
)
def test_another_packing_is_refused(tmp_path, settings, message):
    assert message in refusal_of(open_tensors(checkpoint(tmp_path, **settings)).tensor, "up.weight")


def test_the_method_is_never_guessed(tmp_path):
    (checkpoint(tmp_path) / "config.json").unlink()
    assert "no config.json or quant_config.json" in refusal_of(open_tensors(tmp_path).tensor, "up.weight")


@pytest.mark.parametrize("part", ["up.qweight", "up.qzeros", "up.scales"])
def test_parts_that_do_not_fit_are_refused(tmp_path, part):
    source = open_tensors(checkpoint(tmp_path, {part: STORED[part].T.copy()}))
    assert "needs qweight int32 [K, N/8]" in refusal_of(source.tensor, "up.weight")
