"""Whole models against each other: what is quantization error, what is a slip, and what is neither."""

import json
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper
from weights import small_llama as llama
from weights.samples import normal, write_onnx
from weights.small_llama import DOWN, EMBEDDING, GATE, OUT, UP, K, Q, V

import aiefold
from aiefold import QuantizedTensor, Tensor, compare_models, compare_tensors
from aiefold.cli.main import main

WEIGHTS = llama.weights()
MATRIX = WEIGHTS[OUT].astype(np.float32)


@pytest.fixture
def source(tmp_path):
    return llama.write_transformers(tmp_path / "source", WEIGHTS)


def findings(comparison):
    """By the reference's name, all but what is the same or quantization error."""
    wrong = (each for each in comparison.tensors if each.outcome not in ("same", "quantization"))
    return {each.other_name: each.slip.kind if each.slip else each.outcome for each in wrong}


def held(content, dtype=None):
    shape = content.codes.shape if isinstance(content, QuantizedTensor) else content.shape
    return Tensor("w", dtype or content.dtype.name, shape, "the test", (), lambda: content)


def four_bit(values, edit=lambda codes, scales, zeros: (codes, scales, zeros)):
    groups = values.reshape(len(values), -1, 32)
    scales = np.maximum(abs(groups).max(axis=2), 1e-9) / 7
    codes = (np.round(groups / scales[..., None]) + 8).astype(np.uint8).reshape(values.shape)
    return held(QuantizedTensor(*edit(codes, scales, np.full(scales.shape, 8, np.uint8)), 32, 4), "4-bit")


def through(layout, dtype=None):
    return lambda values: held(
        aiefold.unpack_layout(aiefold.pack_layout(values, layout), layout, shape=values.shape), dtype
    )


def verdicts(one, other):
    """Either may be the reference."""
    results = compare_tensors(one, other), compare_tensors(other, one)
    return {result.slip.kind if result.slip else result.outcome for result in results}


def changed(place, value):
    def change(values):
        values = values.copy()
        values[place] = value(values[place])
        return values

    return change


FORMATS = {
    "codes": four_bit,
    "bfp16": through("bfp16ebs8:n=16,k=64,rounding=floor", "bfp16ebs8"),
    "bfp16 along columns": through("bfp16ebs8:n=16,k=64,stored=kn", "bfp16ebs8:stored=kn"),
    "decoded bfp16": through("bfp16ebs8:n=16,k=64"),
    "decoded 4-bit": through("q4nx:formula=min,pad"),
    "float16": lambda values: held((values * np.float32(1.0006)).astype(np.float16)),
}
CHANGES = [
    ("quantization", np.asarray),
    ("transposed", np.transpose),
    ("rotary order", llama.interleaved),
    ("nibble order", lambda values: values[:, np.arange(64) ^ 1]),
    ("nibble order", lambda values: values[:, np.arange(64) ^ 7]),
    ("nibble order", lambda values: values[:, np.arange(64) ^ 16]),
    ("missing scale", lambda values: values * np.float32(1.5)),
    ("missing scale", lambda values: values / abs(values).max(axis=1, keepdims=True)),
    ("missing scale", changed(np.s_[5, 32:], lambda group: group * 64)),
    ("different", lambda values: values[::-1]),
    ("different", np.zeros_like),
    ("different", changed(63, np.zeros_like)),
    ("different", changed([3, 40], lambda rows: rows[::-1])),
    ("different", changed(np.s_[9, :32], lambda group: np.roll(group, 5))),
    ("different", changed(np.s_[:16], llama.interleaved)),
    ("different", lambda values: llama.interleaved(values.T)),
    ("different", lambda values: values + normal(values.shape) * values.std() / 2),
]


@pytest.mark.parametrize("form", FORMATS)
def test_a_slip_is_named_only_where_undoing_it_mends_the_tensor(form):
    found = [verdicts(FORMATS[form](np.ascontiguousarray(change(MATRIX))), held(MATRIX)) for _, change in CHANGES]
    assert found == [{expected} for expected, _ in CHANGES]


@pytest.mark.parametrize(
    ("expected", "edit"),
    [
        ("nibble order", lambda codes, scales, zeros: (codes[np.arange(64) ^ 1], scales, zeros)),
        ("nibble order", lambda codes, *rest: (codes.reshape(8, 4, 2, 64).swapaxes(1, 2).reshape(64, 64), *rest)),
        ("missing scale", lambda codes, scales, zeros: (codes, np.ones_like(scales), zeros)),
        ("missing scale", lambda codes, scales, zeros: (codes, np.zeros_like(scales), zeros)),
        ("offset", lambda codes, scales, zeros: (codes, scales, zeros - 1)),
        ("different", lambda codes, scales, zeros: (np.full_like(codes, 9), scales, zeros)),
    ],
)
def test_slips_in_codes_show_against_floats_and_against_the_right_codes(expected, edit):
    for reference in (held(MATRIX), four_bit(MATRIX)):
        assert verdicts(four_bit(MATRIX, edit), reference) == {expected}


@pytest.mark.parametrize(
    ("expected", "first", "second"),
    [
        ("same", np.float32([1, np.nan, -np.inf]), np.float16([[1, np.nan, -np.inf]])),
        ("same", np.zeros((0, 3)), np.zeros((0, 3))),
        ("same", np.array(3), np.array(3.0)),
        ("same", np.pad(MATRIX, ((0, 32), (0, 192))), MATRIX),
        ("different", np.pad(MATRIX, ((0, 1), (0, 0)), constant_values=1e-9), MATRIX),
        ("different", MATRIX.reshape(32, 128), MATRIX),
        ("different", changed((1, 1), lambda _: np.nan)(MATRIX), MATRIX),
        ("different", changed((1, 1), lambda value: value * 1.02)(MATRIX), MATRIX),
        ("different", np.zeros((0, 3)), np.zeros((3, 0))),
        ("different", *np.array([[1], [2]], ml_dtypes.float8_e8m0fnu)),
        ("different", np.int64([2**60]), np.int64([2**60 + 1])),
        ("different", np.complex64([1 + 1j]), np.complex64([1 + 2j])),
        ("different", 1 + normal(64, 1) / 1000, 2 + normal(64, 2) / 1000),
        ("different", normal((64, 64)) * (1 + normal((64, 64), 1) / 1000), normal((64, 64))),
        ("quantization", normal(64).astype(ml_dtypes.bfloat16).astype(np.float32), normal(64)),
        ("offset", normal(64) + 1, normal(64)),
        ("transposed", MATRIX[:24].T, MATRIX[:24]),
        ("transposed", MATRIX[:24].T.reshape(24, 64), MATRIX[:24]),
        ("missing scale", np.round(MATRIX / abs(MATRIX).max(1, keepdims=True) * 127).astype(np.int8), MATRIX),
    ],
)
def test_plain_numbers(expected, first, second):
    assert verdicts(held(first), held(second)) == {expected}


@pytest.mark.parametrize("kind", ["Q2_K", "Q3_K"])
def test_a_wiped_block_of_a_k_quant_does_not_hide_behind_its_super_block(kind):
    exact, top = normal((16, 512)), 2 ** int(kind[1]) - 1
    groups = exact.reshape(-1, 16)
    least, steps = groups.min(axis=1, keepdims=True), np.ptp(groups, axis=1, keepdims=True) / top
    values = (np.round((groups - least) / steps) * steps + least).reshape(exact.shape)
    assert verdicts(held(values, kind), held(exact)) == {"quantization"}
    assert verdicts(held(changed(np.s_[3, 480:], np.zeros_like)(values), kind), held(exact)) == {"different"}


def test_the_figures_are_those_of_numpy():
    reference = normal((700, 200))
    values = reference + normal((700, 200), 1) * np.where(np.arange(700) == 432, 0.3, 0.1)[:, None]
    result, norm = compare_tensors(held(values), held(reference)), np.linalg.norm
    assert result.error == pytest.approx(norm(values - reference) / norm(reference), 1e-5)
    assert result.cosine == pytest.approx((values * reference).sum() / norm(values) / norm(reference), 1e-5)
    assert result.worst_row == 432
    assert result.worst_row_error == pytest.approx(norm(values[432] - reference[432]) / norm(reference[432]), 1e-5)
    outcomes = [compare_tensors(held(values), held(reference), tolerance=each).outcome for each in (0.09, 0.11)]
    assert outcomes == ["different", "tolerated"]


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_1", "Q5_0", "Q8_0", "MXFP4", "F16"])
def test_gguf_hugging_face_and_onnx_agree(tmp_path, source, kind):
    converted, graph = (
        llama.write_llama_cpp(tmp_path / "m.gguf", WEIGHTS, kind),
        llama.write_genai(tmp_path / "m.onnx", WEIGHTS),
    )
    result = compare_models(converted, source)
    assert (result.outcome, {each.other_name for each in result.tensors}) == ("match", set(WEIGHTS))
    assert [each.rotary for each in result.tensors if each.other_name == K] == [("interleaved", "halves")]
    result = compare_models(converted, graph)
    assert (findings(result), len(result.tensors), result.not_weights) == ({}, 12, ("cos_cache",))
    assert (result.only_in_first, result.only_in_second) == (("blk.0.attn_q.bias", "blk.0.attn_k.bias"), ())


def test_a_converter_that_forgets_to_permute_is_found_out(tmp_path, source):
    result = compare_models(llama.write_llama_cpp(tmp_path / "m.gguf", WEIGHTS, permute=False), source)
    assert findings(result) == {name: "rotary order" for name in WEIGHTS if ".q_" in name or ".k_" in name}


def test_gemmas_norms_pair_with_their_own(tmp_path):
    norms = ("input", "post_attention", "pre_feedforward", "post_feedforward")
    arrays = {f"model.layers.0.{norm}_layernorm.weight": normal(64, seed) for seed, norm in enumerate(norms)}
    models = llama.write_llama_cpp(tmp_path / "m.gguf", arrays, architecture="gemma2"), tmp_path / "source"
    llama.write_transformers(models[1], arrays)
    assert [compare_models(*each).outcome for each in (models, models[::-1])] == ["match", "match"]


@pytest.mark.parametrize(
    ("turned", "expected"), [((OUT, UP), {}), ((), {}), ((UP,), {OUT: "transposed"})], ids=["linear", "gpt2", "slip"]
)
def test_a_torch_export_pairs_by_its_nodes(tmp_path, source, turned, expected):
    arrays = {name: WEIGHTS[name].T if name in turned else WEIGHTS[name] for name in (OUT, UP)}
    constants = [numpy_helper.from_array(each, f"onnx::MatMul_{place}") for place, each in enumerate(arrays.values())]
    nodes = [
        helper.make_node(
            "MatMul", ["x", constant.name], [name], "/" + name.replace("weight", "MatMul").replace(".", "/")
        )
        for name, constant in zip(arrays, constants, strict=True)
    ]
    result = compare_models(write_onnx(tmp_path / "m.onnx", constants, nodes), source)
    assert ([each.other_name for each in result.tensors], findings(result)) == ([OUT, UP], expected)


@pytest.mark.parametrize(
    ("edits", "arguments", "status", "last_line"),
    [
        ({}, [], 0, "match: 13 pairs; 13 same"),
        ({"lm_head.weight": WEIGHTS[EMBEDDING]}, [], 0, "match: 14 pairs; 14 same"),
        ({V: None}, [], 3, "undecided: 12 pairs; 12 same; 1 on one side only"),
        ({V: None}, ["*mlp*"], 0, "match: 3 pairs; 3 same"),
        ({"extra\n": MATRIX}, [], 3, "undecided: 13 pairs; 13 same; 1 on one side only"),
        ({V: np.ones((32, 64), np.int8), V + "_scale": normal(32)}, ["*.v_proj.weigh[t]"], 3, "1 pair; 1 unreadable"),
        ({Q: WEIGHTS[Q].T, V: None}, [], 1, "1 transposed; 1 on one side only"),
        ({GATE: WEIGHTS[UP], UP: WEIGHTS[GATE]}, ["*[eu][p_]*_proj*"], 1, "different"),
        ({OUT: MATRIX + normal((64, 64)) / 1000}, ["*o_proj*", "--tolerance", "0.05"], 0, "1 within the tolerance"),
    ],
)
def test_the_exit_status(tmp_path, source, capsys, edits, arguments, status, last_line):
    edited = {name: array for name, array in (WEIGHTS | edits).items() if array is not None}
    command = ["tensor", str(llama.write_transformers(tmp_path / "m", edited)), *arguments, "--compare", str(source)]
    assert main(command) == status
    assert capsys.readouterr().out.endswith(last_line + "\n")
    assert main([*command, "--json"]) == status
    assert json.loads(capsys.readouterr().out)["outcome"] == {0: "match", 1: "mismatch", 3: "undecided"}[status]


def test_one_tensor_is_found_under_its_other_name_and_order(tmp_path, source, capsys):
    for kind, options, status in (("F32", [], 0), ("Q4_0", [], 1), ("Q4_0", ["--tolerance", "0.2"], 0)):
        path = llama.write_llama_cpp(tmp_path / "m.gguf", WEIGHTS, kind)
        assert main(["tensor", str(path), "blk.0.attn_k.weight", "--compare", str(source), *options]) == status
        assert "rotary order interleaved against halves, converted" in capsys.readouterr().out
    assert main(["tensor", str(path), "--compare", str(source), "--tolerance", "nan"]) == 2


def test_memory_does_not_grow_with_the_model(tmp_path):
    arrays = {DOWN.replace("0", str(layer)): normal((512, 512), layer) for layer in range(24)}
    paths = [llama.write_llama_cpp(tmp_path / f"{kind}.gguf", arrays, kind) for kind in ("Q4_0", "Q8_0")]
    tracemalloc.start()
    outcome, (_, peak) = compare_models(*paths).outcome, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert outcome == "match"
    assert peak < 12 * 512 * 512 * 4
