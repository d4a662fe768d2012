"""Rotary order: which two rows of a head of q or k are rotated together."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from aiefold.weights.elements import Shape

#: Of D rotated rows, "halves" pairs i with i + D/2, and "interleaved" pairs 2i with 2i + 1.
RotaryOrder: TypeAlias = Literal["halves", "interleaved"]
ROTARY_ORDERS: tuple[RotaryOrder, ...] = ("halves", "interleaved")

# A norm of q or k has a gain for each row, so it must move with them.
_QUERY_OR_KEY = re.compile(
    r"(?:^|[./])(?:(?:attn_)?(?:q|k|qk|qkv)(?:_proj|_norm|_layernorm)|attn_(?:q|k|qkv)|[wW](?:q|k|qkv)|query|key"
    r"|query_key_value|c_attn|W_pack|q_b_proj|kv_a_proj_with_mqa|attn_q_b|attn_kv_a_mqa)(?:[./]|$)"
)
_PART = r"(?P<part>q|k|qkv)(?:_proj|(?P<norm>_norm|_layernorm))?\."
_LAYER = r"(?:(?:language_|text_)?model\.)*layers\.\d+\."
_NAMES = {
    "gguf": rf"blk\.\d+\.attn_{_PART}(?P<array>\w+)",
    "transformers": rf"{_LAYER}self_attn\.{_PART}(?P<array>\w+)",
    "onnx": rf"{_LAYER}(?:self_)?attn\.{_PART}(?:(?:MatMul\w*|Add|layernorm)\.)?(?P<array>[\w.]+)",
}
_ONNX_WEIGHT = r"q?weight(_Q\d|_quantized)?"


@dataclass(frozen=True)
class Rotary:
    """The order of a q or k projection, its bias or its norm."""

    order: RotaryOrder | Literal["unknown"]
    reason: str
    """What tells the order, or why nothing does; and why the heads are not known, if they are not."""
    heads: int | None = None
    """Those that rotate, from row 0. None if the rows cannot be reordered."""
    head_size: int | None = None
    rotated: int | None = None
    """The rows of each head that rotate, from its first."""

    def __str__(self) -> str:
        part = f", {self.rotated} of them rotated" * (self.rotated != self.head_size)
        heads = f", {self.heads} x {self.head_size} rows{part}" if self.heads else ""
        return f"{self.order}{heads} ({self.reason})"


@dataclass(frozen=True)
class Attention:
    """What a model declares. A size that it does not is None."""

    order: RotaryOrder | Literal["unknown"]
    reason: str
    naming: Literal["gguf", "transformers", "onnx"] = "transformers"
    query_heads: int | None = None
    key_heads: int | None = None
    head_size: int | None = None
    rotated: int | None = None

    def rotary_of(self, name: str, dtype: str, shape: Shape) -> Rotary:
        if self.order == "unknown":
            return Rotary("unknown", self.reason)
        # Another name is another converter's work, or a vision tower's: the declaration does not speak for it.
        if not (found := re.fullmatch(_NAMES[self.naming], name)):
            return Rotary("unknown", f"{self.reason} does not tell the order of a tensor of this name")
        values = f"bias|{_ONNX_WEIGHT if self.naming == 'onnx' else 'weight'}"
        if not re.fullmatch(values, found["array"]) or dtype.startswith(("uint", "int32")):
            return Rotary(self.order, f"{self.reason}; this is a stored part of a quantized weight")
        if not (self.query_heads and self.key_heads and self.rotated):
            return Rotary(self.order, f"{self.reason}; its heads are not declared")
        heads = self.query_heads * ("q" in found["part"]) + self.key_heads * ("k" in found["part"])
        if found["norm"] and shape == (self.head_size or self.rotated,):
            heads = 1
        all_heads = heads + self.key_heads * ("v" in found["part"])
        size = self.head_size or shape[0] // all_heads
        if len(shape) > 2 or shape[0] != all_heads * size or self.rotated % 2 or not 0 < self.rotated <= size:
            declared = f"{all_heads} heads of {size} rows, {self.rotated} of them rotated"
            return Rotary(self.order, f"{self.reason}; the shape {list(shape)} does not fit its {declared}")
        return Rotary(self.order, self.reason, heads, size, self.rotated)


def query_or_key(*names: str) -> str | None:
    """The first of a tensor's names that marks it as a part of q or k."""
    return next(filter(_QUERY_OR_KEY.search, names), None)


def source_rows(rows: int, heads: int, head_size: int, rotated: int, order: RotaryOrder) -> NDArray[np.intp]:
    """For each row in `order`, its place in the other order."""
    places = np.arange(rows)
    rotating = places[: heads * head_size].reshape(heads, head_size)[:, :rotated]
    pairs = rotating.reshape((heads, -1, 2) if order == "halves" else (heads, 2, -1))
    rotating[:] = pairs.swapaxes(1, 2).reshape(heads, rotated)
    return places
