"""A weight goes through its layout and the design's order in one pack, and the run gives the product."""

import json

import corpus
import gguf
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from commands import aiefold
from ml_dtypes import bfloat16
from weights.samples import write_gguf, write_safetensors

from aiefold import AiefoldError, UsageError, Weight, load, open_tensors, pack, pack_layout, pack_model
from aiefold.lower.layouts import streaming
from aiefold.runtime.kernels.products import untile

GEMM = corpus.ROOT / "examples" / "gemm_bfp16.mlir"
BLOCK = '!aiex.bfp<"v8bfp16ebs8">'
IN_PLACE = "bfp16ebs8:n=64,k=64,order=in-place"
RECTANGLES = "len = 1024 sizes = [2, 2, 64, 8] strides = [1024, 8, 16, 1]"
LINEAR = GEMM.read_text().replace(RECTANGLES, "len = 1024 sizes = [2, 1, 2, 512] strides = [1024, 0, 512, 1]")
# Whole numbers this small pass through bfp16 and bf16 unchanged.
A, W = np.random.default_rng(0).integers(-2, 3, (2, 128, 128)).astype(bfloat16)

# AWQ tiles of 64 x 64 have 2,432 bytes, and are declared as words.
AWQ = "awq:n=64,k=64,group=32"
FOUR_BIT = (
    GEMM.read_text()
    .replace(f"64x8x{BLOCK}", "608xi32")
    .replace(f"128x16x{BLOCK}", "2432xi32")
    .replace(RECTANGLES, "len = 1216 sizes = [2, 1, 2, 608] strides = [608, 0, 1216, 1]")
    .replace("[2, 2, 64, 64][0, 64, 128, 1]", "[2, 2, 64, 64][64, 0, 128, 1]")
)


def product(weight, a=A):
    return a.astype(np.float32) @ weight.astype(np.float32).T


@pytest.mark.parametrize(
    ("design", "weights", "options", "expected"),
    [
        (GEMM, [Weight("b", W, layout=IN_PLACE)], {}, W),
        (GEMM, [Weight("b", W, layout=IN_PLACE)], {"keep_xclbin": True}, W),
        (LINEAR, [Weight("b", W, layout="bfp16ebs8:n=64,k=64,order=linear")], {}, W),
        (GEMM, [Weight("b", W.T, transpose=True, layout=IN_PLACE)], {}, W),
        (GEMM, [Weight("b", W[:40], layout=IN_PLACE), Weight("b", W[40:].astype(np.float16))], {}, W),
        (
            GEMM,
            [Weight("b", W[:9], pad=True, shape=(128, 128), layout=IN_PLACE)],
            {},
            np.pad(W[:9], ((0, 119), (0, 0))),
        ),
        (GEMM, [Weight("b", pack_layout(W, IN_PLACE), raw=True)], {}, W),
    ],
)
def test_bfp16(design, weights, options, expected, tmp_path):
    pack(design, weights, tmp_path, **options)
    np.testing.assert_array_equal(load(tmp_path)(A).astype(np.float32), product(expected))


@pytest.mark.parametrize(
    ("design", "weight", "layout", "message"),
    [
        (GEMM, W, None, "nothing says in which order"),
        (GEMM, pack_layout(W, IN_PLACE), None, "nothing says in which order"),
        (GEMM, W, "bfp16ebs8:n=64,k=64", "does not show which bfp16 order"),
        (GEMM, W, "bfp16ebs8:n=64,k=64,order=linear", "its transfers fit order=in-place"),
        (GEMM, W, "bfp16ebs8:n=64,k=64,order=paired", "its transfers fit order=in-place"),
        (LINEAR, W, IN_PLACE, "its transfers fit order=linear and order=paired"),
        (GEMM, W, "bfp16ebs8:n=64,k=128,order=in-place", "check the tile's sides"),
        (LINEAR, W, "bfp16ebs8:n=32,k=64,order=linear", "has 2,304 bytes .* tiles of 4,608"),
        (LINEAR, W, "bfp16ebs8:n=128,k=128,order=linear", "has 18,432 bytes .* tiles of 4,608"),
        (GEMM, W.reshape(64, 256), IN_PLACE, "would tear the tiles"),
        (GEMM, W[:64], IN_PLACE, "takes 9,216 bytes in this layout, and %b has 18,432; ,pad"),
        (GEMM, W, AWQ, "another block format, and %b is blocks of floats"),
        (GEMM.with_name("gemm.mlir"), W.astype(np.int16), "aie2p-b:k=32,n=32,stored=nk", "tile a plain matrix itself"),
    ],
)
def test_a_layout_that_does_not_fit_the_design_is_refused(design, weight, layout, message, tmp_path):
    with pytest.raises(AiefoldError, match=message):
        pack(design, Weight("b", weight, layout=layout), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@corpus.needed
@pytest.mark.parametrize("script", ["single_core_mixed/", "whole_array_mixed/"])
def test_mlir_aies_own_designs(script, tmp_path):
    design = next(each["text"] for each in corpus.hardware() if script in each["script"])
    a, weight = np.random.default_rng(1).integers(-1, 2, (2, 512, 512)).astype(bfloat16)
    pack(design, Weight(1, weight, layout=IN_PLACE), tmp_path)
    np.testing.assert_array_equal(load(tmp_path)(a.ravel()).astype(np.float32), product(weight, a).ravel())


def awq_matmul(a, b, c):
    """mlir-air's tile, read by hand."""
    codes, scales, zeros = np.split(b.view(np.uint8), [2048, 2304])
    values = np.stack([codes & 15, codes >> 4], -1).reshape(64, 2, 32).astype(np.float32)
    values = (values - zeros.reshape(2, 64).T[..., None]) * scales.view(bfloat16).reshape(2, 64).T[..., None]
    sums = untile(a, 64, 64, 8, 8, np.float32) @ values.reshape(64, 64).astype(np.float32).T
    c += sums.reshape(8, 8, 8, 8).swapaxes(1, 2).reshape(64, 64).astype(bfloat16)


def test_four_bit_codes_reach_the_core_unchanged(tmp_path):
    # Q4_0 with scales of 1, and with codes near 8, to which rounding anew would give other scales.
    codes = np.random.default_rng(2).integers(7, 11, (128, 4, 2, 16), dtype=np.uint8)
    ones = np.ones((128, 4, 1), np.float16).view(np.uint8)
    blocks = np.concatenate([ones, codes[:, :, 0] | codes[:, :, 1] << 4], -1).reshape(128, -1)
    kind = gguf.GGMLQuantizationType.Q4_0
    path = write_gguf(
        tmp_path / "m.gguf", {"w": (blocks, kind), "up": (blocks[:40], kind), "rest": (blocks[40:100], kind)}
    )
    weight = gguf.dequantize(blocks, kind)
    # The design takes the tiles down the columns, and so sums over the outputs' halves.
    tiles = weight.reshape(2, 64, 2, 64)
    for specs, rows in (
        ([f"b={path}:w,layout={AWQ}"], 128),
        ([f"b={path}:up,pad,shape=128x128,layout={AWQ}", f"b={path}:rest"], 100),
    ):
        pack(FOUR_BIT, specs, tmp_path / "out")
        weight[rows:] = 0
        result = load(tmp_path / "out", kernels={"matmul_vectorized_different_datatypes": awq_matmul})(A)
        expected = np.hstack([product(tiles[:, :, half].sum(0), A[:, 64 * half :][:, :64]) for half in (0, 1)])
        np.testing.assert_array_equal(result.astype(np.float32), expected)
    with pytest.raises(AiefoldError, match="joined only output after output"):
        pack(FOUR_BIT, [f"b={path}:w,pad,shape=128x256,layout={AWQ}", f"b={path}:w,axis=1"], tmp_path / "out")


def test_the_command_takes_a_layout_for_its_weights(tmp_path):
    path = write_safetensors(tmp_path / "m.safetensors", {"w": W + np.float32(0.001)})
    result = aiefold("pack", GEMM, "--weight", f"b={path}:w", "--layout", IN_PLACE, "--json", "-o", tmp_path / "out")
    assert json.loads(result.stdout)["tensors"][0]["largest_error"] == pytest.approx(0.001, rel=0.01)
    np.testing.assert_array_equal(load(tmp_path / "out")(A).astype(np.float32), product(W))


@pytest.mark.parametrize("band", [50, 3000])
def test_rules_send_a_models_layers_through_designs(band, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "BAND_VALUES", band)
    random = np.random.default_rng(3)
    names = [f"layers.{layer}.{part}" for layer in (2, 10) for part in "qo"]
    arrays = {name: random.integers(-2, 3, (128, 128)).astype(bfloat16) for name in names}
    arrays |= {"layers.2.small": random.integers(0, 99, (50, 100), dtype=np.uint16), "norm": W[0]}
    path, out = write_safetensors(tmp_path / "m.safetensors", arrays), tmp_path / "out"
    dense = GEMM.with_name("gemm.mlir")
    rules = [f"*.[qo]={GEMM}:b,layout={IN_PLACE}", f"*.small={dense}:b,transpose,pad", "*=copy"]
    pack_model(path, rules, out)
    assert sorted(each.name for each in out.iterdir()) == ["gemm.mlir", "gemm_bfp16.mlir", "model.safetensors"]
    for name, array in arrays.items():
        np.testing.assert_array_equal(open_tensors(out)[name].read().astype(np.float32), array.astype(np.float32))

    result = load(out / GEMM.name, weights=f"{out}:*.o", layer=10)(A)
    np.testing.assert_array_equal(result.astype(np.float32), product(arrays["layers.10.o"]))
    expected = product(np.pad(arrays["layers.2.small"], ((0, 78), (0, 28))))
    np.testing.assert_array_equal(load(out / dense.name, weights=out)(A.astype(np.int16)), expected)
    for options, message in [
        ({"weights": out}, "choose one of 2, 10 with --layer"),
        ({"weights": out, "layer": 2}, "takes layers.2.o and layers.2.q; choose"),
        ({"weights": f"{out}:*small"}, "no tensor of .* was packed for argument 1"),
    ]:
        with pytest.raises(AiefoldError, match=message):
            load(out / GEMM.name, **options)
    with pytest.raises(AiefoldError, match="the design is not"):
        load(GEMM, weights=out)
    with pytest.raises(UsageError, match="give -o a folder"):
        pack_model(path, rules, tmp_path / "one.safetensors")
