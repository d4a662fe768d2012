"""Translates mlir-aie's text into text that stock MLIR parses. Every op stays on its line.

Only the aie and aiex ops change. They become generic ops with their properties as ordinary
attributes, because Python cannot see the properties of an unregistered op.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from aiefold.dialect_ext.syntax import generic
from aiefold.dialect_ext.syntax.elements import MisfitError, OpText
from aiefold.dialect_ext.syntax.generic import ExpectedError, GenericOp
from aiefold.dialect_ext.syntax.lexing import NAME, STRING, join_dictionary
from aiefold.dialect_ext.syntax.op_syntax import SEGMENTS, OpSyntax, needs_segments
from aiefold.dialect_ext.syntax.releases import ALL
from aiefold.dialect_ext.syntax.spelling import Spelling
from aiefold.dialect_ext.syntax.stand_ins import DEVICE
from aiefold.dialect_ext.syntax.table import BY_SPELLING

_OP_NAME = r"aie(?:x|vec)?\.[\w.$]++|memref\.alloca\b"
# A name before `=` or `,` is an attribute's, and one before `("` is a location's. The first test is only for speed.
_LANDMARK = re.compile(
    rf'(?=[am"{{}}])(?:(?<![\w$.%@#!^-])(?P<custom>{_OP_NAME})(?!\s*+[=,])'
    rf'|"(?P<generic>{_OP_NAME})"(?=\s*+\(\s*+[%)])|[{{}}]|{STRING})'
)
#: The rest of a line, and the start of what follows, if that is surely no part of the op.
_LINE = re.compile(rf'((?:[^\nl]++|l(?!oc\())*+)\s*+(loc\(|\}}|%{NAME} =|"?aie)')
#: What is only copied. An offset of 0 may be a default, which tells releases apart.
_BLANK = re.compile(rf"(%{NAME}|offset = [1-9][0-9]{{0,17}}\b)")
_WITHOUT_A_BODY = {
    "aiex.configure": "; its form without a body is from before mlir-aie 1.3, so move its aiex.run ops in"
}
_OPEN_REGION = re.compile(r"\s*+\{")
_OPEN_GENERIC_REGION = re.compile(r"\s*+\(\s*+\{")
_ALIGNED_BY_KEYWORD = re.compile(r"\([^()]*+\)\s*+(?:\[[^\[\]]*+\]\s*+)?alignment\b")
_NEXT_REGION = re.compile(r"\s*+,\s*+\{")
_CLOSE_REGIONS = re.compile(r"\s*+\)")
_END_OF_DICTIONARY = re.compile(r"\s*+\}")
_TRAILING_LOCATION = re.compile(r"\s*+(?:loc\s*+\(.*\)\s*+)?", re.DOTALL)


class NotInTableError(Exception):
    def __init__(self, name: str, at: int) -> None:
        self.name = name
        self.at = at


class _CustomOp(NamedTuple):
    """An op in custom form whose regions are being read."""

    row: OpSyntax
    op: OpText
    #: Where in the output the head goes, once the op's end has shown all its operands.
    slot: int


class _GenericHead(NamedTuple):
    """The same in generic form."""

    name: str
    operands: list[str]
    successors: list[str]
    properties: dict[str, str]
    #: Where in the output the head goes, once the op's end has shown which row it is.
    slot: int
    newlines: str


def translate(text: str) -> tuple[str, Spelling]:
    """Raises ExpectedError or NotInTableError. The text must have been through `hold_types`."""
    translator = _FromAie(text, Spelling())
    translated = translator.run()
    if translator.likely.isdisjoint(translator.spelling.releases):
        # An op that suits several releases was taken for one that the rest of the text rules out.
        translator = _FromAie(text, Spelling(translator.spelling.releases))
        translated = translator.run()
    translator.spelling.narrow(translator.likely)
    return translated, translator.spelling


class _FromAie:
    def __init__(self, text: str, spelling: Spelling) -> None:
        self.text = text
        self.spelling = spelling
        self._out: list[str] = []
        #: How much of the text the output covers.
        self._done = 0
        #: What each open brace belongs to; None for those of MLIR's own syntax.
        self._open: list[_CustomOp | _GenericHead | None] = []
        self._after_last_end = -1
        #: Releases that the input suggests without proving, by attributes that suit them best.
        self.likely = ALL
        #: By an op's line without its blanks: the translation, cut at the blanks, and what was known then.
        self._forms: dict[tuple[str, ...], tuple[list[str], object]] = {}

    def run(self) -> str:
        text, at, search = self.text, 0, _LANDMARK.search
        while landmark := search(text, at):
            at = landmark.end()
            if name := landmark["custom"] or landmark["generic"]:
                if name == "memref.alloca" and not self._in_core() and not _ALIGNED_BY_KEYWORD.match(text, at):
                    continue
                read = self._custom_op if landmark["custom"] else self._generic_op
                at = self._op(read, name, landmark.start(), at)
            elif landmark[0] == "{":
                self._open.append(None)
            elif landmark[0] == "}" and self._open and (owner := self._open.pop()):
                close = self._close_custom if isinstance(owner, _CustomOp) else self._close_generic
                at = close(owner, landmark.start())  # type: ignore[arg-type]
        if any(self._open):
            raise ExpectedError("'}'", len(text.rstrip()))
        self._out.append(text[self._done :])
        return "".join(self._out)

    def _op(self, read: Callable[[str, int, int], int], name: str, start: int, at: int) -> int:
        """A long sequence has few forms of line, so each is read once, and later only its blanks are filled in."""
        if not (line := _LINE.match(self.text, start)):
            return read(name, start, at)
        parts = _BLANK.split(written := line[1].rstrip())
        blanks, end = parts[1::2], start + len(written)
        key = line[2][-1], *parts[::2], *[each[0] for each in blanks]
        form, known = self._forms.get(key, ([], None))
        if known == (before := self._known_of(name)):
            form[1::2] = blanks
            if name == "aie.end":
                self._after_last_end = end
            return self._replace(start, end, "".join(form))
        depth, at = len(self._open), read(name, start, at)
        if at == end == self._done and (depth, before) == (len(self._open), self._known_of(name)):
            form = _BLANK.split(self._out[-1])
            if form[1::2] == blanks and len(set(blanks)) == len(blanks):
                self._forms[key] = form, before
        return at

    def _known_of(self, name: str) -> object:
        return self.spelling.rows.get(name), self.spelling.releases, self.likely

    def _in_core(self) -> bool:
        names = (owner.row.name if isinstance(owner, _CustomOp) else owner.name for owner in self._open if owner)
        return "aie.core" in names

    def _replace(self, start: int, end: int, replacement: str) -> int:
        self._out.append(self.text[self._done : start])
        self._out.append(replacement.replace("\n", " ") + "\n" * self.text.count("\n", start, end))
        self._done = end
        return end

    def _custom_op(self, name: str, start: int, at: int) -> int:
        text = self.text
        if name not in BY_SPELLING:
            if _END_OF_DICTIONARY.match(text, at):
                return at  # A unit attribute, last in its dictionary.
            raise NotInTableError(name, start)
        row, op, at = self._read_head(name, at)
        if row.has_regions:
            if brace := _OPEN_REGION.match(text, at):
                label = f" ^aiefold_entry({', '.join(op.arguments)}):" if op.arguments else ""
                at = self._replace(start, brace.end(), f" ({{{label}")
                self._open.append(_CustomOp(row, op, len(self._out) - 1))
                return at
            at = row.read_tail(self.text, at, op)
        held = self._held(row, op)
        if name == "aie.end":
            self._after_last_end = at
        return self._replace(start, at, _head(row.held_as, held) + _tail(row.held_as, held))

    def _read_head(self, name: str, at: int) -> tuple[OpSyntax, OpText, int]:
        """Tries the rows that have suited this op so far, and then all of them."""
        known = self.spelling.rows.get(name, ())
        failures = []
        for rows in (known, BY_SPELLING[name]):
            matches: dict[OpSyntax, OpText] = {}
            for row in rows:
                try:
                    op, end = self._read_row(row, at)
                except ExpectedError as failure:
                    # A traceback would lead back to this list, and that cycle would keep all our callers' locals alive.
                    failures.append(failure.with_traceback(None))
                else:
                    matches[row] = op
                    if row.has_regions:
                        # A row without a region would match as well, and leave the region over.
                        matches = {each: its for each, its in matches.items() if each.has_regions}
            if matches:
                if len(matches) != len(known) or rows is not known:
                    self.spelling.saw(name, list(matches))
                if len(matches) > 1:
                    row = self._likeliest(matches)
                    return row, matches[row], end
                return *matches.popitem(), end
        raise max(failures, key=lambda failure: failure.read_up_to)

    def _read_row(self, row: OpSyntax, at: int) -> tuple[OpText, int]:
        op, end = row.read_head(self.text, at)
        if row.has_regions and not row.many_regions and not _OPEN_REGION.match(self.text, end):
            raise ExpectedError(f"'{{' in {row.name}{_WITHOUT_A_BODY.get(row.name, '')}", end)
        return op, end

    def _likeliest(self, matches: dict[OpSyntax, OpText]) -> OpSyntax:
        possible = {row: op for row, op in matches.items() if row.releases & self.spelling.releases} or matches
        best = _best_rows(possible)
        if len(best) < len(possible):
            self.likely = best[0].releases
        return best[0]

    def _close_custom(self, owner: _CustomOp, brace: int) -> int:
        row, op, slot = owner
        if row.many_regions and (another := _NEXT_REGION.match(self.text, brace + 1)):
            self._open.append(owner)
            return another.end()
        end = row.read_tail(self.text, brace + 1, op)
        ended = self._after_last_end == self._done and _TRAILING_LOCATION.fullmatch(self.text, self._done, brace)
        terminator = '"aie.end"() : () -> () ' if row.implicit_end and not ended else ""
        held = self._held(row, op)
        self._out[slot] = _head(row.held_as, held) + self._out[slot]
        return self._replace(brace, end, terminator + _close_regions(row.held_as) + _tail(row.held_as, held))

    def _held(self, row: OpSyntax, op: OpText) -> GenericOp:
        self._note_limited(row, op)
        return row.flatten(op)

    def _note_limited(self, row: OpSyntax, op: OpText) -> None:
        for name, releases in row.limited.items():
            if name in op.attributes or op.values.get(name):
                self.spelling.narrow(releases)

    def _generic_op(self, name: str, start: int, at: int) -> int:
        operands, at = generic.read_operands(self.text, at)
        successors, at = generic.read_successors(self.text, at)
        properties, at = generic.read_properties(self.text, at)
        if regions := _OPEN_GENERIC_REGION.match(self.text, at):
            at = self._replace(start, regions.end(), "")
            self._open.append(_GenericHead(name, operands, successors, properties, len(self._out) - 1, self._out[-1]))
            return at
        head, tail, end = self._finish_generic(_GenericHead(name, operands, successors, properties, -1, ""), at)
        if name == "aie.end":
            self._after_last_end = end
        return self._replace(start, end, head + tail)

    def _close_generic(self, owner: _GenericHead, brace: int) -> int:
        if another := _NEXT_REGION.match(self.text, brace + 1):
            self._open.append(owner)
            return another.end()
        if not (closing := _CLOSE_REGIONS.match(self.text, brace + 1)):
            raise ExpectedError(f"')' after the regions of {owner.name}", brace + 1)
        head, tail, end = self._finish_generic(owner, closing.end())
        self._out[owner.slot] = head.replace("\n", " ") + " ({" + owner.newlines
        return self._replace(brace, end, _close_regions(owner.name) + tail)

    def _finish_generic(self, head: _GenericHead, at: int) -> tuple[str, str, int]:
        """The output before and after the regions, and where the op ends."""
        attributes, end = generic.read_attributes(self.text, at)
        operand_types, result_types, end = generic.read_signature(self.text, end)
        given = GenericOp(head.operands, head.successors, head.properties | attributes, operand_types, result_types)
        if len(given.attributes) < len(head.properties) + len(attributes):
            raise ExpectedError(f"no attribute that is a property of {head.name} as well", at)
        if bound := self._bind(head.name, given, has_regions=head.slot >= 0):
            row, op = bound
            held = row.flatten(op)
            return _head(row.held_as, held), _tail(row.held_as, held), end
        if head.name == DEVICE:
            return _head(DEVICE, given), _tail(DEVICE, given), end
        # Unknown means hands off: its properties stay properties, which also hides them from our passes.
        properties = f" <{join_dictionary(head.properties)}>" if head.properties else ""
        return (
            _head(head.name, given) + properties,
            _tail(head.name, given._replace(attributes=attributes)),
            end,
        )

    def _bind(self, name: str, given: GenericOp, *, has_regions: bool) -> tuple[OpSyntax, OpText] | None:
        bound: dict[OpSyntax, OpText] = {}
        releases: dict[OpSyntax, set[str]] = {}
        for row in BY_SPELLING.get(name, ()):
            if row.has_regions != has_regions and not row.many_regions:
                continue
            for layout, its_releases in row.releases_by_layout.items():
                try:
                    op = row.bind(row.to_held(given), layout)
                except MisfitError:
                    continue
                if needs_segments(layout) == (SEGMENTS in given.attributes):
                    releases.setdefault(row, set()).update(its_releases)
                bound[row] = op
        if not bound:
            return None
        rows = _best_rows({row: bound[row] for row in releases or bound}, defaults_stated=True)
        self.spelling.saw(name, [row for row in self.spelling.rows.get(name, ()) if row in rows] or rows)
        self.spelling.narrow(frozenset(release for row in rows for release in releases.get(row, ())))
        self._note_limited(rows[0], bound[rows[0]])
        stating = [row for row in rows if _states_defaults(row, bound[row])] if len(rows) > 1 else []
        if len(stating) == 1:
            self.likely = stating[0].releases
        return rows[0], bound[rows[0]]


def _best_rows(matches: dict[OpSyntax, OpText], *, defaults_stated: bool = False) -> list[OpSyntax]:
    """Of the rows that match an op, those that account best for its attributes."""
    if len(matches) == 1:
        return list(matches)
    misfits = {
        row: len(op.attributes.keys() - row.attributes.keys())
        + defaults_stated * len(row.stated_defaults(min(row.releases)).keys() - op.attributes.keys())
        for row, op in matches.items()
    }
    return [row for row in matches if misfits[row] == min(misfits.values())]


def _states_defaults(row: OpSyntax, op: OpText) -> bool:
    defaults = row.stated_defaults(min(row.releases))
    return bool(defaults) and defaults.items() <= op.attributes.items()


def _head(name: str, op: GenericOp) -> str:
    return generic.write_head("builtin.module" if name == DEVICE else name, op.operands, op.successors)


def _tail(name: str, op: GenericOp) -> str:
    attributes = {DEVICE: join_dictionary(op.attributes)} if name == DEVICE else op.attributes
    return generic.write_tail(attributes, op.operand_types, op.result_types)


def _close_regions(name: str) -> str:
    # MLIR takes an unknown op with exactly one region for a symbol table, and stops look-ups there.
    return "})" if name == DEVICE else "}, {})"
