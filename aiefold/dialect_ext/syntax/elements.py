"""The pieces of an op's custom form. Each can read itself from text, and write itself back."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from aiefold.dialect_ext.syntax import structs
from aiefold.dialect_ext.syntax.kinds import AttributeKind
from aiefold.dialect_ext.syntax.lexing import (
    GROUP,
    NAME,
    VALUE,
    join_dictionary,
    scan_type,
    split_dictionary,
)

#: What `read` returns in place of a position.
NO_MATCH = -1
#: The key of an op's result types among the types of its operands.
RESULTS = "results"

COMMA = re.compile(r"\s*+,")
OPERAND = re.compile(rf"\s*+({VALUE})")
_OPERANDS = re.compile(rf"\s*+({VALUE}(?:\s*+,\s*+{VALUE})*+)?")
_LABEL = re.compile(rf"\s*+(\^{NAME})")
# `{-#` opens the resources at the end of a file.
_OPEN_BRACE = re.compile(r"\s*+\{(?!-#)")
_STRUCTS = re.compile(r"(?:\[\s*+)?#aie")
_ATTRIBUTES_KEYWORD = re.compile(r"\s*+attributes\b")


class MisfitError(Exception):
    """The op holds something that this format cannot spell."""


class OpText:
    """One op as pieces of text, by the names that its format gives them."""

    __slots__ = ("arguments", "attributes", "expected", "stuck_at", "successors", "types", "values")

    def __init__(self) -> None:
        self.values: dict[str, list[str]] = {}
        self.types: dict[str, list[str]] = {}
        self.attributes: dict[str, str] = {}
        self.successors: list[str] = []
        #: The entry block's arguments, for an op that lists them before its region.
        self.arguments: list[str] = []
        # The furthest place where reading failed makes the most useful error.
        self.stuck_at = -1
        self.expected: Element | None = None


class Element:
    #: Completes "expected ..." in an error.
    description = ""
    #: The attributes that this spells, and which the attribute dictionary therefore leaves out.
    attributes: tuple[str, ...] = ()
    #: The operands that this spells, each with its usual type, or "" if it has none.
    operands: Sequence[tuple[str, str]] = ()
    #: Whether those operands may be absent or many.
    variadic = False

    def read(self, text: str, at: int, op: OpText) -> int:
        raise NotImplementedError

    def write(self, op: OpText) -> str:
        raise NotImplementedError

    def is_present(self, op: OpText) -> bool:
        """Whether there is anything to write, which decides if an optional group is printed."""
        return not op.attributes.keys().isdisjoint(self.attributes)


def read_all(elements: Sequence[Element], text: str, at: int, op: OpText) -> int:
    for element in elements:
        end = element.read(text, at, op)
        if end < 0:
            if at >= op.stuck_at:
                op.stuck_at, op.expected = at, element
            return NO_MATCH
        at = end
    return at


def write_all(elements: Sequence[Element], op: OpText) -> str:
    return "".join([element.write(op) for element in elements])


class Space(Element):
    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def read(self, text: str, at: int, op: OpText) -> int:
        return at

    def write(self, op: OpText) -> str:
        return self.spelling


class Literal(Space):
    """One keyword or punctuation mark, with the spaces that are printed around it."""

    def __init__(self, spelling: str) -> None:
        super().__init__(spelling)
        token = spelling.strip()
        self.description = f"'{token}'"
        self._match = re.compile(rf"\s*+{re.escape(token)}" + (r"\b" if token.isidentifier() else "")).match

    def read(self, text: str, at: int, op: OpText) -> int:
        match = self._match(text, at)
        return match.end() if match else NO_MATCH


class Group(Element):
    """Optional elements: printed if any of them has something to say, and otherwise as `absent`."""

    def __init__(self, elements: Sequence[Element], absent: Space | None = None) -> None:
        self.elements = elements
        self._absent = absent
        self._content = [element for element in elements if not isinstance(element, Space | Types)]
        self.description = f"{elements[0].description} or {absent.description}" if absent else ""

    def read(self, text: str, at: int, op: OpText) -> int:
        end = read_all(self.elements, text, at, op)
        if end >= 0:
            return end
        return self._absent.read(text, at, op) if self._absent else at

    def write(self, op: OpText) -> str:
        if self.is_present(op):
            return write_all(self.elements, op)
        return self._absent.write(op) if self._absent else ""

    def is_present(self, op: OpText) -> bool:
        for element in self._content:  # noqa: SIM110 (a generator would double the time)
            if element.is_present(op):
                return True
        return False


class Operand(Element):
    description = "a value such as %name"

    def __init__(self, name: str, type_: str, *, variadic: bool) -> None:
        self.name = name
        self.operands = [(name, type_)]
        self.variadic = variadic

    def read(self, text: str, at: int, op: OpText) -> int:
        match = OPERAND.match(text, at)
        if match is None:
            return NO_MATCH
        op.values[self.name] = [match[1]]
        return match.end()

    def write(self, op: OpText) -> str:
        values = op.values.get(self.name, ())
        if len(values) != 1:
            raise MisfitError
        return values[0]

    def is_present(self, op: OpText) -> bool:
        return bool(op.values.get(self.name))


class OperandList(Operand):
    def read(self, text: str, at: int, op: OpText) -> int:
        match = _OPERANDS.match(text, at)
        assert match is not None
        op.values[self.name] = OPERAND.findall(match[0])
        return match.end()

    def write(self, op: OpText) -> str:
        return ", ".join(op.values.get(self.name, ()))


class Types(Element):
    """The type of each value of an operand, or those of the results."""

    description = "a type for each value"

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, text: str, at: int, op: OpText) -> int:
        types: list[str] = []
        count = None if self.name == RESULTS else len(op.values.get(self.name, ()))
        while len(types) != count:
            if types:
                if not (comma := COMMA.match(text, at)):
                    if count is None:
                        break
                    return NO_MATCH
                at = comma.end()
            if not (scanned := scan_type(text, at)):
                return NO_MATCH
            types.append(scanned[0])
            at = scanned[1]
        op.types[self.name] = types
        return at

    def write(self, op: OpText) -> str:
        types = op.types.get(self.name)
        if self.name == RESULTS and not types:
            raise MisfitError
        return ", ".join(types or ())


class Attribute(Element):
    def __init__(self, name: str, kind: AttributeKind, default: str | None) -> None:
        self.name = name
        self.attributes = (name,)
        self.description = kind.description
        self._kind = kind
        self._default = default

    def read(self, text: str, at: int, op: OpText) -> int:
        scanned = self._kind.read(text, at)
        if scanned is None:
            return NO_MATCH
        op.attributes[self.name] = scanned[0]
        return scanned[1]

    def write(self, op: OpText) -> str:
        full = op.attributes.get(self.name, self._default)
        if not full or (short := self._kind.show(full)) is None:
            raise MisfitError
        return short

    def is_present(self, op: OpText) -> bool:
        return op.attributes.get(self.name, self._default) != self._default


class Successor(Element):
    description = "a block such as ^name"

    def __init__(self, index: int) -> None:
        self._index = index

    def read(self, text: str, at: int, op: OpText) -> int:
        match = _LABEL.match(text, at)
        if match is None:
            return NO_MATCH
        op.successors.append(match[1])
        return match.end()

    def write(self, op: OpText) -> str:
        return op.successors[self._index]


class Dictionary(Element):
    """The attributes that nothing else spells, less those at their default."""

    description = "an attribute dictionary, {name = value, ...}, with each name once"

    def __init__(self, defaults: Mapping[str, str], *, keyword: bool) -> None:
        self.spelled_elsewhere: frozenset[str] = frozenset()
        self._defaults = defaults
        self._keyword = keyword

    def read(self, text: str, at: int, op: OpText) -> int:
        if self._keyword:
            if not (keyword := _ATTRIBUTES_KEYWORD.match(text, at)):
                return at
            at = keyword.end()
        if not (brace := _OPEN_BRACE.match(text, at)):
            return NO_MATCH if self._keyword else at
        group = GROUP.match(text, brace.end() - 1)
        if group is None or (entries := read_dictionary(group[0])) is None:
            return NO_MATCH
        if not op.attributes.keys().isdisjoint(entries):
            return NO_MATCH
        op.attributes.update(entries)
        return group.end()

    def write(self, op: OpText) -> str:
        shown = {
            name: value
            for name, value in op.attributes.items()
            if name not in self.spelled_elsewhere and value != self._defaults.get(name)
        }
        if not shown:
            return ""
        return (" attributes " if self._keyword else " ") + join_dictionary(shown)


@lru_cache(maxsize=1024)
def read_dictionary(bracketed: str) -> Mapping[str, str] | None:
    """A dictionary as a user wrote it, with the aie attributes in it tidied."""
    entries = split_dictionary(bracketed)
    if entries and "#aie" in bracketed:
        return {name: structs.tidy(text) if _STRUCTS.match(text) else text for name, text in entries.items()}
    return entries
