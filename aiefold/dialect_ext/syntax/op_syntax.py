"""One row of the syntax table: one spelling of one op."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from aiefold.dialect_ext.syntax import directives
from aiefold.dialect_ext.syntax.elements import (
    RESULTS,
    Attribute,
    Dictionary,
    Element,
    MisfitError,
    OpText,
    Successor,
    Types,
    read_all,
)
from aiefold.dialect_ext.syntax.formats import compile_format, leaves
from aiefold.dialect_ext.syntax.generic import ExpectedError, GenericOp
from aiefold.dialect_ext.syntax.releases import ALL, Releases

SEGMENTS = "operandSegmentSizes"
#: Marks a buffer or a lock that is only a symbol. It is held with a result all the same, which nothing uses.
ONLY_SYMBOL = "aiefold.only_symbol"

Attributes = dict[str, str]


class AttributeSpec(NamedTuple):
    releases: Releases
    required: bool = False
    default: str | None = None
    #: Whether the generic form states the default too.
    always_stated: bool = False


class OperandSpec(NamedTuple):
    name: str
    #: The type that it has unless the custom form says otherwise; "" if it always does.
    usual_type: str
    any_type: bool
    variadic: bool


Layout = tuple[OperandSpec, ...]


class Renaming(NamedTuple):
    """Between a release's attributes and those in which aiefold holds the op for every release."""

    to_held: Callable[[Attributes], Attributes]
    from_held: Callable[[Attributes], Attributes]


_UNCHANGED = Renaming(lambda attributes: attributes, lambda attributes: attributes)
_SPEC = re.compile(r"(\w+)(?:(!)|(:)?=(\S+))?")


class OpSyntax:
    """An op's name, its format (see `formats`), and the attributes that the format does not settle.

    In `attributes`, `name` is optional and `name!` required. `name=0:i32` has a default that is not
    printed, and `name:=0:i32` one that the generic form states. `only` gives the attributes and
    `%operands` that just some releases have.
    """

    def __init__(
        self,
        name: str,
        format_: str = " $attrs",
        attributes: str = "",
        *,
        releases: Releases = ALL,
        only: Mapping[Releases, str] | None = None,
        result: str = "",
        operand_order: str = "",
        implicit_end: bool = False,
        held_as: str = "",
        renaming: Renaming = _UNCHANGED,
        only_symbol: bool = False,
    ) -> None:
        self.name = name
        self.held_as = held_as or name
        self.releases = releases
        self.implicit_end = implicit_end
        self.renaming = renaming
        self.only_symbol = only_symbol
        self.has_regions = "$region" in format_
        self.many_regions = "$regions" in format_
        self.lists_arguments = "$arguments" in format_
        self._format = format_
        self._specs = {releases: attributes, **(only or {})}
        self._result = (result,) if result else ()
        self._operand_order = operand_order.split()

    # What follows is worked out on first use: a design uses few of the rows.

    @cached_property
    def _declared(self) -> dict[str, AttributeSpec]:
        declared = {}
        for releases, specs in self._specs.items():
            for spec in specs.split():
                if parts := _SPEC.fullmatch(spec):
                    default = parts[4] and parts[4].replace(":", " : ")
                    declared[parts[1]] = AttributeSpec(releases, bool(parts[2]), default, bool(parts[3]))
        return declared

    @cached_property
    def _parts(self) -> list[list[Element]]:
        defaults = {name: spec.default for name, spec in self._declared.items() if spec.default}
        parts = [compile_format(part, defaults) for part in re.split(r"\$regions?", self._format)]
        elements = [leaf for part in parts for leaf in leaves(part)]
        for element in elements:
            if isinstance(element, Dictionary):
                element.spelled_elsewhere = frozenset(name for leaf in elements for name in leaf.attributes)
        return parts

    @cached_property
    def _elements(self) -> list[Element]:
        return [leaf for part in self._parts for leaf in leaves(part)]

    @cached_property
    def head(self) -> list[Element]:
        """The elements before the regions: all of them, where there is no region."""
        return self._parts[0]

    @cached_property
    def tail(self) -> list[Element]:
        return self._parts[1] if self.has_regions else []

    @cached_property
    def attributes(self) -> dict[str, AttributeSpec]:
        always = {element.name for element in self.head + self.tail if isinstance(element, Attribute)}
        spelled = (name for element in self._elements for name in element.attributes)
        return {name: AttributeSpec(self.releases, name in always) for name in spelled} | self._declared

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(name for name, spec in self.attributes.items() if spec.required)

    @cached_property
    def operands(self) -> Layout:
        """The operands of all releases, which is how aiefold holds them."""
        typed = {element.name for element in self._elements if isinstance(element, Types)}
        specs = {
            name: OperandSpec(
                name, type_, name in typed or isinstance(element, directives.MixedScalar), element.variadic
            )
            for element in self._elements
            for name, type_ in element.operands
        }
        return tuple(specs[name] for name in self._operand_order or specs)

    @cached_property
    def limited(self) -> dict[str, Releases]:
        """The attributes and operands that only some of this row's releases have."""
        return {
            re.split(r"[!:=]", spec.lstrip("%"))[0]: releases
            for releases, specs in self._specs.items()
            if releases != self.releases
            for spec in specs.split()
        }

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        """The operands of each release's generic form."""
        return {
            release: tuple(spec for spec in self.operands if release in self.limited.get(spec.name, ALL))
            for release in self.releases
        }

    @cached_property
    def releases_by_layout(self) -> dict[Layout, Releases]:
        return {
            layout: frozenset(release for release, its in self.layouts.items() if its == layout)
            for layout in self.layouts.values()
        }

    @cached_property
    def _shape(self) -> tuple[int, bool]:
        typed = any(isinstance(element, Types) and element.name == RESULTS for element in self._elements)
        return sum(isinstance(element, Successor) for element in self._elements), typed

    def read_head(self, text: str, at: int) -> tuple[OpText, int]:
        """Reads the custom form from after the op's name up to its regions. Raises ExpectedError."""
        op = OpText()
        end = self._read(self.head, text, at, op)
        try:
            op.attributes = self.renaming.to_held(op.attributes)
        except MisfitError:
            raise ExpectedError(f"well-formed attributes in {self.name}", at, end) from None
        if not self.required <= op.attributes.keys():
            raise ExpectedError(f"the attribute '{min(self.required - op.attributes.keys())}' in {self.name}", at, end)
        return op, end

    def read_tail(self, text: str, at: int, op: OpText) -> int:
        return self._read(self.tail, text, at, op)

    def _read(self, elements: list[Element], text: str, at: int, op: OpText) -> int:
        end = read_all(elements, text, at, op)
        if end < 0:
            assert op.expected is not None
            raise ExpectedError(f"{op.expected.description} in {self.name}", op.stuck_at)
        return end

    def flatten(self, op: OpText, release: str | None = None) -> GenericOp:
        """The op as MLIR holds it for us, or else as the generic form of a release has it."""
        layout = self.operands if release is None else self.layouts[release]
        operands: list[str] = []
        types: list[str] = []
        optional_in_use = False
        for name, usual_type, _, variadic in layout:
            if values := op.values.get(name):
                operands += values
                types += op.types.get(name) or [usual_type] * len(values)
                optional_in_use |= variadic
        attributes = op.attributes
        if release is not None:
            if len(operands) != sum(map(len, op.values.values())):
                raise MisfitError
            attributes = self.renaming.from_held(self.stated_defaults(release) | attributes)
        if (optional_in_use or release) and needs_segments(layout):
            counts = [str(len(op.values.get(spec.name, ()))) for spec in layout]
            attributes = attributes | {SEGMENTS: directives.array_of(counts, "i32")}
        results = op.types.get(RESULTS) or self._result
        if self.only_symbol and release is None:
            attributes = attributes | {ONLY_SYMBOL: ""}
        elif self.only_symbol:
            attributes = attributes if self._result else attributes | {"buffer_type": op.types[RESULTS][0]}
            results = ()
        return GenericOp(operands, op.successors, attributes, types, results)

    def to_held(self, given: GenericOp) -> GenericOp:
        """From the generic form of a release. Raises MisfitError."""
        attributes = self.renaming.to_held(given.attributes)
        if not self.only_symbol or given.result_types or not (self._result or "buffer_type" in attributes):
            return given._replace(attributes=attributes)
        attributes = attributes | {ONLY_SYMBOL: ""}
        return given._replace(attributes=attributes, result_types=self._result or [attributes.pop("buffer_type")])

    def stated_defaults(self, release: str) -> Attributes:
        return {
            name: spec.default
            for name, spec in self.attributes.items()
            if spec.always_stated and spec.default and release in spec.releases
        }

    def bind(self, generic: GenericOp, layout: Layout | None = None) -> OpText:
        """The inverse of `flatten`. Raises MisfitError unless the op has the shape of this row."""
        successors, typed_results = self._shape
        if (
            len(generic.successors) != successors
            or len(generic.operands) != len(generic.operand_types)
            or not (typed_results or tuple(generic.result_types) == self._result)
            or not self.required <= generic.attributes.keys()
            or (ONLY_SYMBOL in generic.attributes) != self.only_symbol
        ):
            raise MisfitError
        op = OpText()
        op.attributes = dict(generic.attributes)
        op.attributes.pop(ONLY_SYMBOL, None)
        op.successors = list(generic.successors)
        op.types[RESULTS] = list(generic.result_types)
        layout = self.operands if layout is None else layout
        start = 0
        for spec, count in zip(layout, _counts(layout, op.attributes.pop(SEGMENTS, None), generic), strict=True):
            if count:
                op.values[spec.name] = list(generic.operands[start : start + count])
                op.types[spec.name] = types = list(generic.operand_types[start : start + count])
                if not spec.any_type and types.count(spec.usual_type) != count:
                    raise MisfitError
                start += count
        return op


def needs_segments(layout: Layout) -> bool:
    return sum(spec.variadic for spec in layout) > 1


def _counts(layout: Layout, segments: str | None, generic: GenericOp) -> Sequence[int]:
    """How many of an op's operands go to each name."""
    if segments is not None:
        counts = [int(count) for count in re.findall(r"(?<![\w-])\d{1,9}\b", segments)]
    else:
        counts = [0 if spec.variadic else 1 for spec in layout]
        spare = len(generic.operands) - sum(counts)
        if spare > 0 and counts.count(0) == 1:
            counts[counts.index(0)] = spare
    if len(counts) != len(layout) or sum(counts) != len(generic.operands):
        raise MisfitError
    if segments is not None and any(n != 1 for n, spec in zip(counts, layout, strict=True) if not spec.variadic):
        raise MisfitError
    return counts
