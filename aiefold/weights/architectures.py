"""The rotary order of each architecture, and its heads, from config.json or from a GGUF file's keys."""

import reprlib
from collections.abc import Callable
from typing import Any

from aiefold.errors import AiefoldError
from aiefold.weights.json_objects import member, read_config
from aiefold.weights.rotary import Attention, RotaryOrder
from aiefold.weights.storage import Folder


def _by_name(halves: str, interleaved: str) -> dict[str, RotaryOrder]:
    orders: dict[str, RotaryOrder] = dict.fromkeys(halves.split(), "halves")
    return orders | dict.fromkeys(interleaved.split(), "interleaved")


# By llama_model_rope_type of llama.cpp, where NEOX is halves and NORM is interleaved.
# Left out are those that rotate the end of a head, or by a rule that differs among their files.
_GGUF = _by_name(
    halves="apertus bitnet dbrx exaone exaone4 falcon gemma gemma2 gemma3 gemma3n gpt-oss gptneox grok hunyuan-dense "
    "hunyuan-moe lfm2 lfm2moe nemotron olmo2 olmoe orion phi2 phi3 phimoe qwen qwen2 qwen2moe qwen3 qwen3moe seed_oss "
    "stablelm starcoder2",
    interleaved="arcee arctic baichuan chameleon chatglm cohere2 command-r deci deepseek ernie4_5 ernie4_5-moe granite "
    "granitemoe internlm2 llama llama4 minicpm mistral3 olmo smollm3 xverse",
)
# By each model's rotate_half in transformers.
_TRANSFORMERS = _by_name(
    halves="arcee exaone4 gemma gemma2 gemma3_text gpt_oss granite granitemoe lfm2 llama ministral mistral mixtral "
    "nemotron olmo olmo2 olmoe phi phi3 phimoe qwen2 qwen2_moe qwen3 qwen3_moe smollm3 stablelm starcoder2",
    interleaved="cohere cohere2 ernie4_5 glm glm4 helium llama4_text",
)
# FastFlowLM's converter leaves these in transformers' order. It permutes Phi-4, whose GGUF is already in that.
_KEPT_IN_Q4NX = ("gemma3_text", "lfm2", "llama", "qwen2", "qwen3")
_DEFAULT_ROTATED_SHARE = {"glm": 0.5, "glm4": 0.5, "nemotron": 0.5, "phi": 0.5, "stablelm": 0.25}


def gguf_attention(value_of: Callable[[str], object]) -> Attention:
    """`value_of` gives a key's value, or None."""
    name = value_of("general.architecture")
    if not isinstance(name, str):
        return Attention("unknown", "the file has no general.architecture")
    reason = f"GGUF architecture {reprlib.repr(name)}"
    if name not in _GGUF:
        return Attention("unknown", f"aiefold does not know the rotary order of {reason}")
    keys = ("attention.head_count", "attention.head_count_kv", "attention.key_length", "embedding_length")
    heads, key_heads, size = _heads(*(value_of(f"{name}.{key}") for key in keys))
    rotated = value_of(f"{name}.rope.dimension_count")
    return Attention(_GGUF[name], reason, "gguf", heads, key_heads, size, size if rotated is None else _count(rotated))


def configured_attention(folder: Folder) -> Attention:
    try:
        file = folder.find("config.json")
        config = read_config(file) if file else None
    except AiefoldError as error:
        return Attention("unknown", f"config.json cannot be read: {error.message}")
    if config is None:
        return Attention("unknown", "no config.json is beside it")
    if isinstance(config.get("text_config"), dict):
        config = config["text_config"]
    name = config.get("model_type")
    reason = f"model_type {reprlib.repr(name)}"
    if not isinstance(name, str) or name not in _TRANSFORMERS:
        return Attention("unknown", f"aiefold does not know the rotary order of {reason}")
    # SmolLM2 has the first key, as false. transformers ignores both, so a model that sets one has code of its own.
    if config.get("rope_interleaved") or config.get("rope_traditional"):
        return Attention("unknown", f"config.json asks for interleaved rotation, which {reason} ignores")
    keys = ("num_attention_heads", "num_key_value_heads", "head_dim", "hidden_size")
    heads, key_heads, size = _heads(*map(config.get, keys))
    places = ("rope_parameters.partial_rotary_factor", "partial_rotary_factor")
    shares = (*(member(config, place) for place in places), _DEFAULT_ROTATED_SHARE.get(name, 1))
    share = next(share for share in shares if share is not None)
    rotated = int(size * share) if size and isinstance(share, int | float) and 0 < share <= 1 else None
    return Attention(_TRANSFORMERS[name], reason, "transformers", heads, key_heads, size, rotated)


def q4nx_attention(folder: Folder) -> Attention:
    declared = configured_attention(folder)
    if declared.order == "unknown" or declared.reason in (f"model_type {name!r}" for name in _KEPT_IN_Q4NX):
        return declared
    return Attention("unknown", f"FastFlowLM's converter may reorder the rows of {declared.reason}")


def _heads(*declared: object) -> tuple[int | None, int | None, int | None]:
    """The query heads, the key heads and their size, from those three and the hidden size."""
    heads, key_heads, size, hidden = map(_count, declared)
    if declared[2] is None and heads and hidden:
        size = hidden // heads
    return heads, heads if declared[1] is None else key_heads, size


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 < value < 2**31 else None
