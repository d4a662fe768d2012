"""DequantizeLinear's constants read as onnxruntime computes them, and other codes of a graph are refused."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from weights.samples import assert_same_bits, normal, random_bits, refusal_of, write_onnx

from aiefold import open_tensors, pack_layout, unpack_layout

CODES, SCALE = random_bits("i1", (8, 6), 0), np.array(0.01, np.float32)


def model(folder, arrays, nodes, inputs=()):
    initializers = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    return write_onnx(folder / "model.onnx", initializers, nodes, inputs, [output])


def node(op, inputs, output="y", **attributes):
    return helper.make_node(op, inputs.split(), [output], **attributes)


def by_onnxruntime(path, **inputs):
    options = onnxruntime.SessionOptions()
    # Fusing would round the activations too.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, inputs)[0]


def any_codes(dtype, shape, seed):
    if dtype is ml_dtypes.float8_e4m3fn:
        return (normal(shape, seed) * 50).astype(dtype)
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape)).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "shape", "scale_shape", "has_zeros", "attributes"),
    [
        (np.int8, (8, 6), (), False, {}),
        (np.uint8, (8, 6), (1,), True, {}),
        (np.int8, (6, 6), (6,), True, {}),
        (np.uint8, (6, 6), (6,), True, {"axis": 0}),
        (np.int16, (4, 3, 3, 3), (3,), True, {"axis": -2}),
        (np.int32, (8,), (8,), False, {"axis": 0}),
        (np.uint8, (), (), True, {}),
        (ml_dtypes.int4, (40, 6), (3, 6), True, {"axis": 0, "block_size": 16}),
        (ml_dtypes.uint4, (5, 33), (5, 3), True, {"block_size": 16}),
        (ml_dtypes.float8_e4m3fn, (8, 6), (6,), False, {}),
    ],
)
def test_values_equal_onnxruntimes(dtype, shape, scale_shape, has_zeros, attributes, tmp_path):
    arrays = {"w": any_codes(dtype, shape, 0), "s": normal(scale_shape, 1)}
    arrays |= {"z": any_codes(dtype, scale_shape, 2)} if has_zeros else {}
    path = model(tmp_path, arrays, [node("DequantizeLinear", " ".join(arrays), **attributes)])
    assert list(open_tensors(path)) == ["w"]
    assert_same_bits(open_tensors(path)["w"].read(), by_onnxruntime(path))
    assert_same_bits(open_tensors(path, raw=True)["w"].read(), arrays["w"])


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(
    ("shape", "scale_shape", "attributes", "stored"),
    [
        ((200, 6), (4, 6), {"axis": 0, "block_size": 64}, "kn"),
        ((200, 6), (6,), {"axis": 1}, "kn"),
        ((6, 200), (6, 7), {"axis": 1, "block_size": 32}, "nk"),
        ((6, 200), (6,), {"axis": 0}, "nk"),
    ],
)
def test_4_bit_codes_move_into_a_layout(dtype, shape, scale_shape, attributes, stored, tmp_path):
    scales = normal(scale_shape, 1, ml_dtypes.bfloat16).astype(np.float32)
    # The codes use half their range, so rounding them anew would give other scales.
    codes = (any_codes(dtype, shape, 0).astype(np.int8) // 2).astype(dtype)
    arrays = {"w": codes, "s": scales, "z": any_codes(dtype, scale_shape, 2)}
    path = model(tmp_path, arrays, [node("DequantizeLinear", "w s z", **attributes)])
    tensor, layout, expected = open_tensors(path)["w"], "awq:k=128,group=32,pad,stored=", by_onnxruntime(path)
    unpacked = unpack_layout(pack_layout(tensor, layout + stored), layout + stored, shape=shape)
    np.testing.assert_array_equal(unpacked, expected)
    assert "cannot move" in refusal_of(pack_layout, tensor, layout + stored[::-1])
    np.testing.assert_array_equal(tensor.read_quantized()[3:70:2].dequantize(), expected[3:70:2])


def float_model(folder):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [8, 8])
    return model(folder, {"W": normal((8, 8))}, [node("MatMul", "x W")], [x])


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.inputs = iter([{"x": normal((8, 8), 1)}])

    def get_next(self):
        return next(self.inputs, None)


def test_a_statically_quantized_weight_is_within_half_a_step_of_its_source(tmp_path):
    quantization.quantize_static(float_model(tmp_path), tmp_path / "q.onnx", Calibration(), per_channel=True)
    source = open_tensors(tmp_path / "q.onnx")
    assert (abs(source["W_quantized"].read() - normal((8, 8))) <= source["W_scale"].read() * 0.501).all()


def test_onnxruntimes_other_quantized_forms_are_refused(tmp_path):
    quantization.quantize_dynamic(float_model(tmp_path), tmp_path / "q.onnx")
    assert "MatMulInteger" in refusal_of(open_tensors(tmp_path / "q.onnx").tensor, "W_quantized")
    operators = quantization.QuantFormat.QOperator
    quantization.quantize_static(float_model(tmp_path), tmp_path / "q.onnx", Calibration(), operators)
    assert "QLinearMatMul" in refusal_of(open_tensors(tmp_path / "q.onnx").tensor, "W_quantized")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Transpose", "w", "t"), node("DequantizeLinear", "t s")], "codes for the DequantizeLinear node"),
        ([node("DequantizeLinear", "w computed")], "codes for the DequantizeLinear node"),
        ([node("DequantizeLinear", "w s computed")], "codes for the DequantizeLinear node"),
        ([node("Cast", "w", "f", to=TensorProto.FLOAT), node("Mul", "f s")], "codes for the Mul node"),
        ([node("DequantizeLinear", "w s", "a"), node("DequantizeLinear", "w rows", axis=0)], "several"),
        ([node("DequantizeLinear", "w rows")], "with axis 1 and block_size 0 cannot take"),
        ([node("DequantizeLinear", "w rows", axis=2)], "with axis 2 and block_size 0 cannot take"),
        ([node("DequantizeLinear", "w s s")], "zero points float32"),
    ],
)
def test_codes_whose_values_are_in_doubt_are_refused(nodes, message, tmp_path):
    path = model(tmp_path, {"w": CODES, "s": SCALE, "rows": normal(8)}, nodes)
    assert message in refusal_of(open_tensors(path).tensor, "w")


def test_codes_of_a_node_that_is_not_known_are_refused_by_their_names(tmp_path):
    nodes = [node("Fused", "x w w_scale"), node("GQO", "x o.packed", domain="com.ryzenai")]
    source = open_tensors(model(tmp_path, {"w": CODES, "w_scale": SCALE, "o.packed": CODES.ravel()}, nodes))
    assert "beside the scales 'w_scale'" in refusal_of(source.tensor, "w")
    assert "for the GQO node" in refusal_of(source.tensor, "o.packed")


def test_integers_that_nothing_scales_are_values(tmp_path):
    path = model(tmp_path, {"w": CODES, "s": SCALE}, [node("Gather", "w x", "g"), node("Add", "g x")])
    assert_same_bits(open_tensors(path)["w"].read(), CODES)
