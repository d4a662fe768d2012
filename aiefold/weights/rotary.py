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
_PLAIN_NAME = re.compile(
    r"(?:(?:(?:language_|text_)?model\.)*layers\.\d+\.self_attn\.|(?P<gguf>blk)\.\d+\.attn_)"
    r"(?P<part>q|k|qkv)(?:_proj|(?P<norm>_norm|_layernorm))?\.(?P<array>\w+)"
)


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
    is_gguf: bool = False
    query_heads: int | None = None
    key_heads: int | None = None
    head_size: int | None = None
    rotated: int | None = None

    def rotary_of(self, name: str, dtype: str, shape: Shape) -> Rotary:
        if self.order == "unknown":
            return Rotary("unknown", self.reason)
        # Another name is another converter's work, or a vision tower's: the declaration does not speak for it.
        if not (found := _PLAIN_NAME.fullmatch(name)) or bool(found["gguf"]) != self.is_gguf:
            return Rotary("unknown", f"{self.reason} does not tell the order of a tensor of this name")
        if found["array"] not in ("weight", "bias") or dtype.startswith(("uint", "int32")):
            return Rotary(self.order, f"{self.reason}; this is a stored part of a quantized weight")
        if not (self.query_heads and self.key_heads and self.head_size and self.rotated):
            return Rotary(self.order, f"{self.reason}; its heads are not declared")
        heads = self.query_heads * ("q" in found["part"]) + self.key_heads * ("k" in found["part"])
        if found["norm"] and shape == (self.head_size,):
            heads = 1
        rows = (heads + self.key_heads * ("v" in found["part"])) * self.head_size
        if len(shape) > 2 or shape[0] != rows or self.rotated % 2 or self.rotated > self.head_size:
            declared = f"{rows} rows, of which {self.rotated} in each {self.head_size} rotate"
            return Rotary(self.order, f"{self.reason}; the shape {list(shape)} does not fit its {declared}")
        return Rotary(self.order, self.reason, heads, self.head_size, self.rotated)


def is_query_or_key(name: str) -> bool:
    return bool(_QUERY_OR_KEY.search(name))


def source_rows(rows: int, heads: int, head_size: int, rotated: int, order: RotaryOrder) -> NDArray[np.intp]:
    """For each row in `order`, its place in the other order."""
    places = np.arange(rows)
    rotating = places[: heads * head_size].reshape(heads, head_size)[:, :rotated]
    pairs = rotating.reshape((heads, -1, 2) if order == "halves" else (heads, 2, -1))
    rotating[:] = pairs.swapaxes(1, 2).reshape(heads, rotated)
    return places
