"""The AWQ tile and Q4NX, against hashes of mlir-air's packers and readers written as plain loops."""

from dataclasses import replace
from hashlib import sha256

import gguf
import numpy as np
import pytest
from ml_dtypes import bfloat16
from onnx import helper, numpy_helper
from weights.samples import normal, random_bits, refusal_of, write_gguf, write_json, write_onnx, write_safetensors

from aiefold import QuantizedTensor, open_tensors
from aiefold.api.layouts import pack_layout, unpack_layout


def read_awq(packed, N, K, n, k, group):
    """Codes, scales and zero points, each [N][K]."""
    j, p = np.indices((N, K))
    tile, j, p = j // n * (K // k) + p // k, j % n, p % k
    scales_end, at = n * k // 2 + 2 * (k // group) * n, p // group * n + j
    scales = packed[:, n * k // 2 : scales_end].copy().view(bfloat16).astype(np.float32)
    return packed[tile, j * (k // 2) + p // 2] >> 4 * (p % 2) & 15, scales[tile, at], packed[tile, scales_end + at]


def read_q4nx(packed, N, K):
    """Codes, scales and minimums, each [N][K]."""
    j, p = np.indices((N, K))
    block, j, p = j // 32 * (K // 256) + p // 256, j % 32, p % 256
    floats, at = packed[:, :1024].copy().view(bfloat16).astype(np.float32), 32 * (p // 32) + j
    codes = packed[block, 1024 + j // 16 * 2048 + 8 * p + j % 16 // 2] >> 4 * (j % 2) & 15
    return codes, floats[block, at], floats[block, 256 + at]


def meaning(formula, codes, scales, offsets):
    codes = (np.where(codes > 7, codes - 16, codes) if formula == "signed" else codes).astype(np.float32)
    return (codes - offsets) * scales if formula == "zero-point" else codes * scales + offsets


def known(K, group):
    (j, p), (row, g) = np.indices((32, K)), np.indices((32, K // group))
    codes, zeros = ((3 * j + 5 * p + p // 16) % 16).astype(np.uint8), ((row + g) % 16).astype(np.uint8)
    return QuantizedTensor(codes, (1 + row + 32 * g) / 256.0, zeros, group, 4)


def spread(field, group):
    return field.astype(bfloat16).astype(np.float32).repeat(group, axis=1)


def test_known_awq_tiles():
    packed = pack_layout(known(512, 128), "awq:n=16,k=256")
    assert packed.shape == (4, 2144)
    assert sha256(packed).hexdigest() == "8a3a690b44b9c8961c5a766e712ccd5808c9c674f5518566ed8883757d6d8c05"
    assert pack_layout(np.zeros((8, 2048), np.float32), "awq").shape == (1, 8576)


def test_known_q4nx_block():
    weight = known(256, 32)
    weight = replace(weight, zero_points=weight.zero_points * 0, minimums=-(1 + weight.zero_points.astype(int)) / 4.0)
    data = pack_layout(weight, "q4nx:formula=min").tobytes()
    assert (data[:4] + data[512:516] + data[1024:1032]).hex() == "803b003c" + "80be00bf" + "3096fc52b81e74da"
    assert sha256(data).hexdigest() == "237c7daaef8f286537a21bf7ff54d5946220ddedb180c644957ac5a9752ffbb6"


@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.float16])
@pytest.mark.parametrize(
    "layout", ["awq:n=16,k=256,group=32", *(f"q4nx:formula={f}" for f in ("min", "signed", "zero-point"))]
)
def test_floats_get_the_nearest_code_of_a_tight_grid(layout, dtype):
    weight = normal((64, 512))
    weight[0], weight[1], weight[2], weight[3] = 0, 3, abs(weight[2]) + 1, -abs(weight[3])
    weight = weight.astype(dtype)
    packed, formula = pack_layout(weight, layout), layout.partition("formula=")[2] or "zero-point"
    codes, scales, offsets = read_q4nx(packed, 64, 512) if "q4nx" in layout else read_awq(packed, 64, 512, 16, 256, 32)
    values, exact = meaning(formula, codes, scales, offsets), weight.astype(np.float32)
    best = np.min([abs(meaning(formula, np.full_like(codes, q), scales, offsets) - exact) for q in range(16)], axis=0)
    assert (abs(values - exact) <= best + 1e-6).all()
    low, high = (spread(extreme(exact.reshape(64, -1, 32), axis=2), 32) for extreme in (np.min, np.max))
    steps = {
        "min": (high - low) / 15,
        "signed": np.maximum(high, -low) / 8,
        "zero-point": (np.maximum(high, 0) - np.minimum(low, 0)) / 15,
    }[formula]
    assert np.allclose(abs(scales), steps, rtol=0.015, atol=0)
    # Two's complement reaches 8 steps one way and 7 the other.
    assert (abs(values - exact) <= steps * (1.1 if formula == "signed" else 0.65)).all()
    assert np.array_equal(unpack_layout(packed, layout, shape=(64, 512)), values)
    assert np.array_equal(pack_layout(weight.T, layout + ",stored=kn"), packed)
    assert np.array_equal(unpack_layout(packed, layout + ",stored=kn", shape=(512, 64)), values.T)


def test_iron_pairs_blocks_along_the_outputs():
    weight = normal((128, 768))
    in_file = pack_layout(weight, "q4nx:formula=min").reshape(2, 2, 3, 5120)
    assert pack_layout(weight, "q4nx:formula=min,order=iron").tobytes() == in_file.swapaxes(1, 2).tobytes()


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_1"])
def test_gguf_codes_move(kind, tmp_path):
    kind = gguf.GGMLQuantizationType[kind]
    data = gguf.quantize(normal((32, 256)), kind)
    tensor = open_tensors(write_gguf(tmp_path / "w.gguf", {"w": (data, kind)}))["w"]
    blocks = data.reshape(32, 8, -1)
    codes = np.concatenate([blocks[..., -16:] & 15, blocks[..., -16:] >> 4], axis=2).reshape(32, 256)
    scales = spread(blocks.view(np.float16)[..., 0], 32)
    as_min = read_q4nx(pack_layout(tensor, "q4nx:formula=min"), 32, 256)
    if kind.name == "Q4_1":
        np.testing.assert_equal(as_min, (codes, scales, spread(blocks.view(np.float16)[..., 1], 32)))
        assert "has minimums" in refusal_of(pack_layout, tensor, "awq:k=256,group=32")
        anew = pack_layout(gguf.dequantize(data, kind), "awq:k=256")
        assert np.array_equal(pack_layout(tensor, "awq:k=256,requantize"), anew)
        return
    np.testing.assert_equal(as_min, (codes, scales, -8 * scales))
    np.testing.assert_equal(
        read_q4nx(pack_layout(tensor, "q4nx:formula=signed"), 32, 256), ((codes + 8) % 16, scales, 0)
    )
    np.testing.assert_equal(read_awq(pack_layout(tensor, "awq:k=64,group=32"), 32, 256, 8, 64, 32), (codes, scales, 8))


def test_matmulnbits_codes_move_and_padding_is_zero(tmp_path):
    stored = {"q": random_bits("u1", (6, 3, 32), 0), "s": normal((6, 3)), "z": random_bits("u1", (6, 2), 1)}
    node = helper.make_node(
        "MatMulNBits", ["x", *stored], ["y"], domain="com.microsoft", K=144, N=6, bits=4, block_size=64
    )
    path = write_onnx(tmp_path / "m.onnx", [numpy_helper.from_array(a, name) for name, a in stored.items()], [node])
    codes, zeros = (np.stack([stored[name] & 15, stored[name] >> 4], -1).reshape(6, -1) for name in "qz")
    found = read_awq(pack_layout(open_tensors(path)["q"], "awq:k=128,group=32,pad"), 8, 256, 8, 128, 32)
    for field, expected in zip(found, (codes, spread(stored["s"], 64), spread(zeros, 64)), strict=True):
        assert np.array_equal(field[:6, :144], expected[:, :144])
    values = meaning("zero-point", *found)
    assert not values[6:].any()
    assert not values[:, 144:].any()


def test_autoawq_codes_move(tmp_path):
    stored = {"qweight": random_bits("i4", (256, 4), 0), "qzeros": random_bits("i4", (2, 4), 1)}
    scales = normal((2, 32), 2, np.float16)
    write_safetensors(tmp_path / "model.safetensors", {f"up.{k}": v for k, v in (stored | {"scales": scales}).items()})
    settings = {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "gemm", "zero_point": True}
    write_json(tmp_path / "config.json", {"quantization_config": settings})
    shifts = 4 * np.argsort([0, 2, 4, 6, 1, 3, 5, 7])
    codes, zeros = ((words[..., None] >> shifts & 15).reshape(len(words), 32).T for words in stored.values())
    expected, tensor = (codes, spread(scales.T, 128), spread(zeros, 128)), open_tensors(tmp_path)["up.weight"]
    np.testing.assert_equal(read_awq(pack_layout(tensor, "awq:k=256"), 32, 256, 8, 256, 128), expected)
    np.testing.assert_equal(read_q4nx(pack_layout(tensor, "q4nx:formula=zero-point"), 32, 256), expected)


@pytest.mark.parametrize(
    ("layout", "change", "message"),
    [
        ("awq:k=256", {}, "groups of 32 do not divide into groups of 128"),
        ("awq:k=256,group=48", {}, "multiple of 32"),
        ("awq:n=1,k=32,group=32", {}, "19 bytes"),
        ("q4nx:formula=signed", {}, "zero point is 8"),
        ("q4nx:formula=min,stored=kn", {}, "cannot move"),
        ("q4nx:formula=min", {"bits": 8}, "do not fit 4 bits"),
        ("q4nx:formula=min", {"codes": np.eye(32, 256, 200, np.uint8) * 16}, "does not fit 4 bits"),
        ("q4nx:formula=min", {"scales": np.full((32, 8), np.inf)}, "inf at [0, 0] of the scales"),
    ],
)
def test_refusals(layout, change, message):
    assert message in refusal_of(pack_layout, replace(known(256, 32), **change), layout)


def test_a_minimum_beyond_bfloat16_is_refused():
    weight = np.full((32, 256), np.finfo(np.float32).min)
    assert "cannot hold -3.40282e+38" in refusal_of(pack_layout, weight, "q4nx:formula=min")


@pytest.mark.parametrize("layout", ["awq:k=1024", "q4nx:formula=min,order=iron", "bfp16ebs8:n=16,k=64,columns=2"])
def test_a_matrix_of_several_bands(layout):
    weight = normal((2368, 1024), 5, bfloat16)
    if "columns" in layout:
        pieces = [weight[row : row + 16] for start in (0, 16) for row in range(start, len(weight), 32)]
    else:
        pieces = np.split(weight, len(weight) // 64)
    expected = [pack_layout(piece, layout.removesuffix(",columns=2")) for piece in pieces]
    assert np.array_equal(pack_layout(weight, layout), np.concatenate(expected))
