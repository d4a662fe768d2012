"""A small llama, as Hugging Face, llama.cpp and onnxruntime-genai each write it."""

import gguf
import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper
from weights.samples import write_json, write_onnx, write_safetensors

HEADS, KEY_HEADS, HEAD, HIDDEN = 4, 2, 16, 64
CONFIG = {"model_type": "llama", "hidden_size": HIDDEN, "num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS}
Q, K, V, OUT = (f"model.layers.0.self_attn.{part}_proj.weight" for part in "qkvo")
GATE, UP, DOWN = (f"model.layers.0.mlp.{part}_proj.weight" for part in ("gate", "up", "down"))
EMBEDDING = "model.embed_tokens.weight"


def weights(seed=0):
    """Heavy-tailed, with rows of different sizes, as trained ones are."""
    shapes = {Q: (64, 64), K: (32, 64), V: (32, 64), OUT: (64, 64), GATE: (96, 64), UP: (96, 64), DOWN: (64, 96)}
    shapes |= {EMBEDDING: (160, 64), Q.replace("weight", "bias"): (64,), K.replace("weight", "bias"): (32,)}
    random = np.random.default_rng(seed)
    arrays = {
        name: (random.standard_t(5, shape).T * random.uniform(0.01, 0.05, shape[0])).T for name, shape in shapes.items()
    }
    for norm in ("layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"):
        arrays[f"model.{norm}.weight"] = random.normal(1, 0.1, HIDDEN)
    return {name: array.astype(ml_dtypes.bfloat16, order="C") for name, array in arrays.items()}


def interleaved(array):
    """In each head, GGUF's row 2i is Hugging Face's row i, and its row 2i + 1 is row i + D/2."""
    rows = [top + i + half for top in range(0, len(array), HEAD) for i in range(HEAD // 2) for half in (0, HEAD // 2)]
    return array[rows]


def write_transformers(folder, arrays, **config):
    folder.mkdir(exist_ok=True)
    write_safetensors(folder / "model.safetensors", {name: np.array(each, order="C") for name, each in arrays.items()})
    write_json(folder / "config.json", CONFIG | config)
    return folder


def write_llama_cpp(path, arrays, kind="Q4_0", architecture="llama", permute=True, **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_embedding_length(HIDDEN)
    known = {name: key for key, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known.get(architecture, gguf.MODEL_ARCH.LLAMA), 1)
    for name, array in arrays.items():
        values = interleaved(array) if permute and (".q_proj" in name or ".k_proj" in name) else array
        held = gguf.GGMLQuantizationType[kind if array.ndim == 2 else "F32"]
        own_name = names.get_name(name, try_suffixes=(".weight", ".bias")) or name
        writer.add_tensor(own_name, gguf.quantize(values.astype(np.float32), held), raw_dtype=held)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_genai(path, arrays, is_interleaved=False):
    """With q, k and v fused, the matrices [K][N], and a head of its own."""
    arrays = {name: array.astype(np.float32) for name, array in arrays.items() if "bias" not in name}
    order = interleaved if is_interleaved else np.asarray
    arrays[Q.replace("q_", "qkv_")] = np.concatenate([order(arrays.pop(Q)), order(arrays.pop(K)), arrays.pop(V)])
    arrays["lm_head.weight"] = arrays[EMBEDDING]
    arrays["model.layers.1.final_norm_layernorm.weight"] = arrays.pop("model.norm.weight")
    arrays["cos_cache"] = np.ones((4, HEAD // 2), np.float32)
    attention = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1, "rotary_interleaved": is_interleaved}
    nodes = [helper.make_node("GroupQueryAttention", ["x", "cos_cache"], ["y"], domain="com.microsoft", **attention)]
    for name in [name for name in arrays if name.endswith(("proj.weight", "head.weight"))]:
        own_name = name.replace("self_attn", "attn").replace("weight", "MatMul.weight")
        arrays[own_name] = arrays.pop(name).T
        nodes.append(helper.make_node("MatMul", ["x", own_name], [f"{name}.y"]))
    return write_onnx(path, [numpy_helper.from_array(array, name) for name, array in arrays.items()], nodes)
