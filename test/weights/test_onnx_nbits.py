"""MatMulNBits, against what onnxruntime computes when it multiplies the identity by the weight."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from weights.samples import (
    assert_same_bits,
    download,
    normal,
    onnx_graph,
    random_bits,
    refusal_of,
    write_onnx,
    zeroed,
)

from aiefold import open_tensors

K, N, BLOCK = 80, 6, 32
ATTRIBUTES = {"K": K, "N": N, "bits": 4, "block_size": BLOCK}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def stored_arrays(prefix="", bits=4, seed=0):
    """Three blocks: the last is short, and each row of zero points ends in padding."""
    return {
        f"{prefix}qweight": random_bits(np.uint8, (N, 3, BLOCK * bits // 8), seed),
        f"{prefix}scales": normal((N, 3), seed + 1),
        f"{prefix}qzeros": random_bits(np.uint8, (N, -(-3 * bits // 8)), seed + 2),
    }


def inline(arrays):
    return [numpy_helper.from_array(array, name) for name, array in arrays.items()]


def matmul(inputs, op="MatMulNBits", domain="com.microsoft", name="mm", **attributes):
    return helper.make_node(op, ["x", *inputs], ["y"], name, domain=domain, **ATTRIBUTES | attributes)


def by_onnxruntime(folder, node, initializers):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (node.input[0], *node.output))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(write_onnx(folder / "one.onnx", initializers, [node], [x], [y]), options)
    identity = np.eye(helper.get_node_attr_value(node, "K"), dtype=np.float32)
    return session.run(None, {x.name: identity})[0].T


def expected_of(folder, arrays, **attributes):
    return by_onnxruntime(folder, matmul(arrays, **attributes), inline(arrays))


@pytest.mark.parametrize("storage", ["inline", "flat", "zeroed"])
@pytest.mark.parametrize("has_zero_points", [True, False])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_a_weight_dequantizes_as_onnxruntime_does(tmp_path, path, bits, has_zero_points, storage):
    arrays = stored_arrays(bits=bits)
    if not has_zero_points:
        del arrays["qzeros"]
    initializers = {
        "inline": inline(arrays),
        "flat": inline({name: array.ravel() for name, array in arrays.items()}),
        "zeroed": zeroed(tmp_path, arrays),
    }[storage]
    source = open_tensors(write_onnx(path, initializers, [matmul(arrays, bits=bits)]))
    assert list(source) == ["qweight"]
    np.testing.assert_array_equal(source["qweight"].read(), expected_of(tmp_path, arrays, bits=bits), strict=True)
    assert source["qweight"].shape_from == f"node 'mm' (K=80, N=6, bits={bits}, block_size=32)"


def test_codes_scales_and_zero_points_are_kept(path):
    arrays = stored_arrays() | {"scales": normal((N, 3), dtype=np.float16)}
    weight = open_tensors(write_onnx(path, inline(arrays), [matmul(arrays)]))["qweight"].read_quantized()

    def nibbles(packed, count):
        return [[row[place // 2] >> 4 * (place % 2) & 15 for place in range(count)] for row in packed.tolist()]

    assert weight.codes.tolist() == nibbles(arrays["qweight"].reshape(N, -1), K)
    assert weight.zero_points.tolist() == nibbles(arrays["qzeros"], 3)
    assert_same_bits(weight.scales, arrays["scales"])


def test_the_node_gives_each_stored_array_its_shape(tmp_path, path):
    arrays = stored_arrays() | {"offsets": normal(N)}
    node = matmul(["qweight", "scales", "qzeros", "", "offsets"])
    source = open_tensors(write_onnx(path, zeroed(tmp_path, arrays), [node]), raw=True, sizes=[2])
    assert list(source) == list(arrays)
    for name, expected in arrays.items():
        assert_same_bits(source[name].read(), expected)
        assert source[name].shape_from.startswith("node 'mm'")


def test_ryzen_ai_nodes_in_both_branches_of_an_if(tmp_path, path):
    arrays = stored_arrays("qkv.MatMulNBits.")
    initializers = zeroed(tmp_path, arrays | {"qkv.bias": normal(N)})
    slashed = ["/" + name.replace(".", "/", 1) for name in arrays]
    prefill = matmul([*slashed, "qkv.bias", "packed"], "MatMulNBitsBf", "com.ryzenai")
    branches = {
        "then_branch": onnx_graph(initializers, [prefill]),
        "else_branch": onnx_graph(initializers, [matmul(arrays)]),
    }
    source = open_tensors(write_onnx(path, nodes=[helper.make_node("If", ["c"], ["y"], **branches)]))
    assert list(source) == ["qkv.MatMulNBits.qweight", "qkv.bias"]
    np.testing.assert_array_equal(source["qkv.MatMulNBits.qweight"].read(), expected_of(tmp_path, arrays))
    assert_same_bits(source["qkv.bias"].read(), normal(N))


def test_a_fused_mlp_gives_each_projection_its_own_attributes(tmp_path, path):
    gate, up = stored_arrays("mlp.gate_proj.MatMulNBits."), stored_arrays("mlp.up_proj.MatMulNBits.", 8, 5)
    attributes = {f"{part}_{key}": value for part in ("gate", "up") for key, value in ATTRIBUTES.items()}
    inputs = ["x", "skip", "norm", *gate, *up]
    node = helper.make_node("SSMLP", inputs, ["y"], domain="com.ryzenai", **attributes | {"up_bits": 8})
    source = open_tensors(write_onnx(path, zeroed(tmp_path, gate | up), [node]))
    for name, arrays, bits in zip(source, (gate, up), (4, 8), strict=True):
        np.testing.assert_array_equal(source[name].read(), expected_of(tmp_path, arrays, bits=bits))


@pytest.mark.parametrize(
    ("replaced", "nodes", "message"),
    [
        ({}, [{"N": 7}], "[6, 3, 16] from its dims, [7, 3, 16] from node 'mm'"),
        ({"scales": normal((3, N))}, [{}], "[3, 6] from its dims, [6, 3] from node 'mm'"),
        ({}, [{}, {"K": 96, "name": "other"}], "sources disagree on 'qweight': node 'mm' (K=80"),
        ({"qzeros": normal((N, 3))}, [{}], "zero points that are not packed uint8"),
        ({"g_idx": np.zeros(K, np.int32)}, [{}], "reorders its groups with g_idx"),
        ({"scales": np.zeros((N, 3), np.int32)}, [{}], "needs uint8 codes and float scales"),
        ({}, [{"weight_prepacked": 1}], "prepacked"),
        ({}, [{"bits": 3}], "bits of 2, 4 or 8"),
        ({}, [{"block_size": 0}], "a power of two from 16"),
    ],
)
def test_a_weight_that_cannot_be_trusted_is_refused(path, replaced, nodes, message):
    arrays = stored_arrays() | replaced
    write_onnx(path, inline(arrays), [matmul(arrays, **attributes) for attributes in nodes])
    assert message in refusal_of(open_tensors(path).tensor, "qweight")


def test_computed_zero_points_are_not_taken_for_missing_ones(path):
    arrays = stored_arrays()
    write_onnx(path, inline(arrays)[:2], [matmul(arrays)])
    assert "has no constant scales or zero points" in refusal_of(open_tensors(path).tensor, "qweight")


def test_the_node_must_agree_with_the_length_and_the_user(tmp_path, path):
    arrays = stored_arrays()
    source = open_tensors(write_onnx(path, zeroed(tmp_path, arrays), [matmul(arrays)]))
    assert "[80, 6] from --shape" in refusal_of(source.tensor, "qweight", shape=[K, N])
    source = open_tensors(write_onnx(path, zeroed(tmp_path, arrays), [matmul(arrays, N=7)]))
    assert "takes 336 bytes, but its length is 288" in refusal_of(source.tensor, "qweight")


def test_placeholder_codes_are_a_placeholder(path):
    arrays = {name: array.ravel()[:0] for name, array in stored_arrays().items()}
    [error] = open_tensors(write_onnx(path, inline(arrays), [matmul(arrays)])).describe().values()
    assert error.summary == "placeholder"


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_a_real_model_dequantizes_as_onnxruntime_does(tmp_path, path, is_symmetric):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    original = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    quantizer = MatMulNBitsQuantizer(onnx.load(original), block_size=128, is_symmetric=is_symmetric)
    quantizer.process()
    model = quantizer.model.model
    onnx.save(model, path)
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    expected = {
        node.input[1]: by_onnxruntime(tmp_path, node, [initializers[name] for name in node.input[1:]])
        for node in model.graph.node
        if node.op_type == "MatMulNBits"
    }
    assert len(expected) == 36

    zeroed_path = tmp_path / "zeroed.onnx"
    onnx.save(model, zeroed_path, save_as_external_data=True, location="zeroed.data", size_threshold=0)
    for tensor in model.graph.initializer:
        tensor.dims[:] = [0] * len(tensor.dims)
    zeroed_path.write_bytes(model.SerializeToString())

    for source in (open_tensors(path), open_tensors(zeroed_path)):
        for name, values in expected.items():
            np.testing.assert_array_equal(source[name].read(), values, strict=True)
    norm = "embeddings.LayerNorm.weight"
    assert_same_bits(open_tensors(zeroed_path, sizes=[384])[norm].read(), open_tensors(original)[norm].read())
