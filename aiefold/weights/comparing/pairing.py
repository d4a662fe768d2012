"""Which tensor of one model is which of another, across the naming schemes of GGUF, Hugging Face and ONNX."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import NamedTuple, TypeAlias

# In this order, these leave what the exporters' spellings have in common.
_SPELLINGS = {
    r"/": ".",
    r"^\.?((model|language_model|text_model|transformer|bert)\.)*": "",
    r"\.(MatMul|MatMulNBits|Add|layernorm)(?=\.(q?weight|bias))": "",
    r"\.q?weight(_Q\d\w*|_quantized)?$": ".weight",
    r"\.self_attn\.": ".attn.",
    r"^layers\.\d+\.final_norm_layernorm\.": "norm.",
}
_LAYER_NUMBER = r"(?<=\.)\d+(?=\.)"
_GGUF_NAME = re.compile(r"blk\.\d|token_embd\.|output(_norm)?\.weight")
_HEADS = ("lm_head.weight", "output.weight")
_EMBEDDINGS = ("embed_tokens.weight", "token_embd.weight", "wte.weight")
_FUSED = {
    "qkv_proj": ("q_proj", "k_proj", "v_proj"),
    "gate_up_proj": ("gate_proj", "up_proj"),
    "attn_qkv": ("attn_q", "attn_k", "attn_v"),
}

#: Each tensor's name, and its aliases.
Names: TypeAlias = Mapping[str, Sequence[str]]
_Keys: TypeAlias = Callable[[str], Iterable[str]]


class Pair(NamedTuple):
    """Several tensors on one side are the rows of a fused one on the other, in order."""

    first: tuple[str, ...]
    second: tuple[str, ...]
    is_tied: bool = False

    def swapped(self) -> "Pair":
        return Pair(self.second, self.first, self.is_tied)


def pair_names(first: Names, second: Names) -> list[Pair]:
    """In the first model's order. A name that could be either of two stays unpaired."""
    names = (name for side in (first, second) for own, aliases in side.items() for name in (own, *aliases))
    widest = _gguf_keys if any(map(_GGUF_NAME.match, names)) and find_spec("gguf") else _plain_keys
    # Own names come before aliases, so that a tensor which is stored under another's name is found out.
    steps: list[Callable[[_Unpaired, _Unpaired], Iterator[Pair]]] = [
        partial(_only_candidates, keys=lambda name: [name]),
        partial(_only_candidates, keys=_plain_keys),
        partial(_fused, keys=widest),
        partial(_only_candidates, keys=widest),
        *(partial(_by_alias, keys=keys) for keys in (lambda name: [name], _plain_keys, widest)),
        _tied,
    ]
    pairs: list[Pair] = []
    left, right = _Unpaired(first, set(first)), _Unpaired(second, set(second))
    for step in steps:
        # Gemma's ffn_norm has two candidates until post_attention_norm has taken one.
        while (left.free or right.free) and (found := [*step(left, right)] or [*map(Pair.swapped, step(right, left))]):
            pairs += found
            left.free.difference_update(*(pair.first for pair in found))
            right.free.difference_update(*(pair.second for pair in found))
    places = {name: place for place, name in enumerate(first)}
    return sorted(pairs, key=lambda pair: (places[pair.first[0]], pair.second))


class _Unpaired(NamedTuple):
    names: Names
    free: set[str]


def _finder(names: Names, keys: _Keys) -> Callable[[str], set[str]]:
    """From a name of the other model to those of these that it may be."""
    by_key = defaultdict(set)
    for own, aliases in names.items():
        for key in (key for name in (own, *aliases) for key in keys(name)):
            by_key[key].add(own)
    return lambda name: set().union(*(by_key.get(key, ()) for key in keys(name)))


def _only_candidates(mine: _Unpaired, other: _Unpaired, keys: _Keys) -> Iterator[Pair]:
    find, claims = _finder(dict.fromkeys(other.free, ()), keys), defaultdict(list)
    for name in mine.free:
        if len(candidates := find(name)) == 1:
            claims[candidates.pop()].append(name)
    return (Pair(tuple(names), (claimed,)) for claimed, names in claims.items() if len(names) == 1)


def _by_alias(mine: _Unpaired, other: _Unpaired, keys: _Keys) -> Iterator[Pair]:
    """A packed model may have several tensors from one source."""
    if not any(mine.names[name] for name in mine.free):
        return
    by_name, by_alias = _finder(dict.fromkeys(other.names, ()), keys), _finder(other.names, keys)
    for name in mine.free:
        candidates = {found for alias in mine.names[name] for found in by_name(alias) or by_alias(alias)}
        if len(candidates) == 1:
            yield Pair((name,), (candidates.pop(),))


def _fused(mine: _Unpaired, other: _Unpaired, keys: _Keys) -> Iterator[Pair]:
    find = _finder(dict.fromkeys(other.free, ()), keys)
    for name in mine.free:
        for whole in (whole for whole in _FUSED if f".{whole}." in name):
            parts = [find(name.replace(whole, part)) for part in _FUSED[whole]]
            if all(len(candidates) == 1 for candidates in parts):
                yield Pair((name,), tuple(candidates.pop() for candidates in parts))


def _tied(mine: _Unpaired, other: _Unpaired) -> Iterator[Pair]:
    heads, embeddings = ([name for name in other.names if _plain(name) in kind] for kind in (_HEADS, _EMBEDDINGS))
    if not heads and len(embeddings) == 1:
        yield from (Pair((name,), (embeddings[0],), is_tied=True) for name in mine.free if _plain(name) in _HEADS)


def _plain(name: str) -> str:
    for pattern, plain in _SPELLINGS.items():
        name = re.sub(pattern, plain, name)
    return name


def _plain_keys(name: str) -> list[str]:
    return [_plain(name)]


def _gguf_keys(name: str) -> list[str]:
    """Also each name that llama.cpp may give the tensor."""
    layer, _, array = (plain := _plain(name)).rpartition(".")
    number = re.search(_LAYER_NUMBER, layer)
    forms = _gguf_forms().get(re.sub(_LAYER_NUMBER, "{bid}", layer, count=1), ())
    return [plain, *(f"{form.format(bid=number[0] if number else 0)}.{array}" for form in forms)]


@cache
def _gguf_forms() -> dict[str, set[str]]:
    from gguf import TENSOR_NAMES, TensorNameMap

    forms = defaultdict(set)
    for kind, names in (*TensorNameMap.mappings_cfg.items(), *TensorNameMap.block_mappings_cfg.items()):
        for name in names if kind in TENSOR_NAMES else ():
            forms[_plain(name)].add(TENSOR_NAMES[kind])
    return forms
