"""MLIR's generic form: `"name"(operands)[successors] <{properties}> (regions) {attributes} : type`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from aiefold.dialect_ext.syntax.elements import read_dictionary
from aiefold.dialect_ext.syntax.lexing import (
    NAME,
    VALUE,
    join_dictionary,
    scan_group,
    scan_type,
    skip_space,
    split_list,
)

_OPERANDS = re.compile(rf"\s*+\(\s*+(?:{VALUE}(?:\s*+,\s*+{VALUE})*+)?\s*+\)")
_SUCCESSORS = re.compile(rf"\s*+\[\s*+\^{NAME}(?:\s*+,\s*+\^{NAME})*+\s*+\]")
_VALUE = re.compile(VALUE)
_LABEL = re.compile(rf"\^{NAME}")
_COLON = re.compile(r"\s*+:")
_ARROW = re.compile(r"\s*+->")


class ExpectedError(Exception):
    """The text does not go on as it must."""

    def __init__(self, description: str, at: int, read_up_to: int = 0) -> None:
        self.description = description
        self.at = at
        #: Of several spellings that fail, the one that read furthest is the one that was meant.
        self.read_up_to = max(at, read_up_to)


class GenericOp(NamedTuple):
    operands: Sequence[str]
    successors: Sequence[str]
    attributes: dict[str, str]
    operand_types: Sequence[str]
    result_types: Sequence[str]


def read_operands(text: str, at: int) -> tuple[list[str], int]:
    operands = _OPERANDS.match(text, at)
    if operands is None:
        raise ExpectedError("operands such as (%a, %b)", at)
    return _VALUE.findall(operands[0]), operands.end()


def read_successors(text: str, at: int) -> tuple[list[str], int]:
    successors = _SUCCESSORS.match(text, at)
    return (_LABEL.findall(successors[0]), successors.end()) if successors else ([], at)


def read_properties(text: str, at: int) -> tuple[dict[str, str], int]:
    group = scan_group(text, at, "<")
    if group is None:
        return {}, at
    return read_attributes(text, group.start() + 1)[0], group.end()


def read_attributes(text: str, at: int) -> tuple[dict[str, str], int]:
    start = skip_space(text, at)
    if not text.startswith("{", start):
        return {}, at
    group = scan_group(text, start, "{")
    if group is None or (attributes := read_dictionary(group[0])) is None:
        raise ExpectedError("an attribute dictionary, {name = value, ...}, with each name once", at)
    return dict(attributes), group.end()


def read_signature(text: str, at: int) -> tuple[Sequence[str], Sequence[str], int]:
    """The operand and result types of `: (a, b) -> c`."""
    if (
        (colon := _COLON.match(text, at))
        and (inputs := scan_group(text, colon.end(), "("))
        and (arrow := _ARROW.match(text, inputs.end()))
    ):
        if results := scan_group(text, arrow.end(), "("):
            return _types(inputs[0]), _types(results[0]), results.end()
        if result := scan_type(text, arrow.end()):
            return _types(inputs[0]), result[:1], result[1]
    raise ExpectedError("a type such as ': (index) -> ()'", at)


@lru_cache(maxsize=1024)
def _types(bracketed: str) -> tuple[str, ...]:
    return tuple(split_list(bracketed))


def write_head(name: str, operands: Sequence[str], successors: Sequence[str]) -> str:
    return f'"{name}"({", ".join(operands)})' + (f"[{', '.join(successors)}]" if successors else "")


def write_tail(attributes: dict[str, str], operand_types: Sequence[str], result_types: Sequence[str]) -> str:
    results = result_types[0] if len(result_types) == 1 else f"({', '.join(result_types)})"
    dictionary = f" {join_dictionary(attributes)}" if attributes else ""
    return f"{dictionary} : ({', '.join(operand_types)}) -> {results}"
