"""The weights that a checkpoint stores once under two names."""

import re

from aiefold.weights.json_objects import member, read_config
from aiefold.weights.source import TensorSource

_EMBEDDING = re.compile(r"(?:^|\.)(?:embed_tokens|embed_in|wte|word_embeddings)\.weight$")
_HEAD = "lm_head.weight"
_HAS_HEAD = re.compile("ForCausalLM|LMHeadModel|ForConditionalGeneration")


def tied_weights(source: TensorSource) -> dict[str, str]:
    """For each name that is not stored, the tensor that stands for it."""
    # safetensors' save_model notes the names that it drops.
    ties = {name: kept for name, kept in source.metadata.items() if kept in source and name not in source}
    embeddings = list(filter(_EMBEDDING.search, source))
    if "token_embd.weight" in source and "output_norm.weight" in source and "output.weight" not in source:
        ties["output.weight"] = "token_embd.weight"
    elif len(embeddings) == 1 and not any(name.endswith(_HEAD) for name in [*source, *ties]) and _declares_tie(source):
        ties[_HEAD] = embeddings[0]
    return {name: kept for name, kept in ties.items() if not source.incomplete(name)}


def _declares_tie(source: TensorSource) -> bool:
    file = source.folder.find("config.json") if source.folder else None
    config = read_config(file) if file else {}
    stated = config.get("tie_word_embeddings", member(config, "text_config.tie_word_embeddings"))
    # transformers leaves the key out where it has the value true, its general default.
    return bool(_HAS_HEAD.search(str(config.get("architectures"))) if stated is None else stated)
