"""The aie dialect's own attributes, such as `#aie.packet_info<...>`. MLIR keeps these as opaque text."""

import re
from collections.abc import Iterable
from functools import lru_cache

from aiefold.dialect_ext.syntax.lexing import INTEGER, STRING, parse_integer

DIMS = "#aie<bd_dim_layout_array"
DIMS_PER_CONSUMER = "#aie<bd_dim_layout_array_array"
PADS = "#aie<bd_pad_layout_array"

#: Fields may be written in any order, and are printed in this one.
_FIELD_ORDER = ("size", "stride", "current", "const_pad_before", "const_pad_after", "pkt_type", "pkt_id")

_NOISE = re.compile(rf"({STRING})|\s+|#aie\.bd_(?:dim|pad)_layout\b")
_STRUCT = re.compile(rf"<(\w+={INTEGER}(?:,\w+={INTEGER})*+)>")
_SEPARATOR = re.compile(rf"{STRING}|[,=]|:++")
_PAIR = re.compile(r"<size = (\d{1,20}), stride = (\d{1,20})>")
_LIST = re.compile(r"\[[^\[\]]*\]")

Pairs = tuple[tuple[int, int], ...]


@lru_cache(maxsize=4096)
def tidy(text: str) -> str:
    """Such an attribute as mlir-aie prints it: decimal numbers, fields in order, even spacing."""
    text = _STRUCT.sub(_ordered, _NOISE.sub(r"\1", text))
    return _SEPARATOR.sub(lambda match: {",": ", ", "=": " = ", ":": " : "}.get(match[0], match[0]), text)


def _ordered(struct: re.Match[str]) -> str:
    fields = [field.split("=") for field in struct[1].split(",")]
    if all(name in _FIELD_ORDER for name, _ in fields):
        fields.sort(key=lambda field: _FIELD_ORDER.index(field[0]))
    return "<" + ",".join(f"{name}={parse_integer(value)}" for name, value in fields) + ">"


def format_pairs(pairs: Iterable[tuple[object, object]]) -> str:
    return "[" + ", ".join([f"<size = {size}, stride = {stride}>" for size, stride in pairs]) + "]"


@lru_cache(maxsize=4096)
def parse_pairs(text: str) -> Pairs | None:
    """The sizes and strides of `[<size = 2, stride = 8>, ...]`; None if that is not what `text` is."""
    text = tidy(text)
    pairs = tuple((int(size), int(stride)) for size, stride in _PAIR.findall(text))
    return pairs if format_pairs(pairs) == text else None


def inner_lists(text: str) -> list[str]:
    return _LIST.findall(tidy(text))


def dims_attribute(pairs: Pairs) -> str:
    return f"{DIMS}{format_pairs(pairs)}>"


def dims_per_consumer_attribute(lists: Iterable[Pairs]) -> str:
    return f"{DIMS_PER_CONSUMER}[{', '.join(map(format_pairs, lists))}]>"


def parse_dims_attribute(text: str) -> Pairs | None:
    return parse_pairs(tidy(text).removeprefix(DIMS).removesuffix(">"))


def parse_dims_per_consumer_attribute(text: str) -> list[Pairs] | None:
    text = tidy(text)
    lists = [parse_pairs(inner) or () for inner in inner_lists(text)]
    return lists if dims_per_consumer_attribute(lists) == text else None
