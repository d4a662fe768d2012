"""The sizes that a language model's configuration declares, and the shapes of its projections by them."""

import re
import reprlib
from typing import NamedTuple

from aiefold.weights.json_objects import member, read_config
from aiefold.weights.storage import Folder, refusal

# In config.json, and under `model` in genai_config.json. The order is that of ModelSizes.
_DECLARED_AT = {
    "hidden size": ("hidden_size", "decoder.hidden_size"),
    "intermediate size": ("intermediate_size", "decoder.intermediate_size"),
    "vocabulary size": ("vocab_size", "vocab_size"),
    "head size": ("head_dim", "decoder.head_size"),
    "count of heads": ("num_attention_heads", "decoder.num_attention_heads"),
    "count of key-value heads": ("num_key_value_heads", "decoder.num_key_value_heads"),
}
_PROJECTION = re.compile(r"(?:^|[./])(?:(q|k|v|qkv|o|gate|up|down|in|out)_proj|(lm_head|embed_tokens))[./]")


class Projection(NamedTuple):
    #: Outputs and inputs. None where the configuration does not tell.
    sides: tuple[int | None, int | None]
    #: Which of the two is the hidden size.
    hidden_axis: int


class ModelSizes(NamedTuple):
    hidden: int | None = None
    intermediate: int | None = None
    vocabulary: int | None = None
    head_size: int | None = None
    heads: int | None = None
    key_value_heads: int | None = None

    def projection(self, name: str) -> Projection | None:
        """By Hugging Face's names. None for any other."""
        if (found := _PROJECTION.search(name)) is None:
            return None
        kind = found[1] or found[2]
        others = dict.fromkeys(("gate", "up", "down"), self.intermediate)
        others |= dict.fromkeys(("lm_head", "embed_tokens"), self.vocabulary)
        if self.hidden and self.heads:
            size = self.head_size or self.hidden // self.heads
            queries, keys = size * self.heads, size * (self.key_value_heads or self.heads)
            others |= {"q": queries, "o": queries, "k": keys, "v": keys, "qkv": queries + 2 * keys}
        if kind in ("o", "down", "out"):
            return Projection((self.hidden, others.get(kind)), hidden_axis=0)
        return Projection((others.get(kind), self.hidden), hidden_axis=1)


def read_sizes(folder: Folder) -> ModelSizes:
    found: dict[str, tuple[int, str]] = {}
    for column, file_name in enumerate(("config.json", "genai_config.json")):
        if (file := folder.find(file_name)) is None:
            continue
        config = read_config(file)
        for size, paths in _DECLARED_AT.items():
            path = "model." * column + paths[column]
            # Multimodal models nest their language model's sizes.
            value = member(config.get("text_config"), path)
            if value is None and (value := member(config, path)) is None:
                continue
            if type(value) is not int or value <= 0:
                raise refusal(file, f"{path} is {reprlib.repr(value)}, not a positive integer")
            earlier, earlier_file = found.setdefault(size, (value, file_name))
            if earlier != value:
                message = f"sources disagree on the {size}: {value} here, {earlier} in {earlier_file}"
                raise refusal(file, f"{message}; give the right sizes with --sizes")
    return ModelSizes(*(found[size][0] if size in found else None for size in _DECLARED_AT))
