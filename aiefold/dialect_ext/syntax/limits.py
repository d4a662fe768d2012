"""Refuses text that would overflow the stack of MLIR's parser or printer, which recurse.

Each check takes a quick look first, and only text that might pass a limit is read token by token.
"""

import re
from itertools import accumulate, islice
from typing import NamedTuple

from aiefold.dialect_ext.syntax.lexing import NAME, STRING
from aiefold.errors import AiefoldError, Position
from aiefold.files import MAX_INPUT_BYTES

MAX_NESTING = 200
MAX_AFFINE_OPERATORS = 1000
MAX_ALIAS_NESTING = 1000

_OPENING, _CLOSING = "([{<", ")]}>"
_BRACKET = r"[][(){}<>]"
_AFFINE_SET = re.compile(r'affine_set\s*+<(?:[^<>"]++|[<>]\s*+=)*+')
_COMPARISON = re.compile(r"[<>](?=\s*+=)")
_NOT_BRACKETS = re.compile(rf"{STRING}|->")
_DEPTH_CHANGE = bytes(1 if chr(byte) in _OPENING else 255 for byte in range(256))
_ALL_BUT_BRACKETS = bytes(byte for byte in range(256) if chr(byte) not in _OPENING + _CLOSING)

#: No affine expression holds one of these.
_SEPARATORS = ",=:{}<>"
_ALL_BUT_SIGNS_AND_SEPARATORS = bytes(byte for byte in range(256) if chr(byte) not in "+-*" + _SEPARATORS)
_AS_PLUS = bytes.maketrans(b"-*", b"++")
_AFFINE_TOKEN = re.compile(
    rf"(?P<operator>[-+*]|(?:floordiv|ceildiv|mod)(?![\w$.]))|(?P<separator>[{_SEPARATORS}])"
    rf"|{STRING}|%[A-Za-z_$.-][\w$.-]*+|0x[0-9a-fA-F]++|[A-Za-z_][\w$.]*+"
)

_ALIAS = rf"[#!]{NAME}"
_DEFINITION = re.compile(rf"({_ALIAS})\s*+(?==)")
_DEFINITION_OR_STRING = re.compile(rf"{STRING}|{_DEFINITION.pattern}")
#: Outside brackets, an alias's value goes on only with a bracket, or with a word after `=`, `:` or `->`.
_AT_TOP = re.compile(rf"\s*+(?:(?P<opening>[(\[{{<])|(?:=|::?|->)\s*+(?:(?P<alias>{_ALIAS})|@?{STRING}|[@\w$.+-]*+))")
_IN_BRACKETS = re.compile(rf"{STRING}|->|(?P<alias>{_ALIAS})|(?P<opening>[(\[{{<])|(?P<closing>[)\]}}>])")


class _Expansion(NamedTuple):
    """An alias with those in it written out."""

    nesting: int
    characters: int


def check_limits(text: str, name: str) -> None:
    """The text must have no comments."""
    if "affine_set" in text:
        # The first half of `>=` is no bracket. MLIR also takes `> =` there.
        text = _AFFINE_SET.sub(lambda found: _COMPARISON.sub(" ", found[0]), text)
    _check_nesting(text, name)
    _check_affine_operators(text, name)
    _check_aliases(text, name)


def _check_nesting(text: str, name: str) -> None:
    changes = _NOT_BRACKETS.sub("", text).encode().translate(_DEPTH_CHANGE, _ALL_BUT_BRACKETS)
    depths = accumulate(memoryview(changes).cast("b"))
    if max(depths, default=0) <= MAX_NESTING:
        return
    count = next(index for index, depth in enumerate(accumulate(memoryview(changes).cast("b"))) if depth > MAX_NESTING)
    brackets = (match for match in re.finditer(rf"{_NOT_BRACKETS.pattern}|({_BRACKET})", text) if match[1])
    at = next(islice(brackets, count, None)).start()
    raise AiefoldError(f"brackets nest deeper than the limit of {MAX_NESTING}", Position.of_offset(name, text, at))


def _check_affine_operators(text: str, name: str) -> None:
    signs = text.encode().replace(b"mod", b"+").replace(b"div", b"+").translate(_AS_PLUS, _ALL_BUT_SIGNS_AND_SEPARATORS)
    if b"+" * (MAX_AFFINE_OPERATORS + 1) not in signs:
        return
    operators = 0
    for token in _AFFINE_TOKEN.finditer(text):
        operators = 0 if token["separator"] else operators + bool(token["operator"])
        if operators > MAX_AFFINE_OPERATORS:
            raise AiefoldError(
                f"this expression has more operators than the limit of {MAX_AFFINE_OPERATORS}",
                Position.of_offset(name, text, token.start()),
            )


def _check_aliases(text: str, name: str) -> None:
    if not _DEFINITION.search(text):
        return
    known: dict[str, _Expansion] = {}
    at = 0
    while found := _DEFINITION_OR_STRING.search(text, at):
        at = found.end()
        # A known name before `=` is a use, as in `memref.global @g : !type = dense<0>`.
        if not (alias := found[1]) or alias in known:
            continue
        known[alias], at = _expand(text, at, known)
        if known[alias].nesting > MAX_ALIAS_NESTING:
            fault = f"nests deeper than the limit of {MAX_ALIAS_NESTING}"
        elif known[alias].characters > MAX_INPUT_BYTES:
            fault = f"is over the limit of {MAX_INPUT_BYTES >> 20} MiB"
        else:
            continue
        raise AiefoldError(
            f"with the aliases in it written out, {alias} {fault}", Position.of_offset(name, text, found.start())
        )


def _expand(text: str, start: int, known: dict[str, _Expansion]) -> tuple[_Expansion, int]:
    """The value after the `=` at `start`, and where it ends."""
    at, depth, deepest, added = start, 0, 0, 0
    while token := _IN_BRACKETS.search(text, at) if depth else _AT_TOP.match(text, at):
        at = token.end()
        if token.lastgroup == "opening":
            depth += 1
            deepest = max(deepest, depth)
        elif token.lastgroup == "closing":
            depth -= 1
        elif inner := known.get(token["alias"]):
            deepest = max(deepest, depth + inner.nesting)
            added += inner.characters
    return _Expansion(deepest, at - start + added), at
