"""Translates what stock MLIR prints, one op a line, back into mlir-aie's text."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from aiefold.dialect_ext.syntax import generic
from aiefold.dialect_ext.syntax.elements import MisfitError, OpText, write_all
from aiefold.dialect_ext.syntax.generic import ExpectedError, GenericOp
from aiefold.dialect_ext.syntax.lexing import join_dictionary
from aiefold.dialect_ext.syntax.op_syntax import ONLY_SYMBOL, OpSyntax
from aiefold.dialect_ext.syntax.spelling import Spelling
from aiefold.dialect_ext.syntax.stand_ins import DEVICE, restore_types
from aiefold.errors import AiefoldError

_OP = re.compile(
    r'( *+)((?:%[^=]++= )?)(?:"(aie(?:x|vec)?\.[\w.$]++|builtin\.module)"|module attributes \{aie\.device = (?=\{))'
)
_ENTRY_LABEL = re.compile(r" *\^bb0(?:\((.*)\))?:")
_BARE_END = re.compile(r' *(?:aie\.end|"aie\.end"\(\) : \(\) -> \(\))(?: loc\(.*\))?')
#: MLIR prints ASCII alone, so the characters from here on can stand for operands.
_FIRST_SLOT = 0x80

#: The row, unless the form is generic, and the text before and after the regions.
_Spelled = tuple[OpSyntax | None, str, str]


class _Regions(NamedTuple):
    number: int
    arguments: str


class _Open(NamedTuple):
    """An op whose regions are being printed."""

    #: The indentation and the results.
    prefix: str
    name: str
    #: From after the name to before the regions.
    head: str
    closing: str
    slot: int


def translate(text: str, spelling: Spelling, *, generic_form: bool = False) -> str:
    return restore_types(_ToAie(spelling, generic_form).run(text))


class _ToAie:
    def __init__(self, spelling: Spelling, generic_form: bool) -> None:
        self._spelling = spelling
        self._generic_form = generic_form
        self._choices = cache(spelling.choices)
        self._template = lru_cache(maxsize=1024)(self._make_template)
        self._out: list[str] = []

    def run(self, text: str) -> str:
        out, match = self._out, _OP.match
        enclosing: list[_Open] = []
        closing = "\n"
        for line in text.split("\n"):
            if op := match(line):
                indent, results, name = op.groups()
                rest = line[op.end() :]
                if line.endswith("{"):
                    closing = indent + ("})" if name else "}")
                    enclosing.append(_Open(indent + results, name, rest.removesuffix(" ({"), closing, len(out)))
                elif spelled := self._spell(name, rest, None):
                    line = indent + ("" if ONLY_SYMBOL in rest else results) + spelled[1] + spelled[2]
            elif line.startswith(closing):
                self._close(enclosing.pop(), line)
                closing = enclosing[-1].closing if enclosing else "\n"
                continue
            out.append(line)
        return "\n".join(out)

    def _close(self, opened: _Open, line: str) -> None:
        out = self._out
        indent = opened.closing.rstrip("})")
        name, head, tail = opened.name, opened.head, line[len(opened.closing) :]
        if name is None:
            name, head, tail = DEVICE, "()", f" {head.removesuffix('} {')} : () -> (){tail}"
        elif name == "builtin.module":
            attributes, end = generic.read_attributes(tail, 0)
            if DEVICE not in attributes:
                out.append(line)
                return
            name, tail = DEVICE, f" {attributes[DEVICE]}{tail[end:]}"
        elif out[-1] == indent + "}, {":
            out.pop()  # The spare region.
        count = 1 + out[opened.slot :].count(indent + "}, {")
        label = _ENTRY_LABEL.fullmatch(out[opened.slot + 1]) if len(out) > opened.slot + 1 else None
        spelled = self._spell(name, head + tail, _Regions(count, label[1] or "" if label else ""))
        row, before, after = spelled or (None, f'"{name}"{head} (', f"){tail}")
        if row is not None:
            if row.implicit_end and _BARE_END.fullmatch(out[-1]):
                out.pop()
            if label and (row.lists_arguments or not label[1]):
                del out[opened.slot + 1]
        out[opened.slot] = f"{opened.prefix}{before}{{"
        out.append(f"{indent}}}{after}")

    def _spell(self, name: str, text: str, regions: _Regions | None) -> _Spelled | None:
        """None if no row suits the op. `text` is what follows its name, less the regions."""
        operands, _, rest = text[1:].partition(")")
        values = operands.split(", ") if operands else []
        template = self._template(name, len(values), rest, regions)
        if template is None or not values:
            return template
        row, before, after = template
        for index, value in enumerate(values, _FIRST_SLOT):
            before, after = before.replace(chr(index), value), after.replace(chr(index), value)
        return row, before, after

    def _make_template(self, name: str, operands: int, text: str, regions: _Regions | None) -> _Spelled | None:
        """The spelling of all ops that differ only in their operands, with a slot for each operand."""
        try:
            successors, at = generic.read_successors(text, 0)
            attributes, at = generic.read_attributes(text, at)
            operand_types, result_types, at = generic.read_signature(text, at)
        except ExpectedError:
            return None
        slots = [chr(_FIRST_SLOT + index) for index in range(operands)]
        held = GenericOp(slots, successors, attributes, operand_types, result_types)
        location = text[at:]
        for row in self._choices(name):
            if not row.many_regions and (regions.number if regions else 0) != row.has_regions:
                continue
            try:
                op = row.bind(held)
                op.arguments = [regions.arguments] if regions else []
                if not self._generic_form:
                    return row, row.name + write_all(row.head, op), write_all(row.tail, op) + location
                before, after = self._in_generic_form(row, op)
            except MisfitError:
                continue
            return (None, f"{before} (", f"){after}{location}") if regions else (None, before, after + location)
        return None

    def _in_generic_form(self, row: OpSyntax, op: OpText) -> tuple[str, str]:
        for name, text in op.attributes.items():
            if text.startswith('"') and (name == "device" or name.endswith("bundle")) and name in row.required:
                raise AiefoldError(
                    f"{text} in {row.name} has no number in today's generic form; "
                    "print the custom form, or convert with --syntax"
                )
        release = self._spelling.release_for(row)
        flat = row.flatten(op, release)
        unknown = {name: text for name, text in op.attributes.items() if name not in row.attributes}
        properties = {name: text for name, text in sorted(flat.attributes.items()) if name not in unknown}
        head = generic.write_head(row.name, flat.operands, flat.successors)
        if properties:
            head += f" <{join_dictionary(properties)}>"
        return head, generic.write_tail(unknown, flat.operand_types, flat.result_types)
