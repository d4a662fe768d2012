"""Larger and odder layers than the recorded ones, against the libraries that are installed."""

import itertools
import json
import runpy
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from weights.samples import normal, random_bits, write_json

from aiefold import open_tensors

torch = pytest.importorskip("torch")
save_file = pytest.importorskip("safetensors.torch").save_file


def assert_reads_as(expected, arrays, settings, folder):
    """The libraries round the product to the scales' type, and aiefold keeps it in float32."""
    save_file({f"up.{name}": each.detach().contiguous() for name, each in arrays.items()}, folder / "model.safetensors")
    write_json(folder / "config.json", {"quantization_config": settings})
    values = torch.from_numpy(open_tensors(folder)["up.weight"].read()).to(expected.dtype)
    np.testing.assert_array_equal(values.float(), expected.detach().float())


def from_one_file(package, file, name):
    """These packages import only beside older transformers, and one file needs none of the rest."""
    if (found := find_spec(package)) is None:
        pytest.skip(f"{package} is not installed")
    return runpy.run_path(str(Path(found.origin).parent / file))[name]


def on_a_grid(outputs, inputs, group_of, bits):
    """A layer that its scales and zero points, [groups][outputs], hold without rounding."""
    torch.manual_seed(0)
    scales = (torch.rand(int(group_of.max()) + 1, outputs) / 50 + 0.01).half().float()
    zeros, codes = torch.randint(1, 2**bits, scales.shape), torch.randint(2**bits, (inputs, outputs))
    linear = torch.nn.Linear(inputs, outputs, bias=False)
    linear.weight.data = ((codes - zeros[group_of]) * scales[group_of]).T
    return linear, scales, zeros


STRATEGIES = [
    {"strategy": "tensor"},
    {"strategy": "channel"},
    {"strategy": "group", "group_size": 128},
    {"strategy": "block", "block_structure": [20, 128]},
]
CODINGS = [("float", 8, True), *itertools.product(("int", "pack"), (4, 8), (True, False))]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda each: each["strategy"])
@pytest.mark.parametrize(("storage", "bits", "symmetric"), CODINGS)
def test_compressed_tensors(storage, bits, symmetric, strategy, dtype, tmp_path):
    ct = pytest.importorskip("compressed_tensors.quantization")
    from compressed_tensors.compressors import ModelCompressor

    torch.manual_seed(0)
    model = torch.nn.ModuleDict({"up": (layer := torch.nn.Linear(384, 100, bias=False, dtype=getattr(torch, dtype)))})
    weights = ct.QuantizationArgs(type=storage.replace("pack", "int"), num_bits=bits, symmetric=symmetric, **strategy)
    scheme = ct.QuantizationScheme(targets=["Linear"], weights=weights)
    ct.apply_quantization_config(model, ct.QuantizationConfig(config_groups={"group_0": scheme}))
    rows, columns = (*layer.weight_scale.shape, 1)[:2]
    blocks = layer.weight.data.unflatten(1, (columns, -1)).unflatten(0, (rows, -1))
    scale, zero = ct.utils.calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), weights)
    layer.weight_scale.data = scale.reshape(layer.weight_scale.shape)
    if not symmetric:
        layer.weight_zero_point.data = zero.reshape(layer.weight_zero_point.shape)
    compressor = ModelCompressor.from_pretrained_model(model, quantization_format=f"{storage}-quantized")
    compressor.compress_model(model)
    arrays = {name: each.clone() for name, each in layer.state_dict().items()}
    compressor.update_config(write_json(tmp_path / "config.json", {}).parent)
    settings = json.loads((tmp_path / "config.json").read_text())["quantization_config"]
    compressor.decompress_model(model)
    assert_reads_as(layer.weight, arrays, settings, tmp_path)


@pytest.mark.parametrize(("outputs", "inputs", "group"), [(200, 384, 128), (64, 576, 32), (8, 192, 192)])
def test_autoawq(outputs, inputs, group, tmp_path):
    dequantize = from_one_file("awq", "utils/packing_utils.py", "dequantize_gemm")
    codes, zeros = (torch.tensor(random_bits("i4", (rows, outputs // 8), rows)) for rows in (inputs, inputs // group))
    arrays = {"qweight": codes, "qzeros": zeros, "scales": torch.tensor(normal((len(zeros), outputs), 0, np.float16))}
    expected = dequantize(*arrays.values(), 4, group).T
    settings = {"quant_method": "awq", "bits": 4, "group_size": group, "version": "gemm", "zero_point": True}
    assert_reads_as(expected, arrays, settings, tmp_path)


@pytest.mark.parametrize("order", ["plain", "static", "scattered"])
@pytest.mark.parametrize(("inputs", "group"), [(384, 128), (576, 128), (192, -1)])
@pytest.mark.parametrize("bits", [4, 8])
def test_auto_gptq(bits, inputs, group, order, tmp_path):
    quant_linear = from_one_file("auto_gptq", "nn_modules/qlinear/qlinear_cuda.py", "QuantLinear")
    places = torch.randperm(inputs, generator=torch.manual_seed(0)) if order == "scattered" else torch.arange(inputs)
    group_of = places // (group if group > 0 else inputs)
    linear, scales, zeros = on_a_grid(96, inputs, group_of, bits)
    layer = quant_linear(bits, group, inputs, 96, False, weight_dtype=torch.float32)
    layer.pack(linear, scales.T, zeros.T.float(), group_of.int())
    settings = {"quant_method": "gptq", "bits": bits, "group_size": group, "desc_act": order != "plain"}
    assert_reads_as(layer(torch.eye(inputs)).T, layer.state_dict(), settings, tmp_path)
