"""A whole model in one command: what the rules take, what is stored, and that it reads back."""

import json
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import corpus
import gguf
import numpy as np
import pytest
from commands import BIN, aiefold
from ml_dtypes import bfloat16
from safetensors import safe_open
from safetensors.numpy import load_file
from weights import small_llama as llama
from weights.samples import (
    assert_same_bits,
    normal,
    run_python,
    write_checkpoint,
    write_header,
    write_safetensors,
    write_shards,
)

from aiefold import AiefoldError, QuantizedTensor, Rule, load, open_tensors, pack_layout, pack_model, unpack_layout
from aiefold.cli.main import main
from aiefold.lower.layouts import streaming
from aiefold.lower.layouts.naming import parse_layout

INPUTS = corpus.ROOT / "test" / "packed" / "Inputs"
HEAD, Q4 = "lm_head.weight", "q4nx:formula=min,pad"


@pytest.fixture
def model(tmp_path):
    return llama.write_transformers(tmp_path / "model", llama.weights(), tie_word_embeddings=True)


@pytest.mark.parametrize("dtype", [bfloat16, np.float16, np.float32])
@pytest.mark.parametrize(
    "layout",
    [
        "aie2p-b:k=32,n=32,stored=nk,pad,columns=2,dtype=bfloat16",
        "aie2-b-col-major:k=32,n=16,stored=kn,pad,columns=4,dtype=bfloat16",
        "aie2p-a:m=16,k=8,r=4,s=8,pad",
        "aie2p-a:m=16,k=8,r=4,s=8,stored=km,tiles=col,pad",
        "bfp16ebs8:n=16,k=64,pad,columns=3",
        "bfp16ebs8:n=32,k=64,pad,order=in-place,stored=kn",
        "awq:n=8,k=128,pad",
        "q4nx:formula=signed,order=iron,stored=kn,pad",
        "q4nx:formula=zero-point,pad",
        "copy:transpose",
    ],
)
def test_bands_give_the_bytes_of_the_whole(layout, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "BAND_VALUES", 1)
    experts = normal((2, 200, 150)).astype(dtype)
    source = write_safetensors(tmp_path / "m.safetensors", {"one": experts[0], "experts": experts})
    pack_model(source, f"*={layout}", out := tmp_path / "out.safetensors")
    whole = np.stack([pack_layout(each, layout) for each in experts])
    values = np.stack([unpack_layout(each, layout, shape=(200, 150)) for each in whole])
    for name, part in (("one", 0), ("experts", ...)):
        assert_same_bits(load_file(out)[name], whole[part])
        np.testing.assert_array_equal(open_tensors(out)[name].read(), values[part])


def test_every_float16_is_widened_as_numpy_does():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for values in (halves[np.isfinite(halves)], halves):
        assert_same_bits(pack_layout(values[None], "copy:dtype=float32")[0], values.astype(np.float32))


def test_a_gguf_keeps_its_codes_and_takes_hugging_faces_names_and_order(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "BAND_VALUES", 1)
    source = llama.write_llama_cpp(tmp_path / "m.gguf", arrays := llama.weights())
    rules = [
        "blk.*.attn_[qkv].weight=q4nx:formula=signed,pad,as=model.layers.*.self_attn.*_proj.weight",
        "token_embd.weight=copy:as=embedding,dtype=bfloat16",
        Rule("output.weight", "q4nx:formula=signed,pad", HEAD),
        "*norm*=skip",
    ]
    result = pack_model(source, rules, out := tmp_path / "model.q4nx", rotary="halves")
    packed, kind = open_tensors(out), gguf.GGMLQuantizationType.Q4_0
    assert set(packed) == {llama.Q, llama.K, llama.V, "embedding", HEAD}
    assert "blk.0.ffn_up.weight" in result.left_out
    assert "output_norm.weight" not in result.left_out
    for name, own in ((llama.Q, llama.Q), (llama.K, llama.K), (llama.V, llama.V), (HEAD, llama.EMBEDDING)):
        nibbles = gguf.quantize(arrays[own].astype(np.float32), kind).reshape(-1, 18)[:, 2:]
        expected = np.hstack([nibbles & 15, nibbles >> 4]).reshape(arrays[own].shape)
        np.testing.assert_array_equal(packed[name].read_quantized().codes, expected)
    assert (packed[llama.K].rotary.order, packed.entries[llama.K].layer) == ("halves", 0)
    assert open_tensors(out, raw=True)[HEAD].dtype == "int8"


@pytest.mark.parametrize(
    ("rules", "stored", "head"),
    [
        ({"*": "copy"}, None, "bfloat16"),
        ({llama.EMBEDDING: Q4}, None, "q4nx"),
        ({llama.EMBEDDING: Q4, "*": "copy"}, None, "q4nx"),
        ({llama.EMBEDDING: Q4, HEAD: Q4}, None, "q4nx"),
        ({HEAD: Q4, "*": "copy"}, "U8", "q4nx"),
        ({llama.EMBEDDING: f"{Q4},as={HEAD}", "*": "copy"}, "U8", "q4nx"),
        ({llama.EMBEDDING: "skip", "*": "copy"}, "BF16", "bfloat16"),
    ],
)
def test_a_tied_head(rules, stored, head, model, tmp_path):
    pack_model(model, rules, out := tmp_path / "out.safetensors")
    with safe_open(out, "numpy") as file:
        assert (file.get_slice(HEAD).get_dtype() if HEAD in file.keys() else None) == stored  # noqa: SIM118
    assert open_tensors(out)[HEAD].dtype == head
    values = (each.astype(np.float32) for each in (open_tensors(out)[HEAD].read(), llama.weights()[llama.EMBEDDING]))
    np.testing.assert_allclose(*values, atol=0.03)
    pack_model(out, "*=copy", again := tmp_path / "again.safetensors")
    assert (HEAD in load_file(again)) == bool(stored)


def test_eight_bit_codes_are_values_unless_raw(tmp_path):
    codes, scales = np.resize(np.arange(-99, 99, dtype=np.int8), (32, 16)), np.full((32, 1), 0.5, np.float32)
    weights = {"num_bits": 8, "type": "int", "symmetric": True, "strategy": "channel"}
    settings = {
        "quant_method": "compressed-tensors",
        "format": "int-quantized",
        "config_groups": {"g": {"weights": weights}},
    }
    source = write_checkpoint(tmp_path, {"up.weight": codes, "up.weight_scale": scales}, settings)
    pack_model(source, "*=copy:transpose", tmp_path / "values")
    assert_same_bits(open_tensors(tmp_path / "values")["up.weight"].read(), codes * scales)
    pack_model(source, ["*.weight=aie2p-b:k=16,n=16,stored=nk", "*=copy"], tmp_path / "codes", raw=True)
    for name, array in (("up.weight", codes), ("up.weight_scale", scales)):
        assert_same_bits(open_tensors(tmp_path / "codes")[name].read(), array)


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("layout", ["awq:n=8,k=64,group=32,pad,stored=", "aie2p-b:k=8,n=16,dtype=bfloat16,pad,stored="])
@pytest.mark.parametrize("stored", ["nk", "kn"])
def test_bands_of_codes_that_are_grouped_either_way(by_column, layout, stored, monkeypatch):
    monkeypatch.setattr(streaming, "BAND_VALUES", 1)
    codes = np.random.default_rng(0).integers(0, 16, (44, 96), dtype=np.uint8)
    weight = QuantizedTensor(codes, normal((44, 3)), codes[:, :3].copy(), 32, 4)
    weight, pieces = weight.T if by_column else weight, {}
    text = layout + stored + ",requantize" * (layout.startswith("awq") and by_column != (stored == "kn"))
    whole = pack_layout(weight, text).tobytes()
    with ThreadPoolExecutor(2) as pool:
        streaming.pack_in_bands(parse_layout(text), weight, len(whole), pieces.__setitem__, pool)
    assert b"".join(pieces[start].tobytes() for start in sorted(pieces)) == whole


def test_a_tied_head_has_each_output_of_its_pattern(model, tmp_path):
    pack_model(model, ["*.weight=copy", "*.weight=copy:dtype=float32,as=*.wide"], tmp_path / "out")
    packed = open_tensors(tmp_path / "out")
    assert (packed[HEAD].dtype, packed["lm_head.wide"].dtype) == ("bfloat16", "float32")
    assert not [name for name in load_file(tmp_path / "out" / "model.safetensors") if "head" in name]


@pytest.mark.parametrize(
    ("typed", "how"),
    [
        ("* = copy, as = x.*", "copy"),
        ("*=awq: n = 8, as= x.* , pad", "awq:n=8,pad"),
        ("*=a, b/gemm.mlir: b, transpose, as=x.*", "a, b/gemm.mlir:b,transpose"),
    ],
)
def test_spaces_in_a_rule(typed, how):
    assert Rule.parse(typed) == Rule("*", how, "x.*")


def test_a_square_weight_of_onnx_is_not_taken_for_its_transpose(tmp_path, capsys):
    weight = f"{llama.write_genai(tmp_path / 'm.onnx', llama.weights())}:model.layers.0.attn.o_proj.MatMul.weight"
    design, layout = corpus.ROOT / "examples" / "gemm_bfp16.mlir", "bfp16ebs8:n=64,k=64,order=in-place"
    for arguments in [
        (weight, "--layout", layout, "-o", tmp_path / "w.bin"),
        (design, "--weight", f"b={weight},pad,shape=128x128,layout={layout}", "-o", tmp_path / "out"),
    ]:
        assert main(["pack", *map(str, arguments)]) == 1
        assert "give its layout stored=kn" in capsys.readouterr().err


def test_a_rotary_order_is_refused_where_nothing_tells_q_or_k(tmp_path, capsys):
    np.save(source := tmp_path / "w.npy", np.ones((128, 128), np.int16))
    for arguments in [
        ("tensor", source),
        ("pack", source, "--layout", "copy", "-o", tmp_path / "w.bin"),
        ("pack", source, "--rule", "*=copy", "-o", tmp_path / "out"),
        ("pack", corpus.ROOT / "examples" / "gemm.mlir", "--weight", f"b={source}", "-o", tmp_path / "out"),
    ]:
        assert main([*map(str, arguments), "--rotary", "halves"]) == 1
        assert "marks it as q or k" in capsys.readouterr().err


def test_only_a_declared_tie_is_one(tmp_path):
    untied = llama.write_transformers(tmp_path / "untied", llama.weights(), tie_word_embeddings=False)
    with pytest.raises(AiefoldError, match="no tensor is named 'lm_head"):
        pack_model(untied, {HEAD: "copy"}, tmp_path / "out")
    noted = write_safetensors(tmp_path / "m.safetensors", {"kept": normal((2, 2))}, {"dropped": "kept", "format": "pt"})
    assert [each.entry.same_as for each in pack_model(noted, "*=copy", tmp_path / "out").tensors] == [None, "kept"]


def test_copies_of_any_shape_and_several_outputs(tmp_path):
    arrays = {
        "scalar": np.array(3),
        "empty": normal((0, 4)),
        "odd": np.arange(3, dtype=np.uint8),
        "w": normal((2, 3, 4, 5)),
    }
    source = write_safetensors(tmp_path / "m.safetensors", arrays | {"l.7.w": normal((3, 5))})
    calls = []
    rules = ["l.*.w=copy,as=decode.*", "l.*.w=copy:transpose,as=prefill.*", "*=copy"]
    pack_model(source, rules, tmp_path / "out", progress=lambda *counts: calls.append(counts))
    stored = load_file(tmp_path / "out" / "model.safetensors")
    for name, array in (arrays | {"decode.7": normal((3, 5)), "prefill.7": normal((3, 5)).T.copy()}).items():
        assert_same_bits(stored.pop(name), array)
    assert (stored, calls[-1]) == ({}, (611, 611))


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["*.q_prj.weight=copy", "*=copy"], "no tensor is named '.*q_prj.weight'; nearest"),
        (["*=copy", "*norm*=skip"], "earlier patterns take all"),
        (["*_proj.weight=copy,as=w"], "would be named 'w'"),
        (["*.0.*.weight=copy,as=l.*"], r"needs a \* for each wildcard"),
        ([f"*={Q4}"], r"input_layernorm.weight: this layout holds a matrix .* not shape \[64\]"),
        (["*_proj.weight=awq"], r"down_proj.weight: the matrix is \[64, 96\].*the option pad"),
        (["*=q4"], "no layout is named 'q4'"),
        (["*=copy,dtype=bfloat16"], "as in copy:dtype=bfloat16"),
        (["copy"], "give PATTERN=HOW"),
        (["*=gemm.mlir"], "say which argument"),
        (["*=gemm.mlir:b,transposed"], "cannot read ',transposed'"),
        (["*=skip"], "skip every tensor"),
        ([], "there is no rule"),
    ],
)
def test_refusals(rules, message, model, tmp_path):
    with pytest.raises(AiefoldError, match=message):
        pack_model(model, rules, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_what_would_be_partial_wrong_or_lost_is_refused(model, tmp_path):
    (shards := tmp_path / "shards").mkdir()
    write_shards(shards)
    onnx = llama.write_genai(tmp_path / "m.onnx", llama.weights())
    for source, rule, output, message in [
        (min(shards.glob("*.safetensors")), "*=copy", tmp_path / "out", "only some of the tensors"),
        (onnx, f"*down_proj*={Q4}", tmp_path / "out", "give its layout stored=kn"),
        (shards, "*=copy", shards, "would replace a checkpoint"),
        (shards, "*=copy", shards / "model.safetensors", "would replace a checkpoint"),
        (shards, "*=copy", max(shards.glob("*.safetensors")), "would replace a checkpoint"),
        (onnx, "*=copy", model, "would replace a checkpoint"),
        (model, "*=copy", tmp_path / "out.gguf", "not as .gguf"),
        (model, "*=copy", model / "model.safetensors", "would overwrite the input"),
    ]:
        with pytest.raises(AiefoldError, match=message):
            pack_model(source, rule, output)
    (model / "config.json").unlink()
    with pytest.raises(AiefoldError, match=r"cannot put .* in the rotary order"):
        pack_model(model, "*=copy", tmp_path / "out", rotary="halves")


@pytest.mark.parametrize("name", ["out", "out.safetensors"])
def test_a_failure_leaves_the_earlier_output(name, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "BAND_VALUES", 1)
    arrays = {"a": normal((64, 256)), "z": normal((512, 256))}
    source = write_safetensors(tmp_path / "m.safetensors", arrays)
    pack_model(source, "*=copy", tmp_path / name)
    arrays["z"][300, 7] = np.nan
    write_safetensors(source, arrays)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(AiefoldError, match=r"z: the format cannot hold nan at \[300, 7\]"):
        pack_model(source, f"*={Q4}", tmp_path / name)
    full = subprocess.run(
        [BIN / "aiefold", "pack", source, "--rule", "*=copy", "-o", tmp_path / name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)),
        capture_output=True,
        check=False,
    )
    assert (full.returncode, b"cannot write the file" in full.stderr) == (1, True)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_memory_is_less_than_one_tensor(tmp_path):
    size = 2**29
    path = write_header(
        tmp_path / "m.safetensors", {"w": {"dtype": "BF16", "shape": [2**16, 4096], "data_offsets": [0, size]}}
    )
    with path.open("r+b") as stream:
        stream.truncate(path.stat().st_size + size)
    code = f"import aiefold; aiefold.pack_model({str(path)!r}, 'w=awq', {str(tmp_path / 'out')!r})"
    status = run_python(f"{code}; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])")
    assert int(status.stdout) * 1024 < size * 0.6


def test_the_command_reads_rules_from_a_file_and_lists_what_is_left(model, tmp_path):
    (rules := tmp_path / "rules.txt").write_text(f"\ufeff# 4 bits\r\n\r\n*_proj.weight = {Q4}  # all seven\r\n")
    command = ("pack", model, "--rules", rules, "--rule", "*embed*=copy", "-o", tmp_path / "out")
    text = aiefold(*command).stdout.decode()
    assert f"{HEAD} is tied to {llama.EMBEDDING}" in text
    assert "no pattern takes them: 5 tensors\n  model.layers.0.input_layernorm.weight\n" in text
    report = json.loads(aiefold(*command, "--json").stdout)
    assert (report["tensors"][llama.K]["rotary"]["order"], len(report["left_out"])) == ("halves", 5)
    rules.write_text("*=copy\n*=awq:n\n")
    result = aiefold(*command)
    assert (result.returncode, result.stderr.startswith(f"{rules}:2:1: error: n is a positive")) == (2, True)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda metadata: metadata | {"aiefold.model_format": "2"}, "has format '2'"),
        (lambda metadata: metadata | {"aiefold.model": "{}"}, "does not describe its tensors"),
        (lambda metadata: metadata | {"aiefold.model": "[1"}, "does not describe its tensors"),
        (lambda metadata: {key: text.replace("[160, 64]", "[320, 64]") for key, text in metadata.items()}, "bytes"),
    ],
)
def test_damaged_metadata_is_refused(edit, message, model, tmp_path):
    pack_model(model, {llama.EMBEDDING: Q4}, out := tmp_path / "out.safetensors")
    with safe_open(out, "numpy") as file:
        metadata = edit(file.metadata())
    write_safetensors(out, load_file(out), metadata)
    with pytest.raises(AiefoldError, match=message):
        open_tensors(out)[HEAD].read()


def test_a_model_of_format_1_still_opens():
    """It is stored as it was written, and never made again. Every tensor repeats the numbers from 0 to 15."""
    folder = INPUTS / "model-format-1"
    packed = open_tensors(folder)
    assert [packed[name].dtype for name in packed] == [
        "bfloat16",
        "q4nx",
        "awq",
        "bfp16ebs8",
        "int16",
        "int32",
        "bfloat16",
    ]
    for tensor in map(packed.tensor, packed):
        np.testing.assert_array_equal(tensor.read(), np.resize(np.arange(16), tensor.shape))
    np.testing.assert_array_equal(
        load(folder / "design.mlir", weights=folder)(), np.resize(np.arange(16), (8, 8)).T.ravel()
    )
