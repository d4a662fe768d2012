"""Writes checkpoints.safetensors: one random matrix as each library quantizes, stores and dequantizes it.

It needs torch, transformers 5.27, accelerate, compressed-tensors 0.21, amd-quark 0.13 and auto-gptq 0.7.1, which the
tests do not. A case has its arrays as CASE/up.*. The metadata has its quantization_config, and a hash of the library's
own float32 values.
"""

import hashlib
import json
import runpy
import tempfile
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
from compressed_tensors import quantization as ct
from compressed_tensors.compressors import ModelCompressor
from quark.torch import ModelQuantizer, export_safetensors
from quark.torch.quantization.config import config as quark
from safetensors.torch import load_file, save_file
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

N, K, GROUP = 32, 64, 16
LAYER = "model.layers.0.mlp.up_proj"


def llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": K, "intermediate_size": N, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=16, **sizes)).eval()


def saved(folder):
    """The layer's arrays, and the settings."""
    arrays = load_file(Path(folder, "model.safetensors"))
    own = {name.removeprefix(f"{LAYER}."): array for name, array in arrays.items() if name.startswith(LAYER)}
    return own, json.loads(Path(folder, "config.json").read_text())["quantization_config"]


def by_compressed_tensors(storage, **arguments):
    model, weights = llama(), ct.QuantizationArgs(**arguments)
    scheme = ct.QuantizationScheme(targets=["Linear"], weights=weights)
    ct.apply_quantization_config(model, ct.QuantizationConfig(config_groups={"group_0": scheme}, ignore=["lm_head"]))
    for module in (each for each in model.modules() if hasattr(each, "weight_scale")):
        rows, columns = (*module.weight_scale.shape, 1)[:2]
        blocks = module.weight.unflatten(1, (columns, -1)).unflatten(0, (rows, -1))
        scale, zero = ct.utils.calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), weights)
        module.weight_scale.data = scale.reshape(module.weight_scale.shape)
        if hasattr(module, "weight_zero_point"):
            module.weight_zero_point.data = zero.reshape(module.weight_zero_point.shape)
    compressor = ModelCompressor.from_pretrained_model(model, quantization_format=storage)
    compressor.compress_model(model)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        compressor.update_config(folder)
        arrays, settings = saved(folder)
    compressor.decompress_model(model)
    return arrays, settings, model.get_submodule(LAYER).weight


def by_quark(spec, mode="quark", pack_method="reorder"):
    layer = quark.QLayerConfig(weight=spec.to_quantization_spec())
    config = quark.QConfig(global_quant_config=layer, exclude=["lm_head"])
    model = ModelQuantizer(config).quantize_model(llama())
    values = model.get_submodule(LAYER)(torch.eye(K)).T
    if mode == "awq":
        # The export asks only that AWQ is named. Its search would change the weights, and not their format.
        model.quant_config.algo_config = [quark.AWQConfig()]
    with tempfile.TemporaryDirectory() as folder:
        export_safetensors(ModelQuantizer.freeze(model), folder, custom_mode=mode, pack_method=pack_method)
        return *saved(folder), values


def by_auto_gptq(bits, desc_act):
    # Its package does not import beside this transformers, and this one file needs none of the rest.
    package = Path(find_spec("auto_gptq").origin).parent
    quant_linear = runpy.run_path(package / "nn_modules/qlinear/qlinear_cuda.py")["QuantLinear"]
    linear = llama().get_submodule(LAYER)
    order = torch.randperm(K) if desc_act else torch.arange(K)
    groups = linear.weight.data[:, order].unflatten(1, (-1, GROUP))
    # The margin keeps each rounded code in range, which packing does not check.
    scales = (groups.amax(2) - groups.amin(2)) / (2**bits - 2.1)
    zeros = (-groups.amin(2) / scales).ceil()
    layer = quant_linear(bits, GROUP, K, N, False, weight_dtype=torch.float32)
    g_idx = (order.argsort() // GROUP).int()
    codes = ((linear.weight.data / scales[:, g_idx]).round() + zeros[:, g_idx]).clamp(0, 2**bits - 1)
    linear.weight.data = (codes - zeros[:, g_idx]) * scales[:, g_idx]
    layer.pack(linear, scales, zeros, g_idx)
    settings = {"quant_method": "gptq", "bits": bits, "group_size": GROUP, "desc_act": desc_act}
    return layer.state_dict(), settings, layer(torch.eye(K)).T


def by_transformers(**options):
    config = transformers.FineGrainedFP8Config(**options)
    quantizer = SimpleNamespace(quantization_config=config)
    arrays = Fp8Quantize(quantizer).convert({"up.weight": llama().get_submodule(LAYER).weight.data})
    values = Fp8Dequantize(quantizer)._dequantize_one(*arrays.values(), torch.float32)
    return {name.removeprefix("up."): array for name, array in arrays.items()}, config.to_dict(), values


def cases():
    strategies = {
        "tensor": {},
        "channel": {},
        "group": {"group_size": GROUP},
        "block": {"block_structure": [8, 32]},
    }
    for storage, strategy, bits, symmetric in [
        ("float", "tensor", 8, True),
        ("float", "channel", 8, True),
        ("float", "block", 8, True),
        ("int", "channel", 8, True),
        ("int", "tensor", 8, False),
        ("pack", "group", 4, True),
        ("pack", "group", 4, False),
        ("pack", "channel", 8, False),
    ]:
        kind = "float" if storage == "float" else "int"
        arguments = {"type": kind, "num_bits": bits, "symmetric": symmetric, "strategy": strategy}
        name = f"compressed-{storage}{bits}-{strategy}" + "-asymmetric" * (not symmetric)
        yield name, by_compressed_tensors(f"{storage}-quantized", **arguments, **strategies[strategy])
    grouped = {"ch_axis": 1, "group_size": GROUP, "is_dynamic": False}
    for mode in ("awq", "quark"):
        yield f"{mode}-uint4", by_quark(quark.Uint4PerGroupSpec(**grouped), mode)
        yield f"{mode}-uint4-order", by_quark(quark.Uint4PerGroupSpec(**grouped), mode, "order")
        yield f"{mode}-int4", by_quark(quark.Int4PerGroupSpec(**grouped), mode)
        yield f"{mode}-int4-asymmetric", by_quark(quark.Int4PerGroupSpec(symmetric=False, **grouped), mode)
    yield "awq-uint4-symmetric", by_quark(quark.Uint4PerGroupSpec(symmetric=True, **grouped), "awq")
    yield "quark-int8-channel", by_quark(quark.Int8PerChannelSpec(ch_axis=0, is_dynamic=False))
    yield "quark-uint8-tensor", by_quark(quark.Uint8PerTensorSpec(is_dynamic=False))
    yield "quark-fp8-channel", by_quark(quark.FP8E4M3PerChannelSpec(ch_axis=0, is_dynamic=False))
    yield "fp8-tensor", by_quark(quark.FP8E4M3PerTensorSpec(is_dynamic=False), "fp8")
    yield "fp8-block", by_transformers(weight_block_size=(8, 32))
    yield "fp8-block-ue8m0", by_transformers(weight_block_size=(8, 32), scale_fmt="ue8m0")
    yield "gptq4", by_auto_gptq(4, desc_act=False)
    yield "gptq4-desc-act", by_auto_gptq(4, desc_act=True)
    yield "gptq8", by_auto_gptq(8, desc_act=False)


with torch.no_grad():
    tensors, metadata = {}, {}
    for case, (arrays, settings, values) in cases():
        tensors |= {f"{case}/up.{name}": array.detach().contiguous().clone() for name, array in arrays.items()}
        # Adding 0 makes -0.0 into 0.0.
        digest = hashlib.sha256((values + 0).numpy().tobytes()).hexdigest()
        metadata[case] = json.dumps({"settings": settings, "sha256": digest})
    save_file(tensors, Path(__file__).with_name("checkpoints.safetensors"), metadata)
