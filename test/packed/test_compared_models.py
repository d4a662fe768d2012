"""A model that is packed whole has only quantization error against its source, and each slip seeded in it is named."""

import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from weights import small_llama as llama
from weights.samples import SMOLLM, download, write_safetensors
from weights.small_llama import DOWN, GATE, OUT, K

import aiefold

LAYOUTS = {"q4nx": "q4nx:formula=min,pad", "awq": "awq:n=8,k=128,pad", "bfp16": "bfp16ebs8:n=16,k=64,pad"}
ONE = np.array([1], ml_dtypes.bfloat16).view(np.uint8)


def swap_nibbles(codes):
    codes[:] = codes << 4 | codes >> 4


def swap_neighbours(blocks):
    """bfp16 has no nibbles, but may have been made from codes that were read in the wrong order."""
    blocks[:, 1:] = blocks[:, 1:][:, np.arange(8) ^ 1]


# The bytes of a tile, a slip in its codes, and one in its scales.
IN_BYTES = {
    "q4nx": (
        5120,
        lambda tiles: swap_nibbles(tiles[:, 1024:]),
        lambda tiles: np.copyto(tiles[:, :512], np.tile(ONE, 256)),
    ),
    "awq": (
        536,
        lambda tiles: swap_nibbles(tiles[:, :512]),
        lambda tiles: np.copyto(tiles[:, 512:528], np.tile(ONE, 8)),
    ),
    "bfp16": (9, swap_neighbours, lambda blocks: blocks[:, 0].fill(133)),
}


def pack(source, layout, path, **options):
    aiefold.pack_model(source, {"*_proj.weight": layout, "*embed_tokens*": layout, "*": "copy"}, path, **options)
    return path


def edit_bytes(path, name, size, edit):
    [span] = aiefold.open_tensors(path, raw=True)[name].spans
    edit(np.memmap(path, np.uint8, "r+", span.start, span.end - span.start).reshape(-1, size))


def check(source, form, folder, head):
    result = aiefold.compare_models(pack(source, LAYOUTS[form], folder / "right.safetensors"), source)
    assert result.outcome == "match"
    assert {each.outcome for each in result.tensors if each.name.endswith("_proj.weight")} == {"quantization"}

    model = aiefold.open_tensors(source)
    arrays = {name: model[name].read() for name in model}
    arrays[OUT] = arrays[OUT].T.copy()
    arrays[K] = arrays[K].reshape(-1, 2, head // 2, arrays[K].shape[1]).swapaxes(1, 2).reshape(arrays[K].shape)
    (folder / "config.json").write_bytes((source / "config.json").read_bytes())
    seeded = pack(
        write_safetensors(folder / "slipped.safetensors", arrays), LAYOUTS[form], folder / "wrong.safetensors"
    )
    size, in_codes, in_scales = IN_BYTES[form]
    edit_bytes(seeded, GATE, size, in_codes)
    edit_bytes(seeded, DOWN, size, in_scales)
    result = aiefold.compare_models(seeded, source)
    wrong = {each.name: each.slip for each in result.tensors if each.outcome not in ("same", "quantization")}
    assert {name: slip and slip.kind for name, slip in wrong.items()} == {
        OUT: "transposed",
        K: "rotary order",
        GATE: "nibble order",
        DOWN: "missing scale",
    }


@pytest.mark.parametrize("form", LAYOUTS)
def test_a_small_llama(tmp_path, form):
    check(llama.write_transformers(tmp_path / "source", llama.weights()), form, tmp_path, llama.HEAD)


@pytest.mark.skipif("AIEFOLD_REAL_MODEL" not in os.environ, reason="AIEFOLD_REAL_MODEL=1 packs and compares SmolLM2")
@pytest.mark.parametrize("form", ["q4nx", "bfp16"])
def test_smollm2(tmp_path, form):
    download(SMOLLM, "config.json")
    check(Path(download(SMOLLM, "model.safetensors")).parent, form, tmp_path, 64)


def test_a_q4nx_file_without_metadata_matches_the_gguf_that_it_came_from(tmp_path):
    arrays = llama.weights()
    source = llama.write_llama_cpp(tmp_path / "m.gguf", arrays, "Q4_1")
    model, matrices = aiefold.open_tensors(source), [name for name in arrays if name.endswith("_proj.weight")]
    for name, own in zip(arrays, model, strict=True):
        if name in matrices:
            arrays[name] = aiefold.pack_layout(model[own].in_rotary_order("halves"), LAYOUTS["q4nx"]).view(np.int8)
    llama.write_transformers(tmp_path, arrays, intermediate_size=96)
    result = aiefold.compare_models((tmp_path / "model.safetensors").rename(tmp_path / "model.q4nx"), source)
    assert result.outcome == "match"
    assert all(0 < each.error < 0.01 for each in result.tensors if each.name in matrices)


def test_a_renamed_pack_of_a_gguf_matches_both_its_source_and_the_original(tmp_path):
    arrays = llama.weights()
    original, source = llama.write_transformers(tmp_path, arrays), llama.write_llama_cpp(tmp_path / "m.gguf", arrays)
    rules = {"blk.*.attn_[qk].weight": "q4nx:formula=signed,pad", "*": "copy,as=packed.*"}
    aiefold.pack_model(source, rules, packed := tmp_path / "packed.safetensors", rotary="halves")
    for other, order in ((source, "interleaved"), (original, "halves")):
        result = aiefold.compare_models(packed, other)
        assert (result.outcome, {each.rotary for each in result.tensors}) == ("match", {None, ("halves", order)})
