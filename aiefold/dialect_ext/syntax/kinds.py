"""The kinds of attribute that a format can spell, each between its short form and its full one."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from aiefold.dialect_ext.syntax import structs
from aiefold.dialect_ext.syntax.lexing import BARE_NAME, INTEGER, ITEM, STRING, scan_group, scan_type

Scanned = tuple[str, int] | None


class AttributeKind(NamedTuple):
    #: Completes "expected ..." in an error.
    description: str
    #: The full attribute that is spelled next in a text, and where its spelling ends.
    read: Callable[[str, int], Scanned]
    #: The spelling of a full attribute; None if it is not of this kind.
    show: Callable[[str], str | None]


@cache
def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\s*+({pattern})")


def _scanner(pattern: str, expand: Callable[[str], str | None]) -> Callable[[str, int], Scanned]:
    def read(text: str, at: int) -> Scanned:
        match = _token(pattern).match(text, at)
        return (full, match.end()) if match and (full := expand(match[1])) else None

    return read


def _wrapped(description: str, pattern: str, prefix: str = "", suffix: str = "") -> AttributeKind:
    """An attribute that is its spelling between a fixed prefix and suffix."""

    def show(full: str) -> str | None:
        short = full[len(prefix) : len(full) - len(suffix)]
        return short if prefix + short + suffix == full and _token(pattern).fullmatch(short) else None

    return AttributeKind(description, _scanner(pattern, lambda short: prefix + short + suffix), show)


def _integer(type_: str) -> AttributeKind:
    return _wrapped("an integer", INTEGER, suffix=f" : {type_}")


def _enum(cases: str, first: int = 0, unnumbered: str = "", description: str = "") -> AttributeKind:
    """Cases that are held as their number, or as a string where today's releases have no number."""
    full_of = {case: f"{number} : i32" for number, case in enumerate(cases.split(), first)}
    full_of |= {case: f'"{case}"' for case in unnumbered.split()}
    short_of = {full: f'"{case}"' if "-" in case else case for case, full in full_of.items()}
    read = _scanner(rf"\w++|{STRING}", lambda case: full_of.get(case.strip('"')))
    return AttributeKind(description or f"one of {', '.join(full_of)}", read, short_of.get)


def _struct(description: str, prefix: str, suffix: str, shape: str) -> AttributeKind:
    """One of the dialect's own attributes, spelled with or without its `#aie` prefix."""
    opening = "[" if suffix else "<"

    def show(full: str) -> str | None:
        short = structs.tidy(full).removeprefix(prefix).removesuffix(suffix)
        return short if _token(shape).fullmatch(short) else None

    def read(text: str, at: int) -> Scanned:
        if group := scan_group(text, at, opening):
            full, end = prefix + group[0] + suffix, group.end()
        elif (mark := _token("#").match(text, at)) and (qualified := scan_type(text, mark.end())):
            full, end = "#" + qualified[0], qualified[1]
        else:
            return None
        return (structs.tidy(full), end) if show(full) else None

    return AttributeKind(description, read, show)


def _list_of(first: str, second: str) -> str:
    entry = rf"<{first} = \d{{1,20}}, {second} = \d{{1,20}}>"
    return rf"\[(?:{entry}(?:, {entry})*+)?\]"


def _either(one: AttributeKind, other: AttributeKind) -> AttributeKind:
    return AttributeKind(
        f"{one.description} or {other.description}",
        lambda text, at: one.read(text, at) or other.read(text, at),
        lambda full: one.show(full) or other.show(full),
    )


def _show_name(full: str) -> str | None:
    if not full.startswith('"'):
        return None
    return "@" + (full[1:-1] if _token(f'"{BARE_NAME}"').fullmatch(full) else full)


def _read_any(text: str, at: int) -> Scanned:
    item = ITEM.match(text, at)
    return (item[1], item.end()) if item else None


def _read_array(text: str, at: int) -> Scanned:
    group = scan_group(text, at, "[")
    return (group[0], group.end()) if group else None


_SYMBOL = rf"@(?:{BARE_NAME}|{STRING})"
_EVENT = rf"{STRING}|\w+::\w+"
_I32 = _integer("i32")
_REFERENCE = _wrapped("a symbol such as @name", rf"{_SYMBOL}(?:::{_SYMBOL})*")
_ARRAY = AttributeKind("a list in [ ]", _read_array, lambda full: full if full.startswith("[") else None)
_QUOTED = _scanner(_SYMBOL, lambda short: short[1:] if short[1] == '"' else f'"{short[1:]}"')
_BUNDLES = "Core DMA FIFO South West North East PLIO NOC Trace"

KINDS = {
    "shuffle": _wrapped("a mode such as t32_8x4", r"\w++", "#aievec<mode[", "]>"),
    **{type_: _integer(type_) for type_ in ("i8", "i16", "i32", "i64", "ui32")},
    "bool": _wrapped("true or false", r"true\b|false\b"),
    "string": _wrapped("a string", STRING),
    "symbol": _REFERENCE,
    "name": AttributeKind("a name such as @name", _QUOTED, _show_name),
    "type": AttributeKind("a type", scan_type, str),
    "any": AttributeKind("an attribute", _read_any, str),
    "array": _ARRAY,
    "symbols": _either(_ARRAY, _REFERENCE),
    "channel": _either(_I32, _REFERENCE),
    "dims": _struct("[<size = N, stride = N>, ...]", structs.DIMS, ">", _list_of("size", "stride")),
    "pads": _struct(
        "[<const_pad_before = N, const_pad_after = N>, ...]",
        structs.PADS,
        ">",
        _list_of("const_pad_before", "const_pad_after"),
    ),
    "packet": _struct(
        "<pkt_type = N, pkt_id = N>", "#aie.packet_info", "", r"<(?:pkt_type = \d+, )?(?:pkt_id = \d+)?>"
    ),
    "event": _struct('an event such as <"INSTR_EVENT_0">', "#aie.trace_event", "", rf"<(?:{_EVENT})>"),
    "register_value": _either(
        _I32,
        AttributeKind(
            "an event",
            _scanner(_EVENT, lambda short: short if short.startswith('"') else f'"{short}"'),
            lambda full: full.strip('"') if "::" in full else full,
        ),
    ),
    "device": _enum(
        "xcvc1902 xcve2302 xcve2802 npu1 npu1_1col npu1_2col npu1_3col npu2 "
        "npu2_1col npu2_2col npu2_3col npu2_4col npu2_5col npu2_6col npu2_7col xcve3858",
        description="a device's name, such as npu1, npu2 or npu2_4col,",
        first=1,
        unnumbered="npu1_4col npu3 npu3_1col npu3_2col",
    ),
    "bundle": _enum(f"{_BUNDLES} TileControl Controller32", unnumbered="Ctrl"),
    "side": _enum("South West North East", first=3),
    "direction": _enum("S2MM MM2S"),
    "port": _enum("Produce Consume"),
    "role": _enum("fills drains"),
    "action": _enum("Acquire Release AcquireGreaterEqual"),
    "blocking": _enum("NonBlocking Blocking"),
    "tile_type": _enum("CoreTile MemTile ShimNOCTile ShimPLTile"),
    "update": _enum("mul incr decr"),
    "trace_mode": _enum("Event-Time Event-PC Execution"),
    "trace_unit": _enum("core mem shimtile memtile"),
    "trace_logic": _enum("AND AND_NOT OR OR_NOT"),
    "trace_trigger": _enum("RISING FALLING BOTH", first=1),
    "trace_routing": _enum("single"),
}
