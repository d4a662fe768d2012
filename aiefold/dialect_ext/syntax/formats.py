"""Compiles a format string of the table into elements.

A format is the op's printed form after its name, with these stand-ins:

    %name  %name:i32    an operand, of type index unless another is given or `$type` spells it
    %name*              a list of operands
    $type(name)         the types of an operand; `$type(results)` for the results
    $name:kind          an attribute, of a kind in `kinds.KINDS`
    ^name               a successor
    $attrs              the other attributes; `$keyword_attrs` puts `attributes` before them
    $region  $regions   one region; any number of them
    [[ ... ]]           optional; `[[ ... || x ]]` prints x when absent
    $name(...)          one of the directives below
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from aiefold.dialect_ext.syntax import directives
from aiefold.dialect_ext.syntax.elements import (
    RESULTS,
    Attribute,
    Dictionary,
    Element,
    Group,
    Literal,
    Operand,
    OperandList,
    Space,
    Successor,
    Types,
)
from aiefold.dialect_ext.syntax.kinds import KINDS

_DIRECTIVES: dict[str, Callable[..., Element]] = {
    "type": Types,
    "as_result": partial(directives.ImpliedTypes, RESULTS),
    "as_first": partial(directives.ImpliedTypes, "first"),
    "scalar": directives.MixedScalar,
    "list": directives.MixedList,
    "pairs": directives.SizeStridePairs,
    "consumers": directives.Consumers,
    "initial_value": directives.InitialValue,
    "subview": directives.AcquiredSubview,
    "objects": directives.AcquiredObjects,
    "arguments": directives.Arguments,
    "vias": directives.Vias,
}

_TOKEN = re.compile(
    r"""(?P<open>\[\[) | (?P<close>(?:\|\|(?P<absent>.))?\]\])
      | %(?P<operand>\w+)(?P<many>\*)?(?::(?P<type>\w+))?
      | \$(?P<attribute>\w+):(?P<kind>\w+)
      | \$(?P<directive>\w+)\((?P<argument>\w*)\)
      | \ ?\$(?P<keyword>keyword_)?(?P<dictionary>attrs)
      | \^(?P<successor>\w+)
      | (?P<literal>\ ?(?:\w+|->|[^\s$%^])(?:\ (?!\$(?:keyword_)?attrs))?) | (?P<space>\ )""",
    re.VERBOSE,
)


def compile_format(format_: str, defaults: Mapping[str, str]) -> list[Element]:
    levels: list[list[Element]] = [[]]
    successors = 0
    for token in _TOKEN.finditer(format_):
        element: Element
        if token["open"]:
            levels.append([])
            continue
        if token["close"]:
            element = Group(levels.pop(), Literal(token["absent"]) if token["absent"] else None)
        elif token["operand"]:
            variadic = bool(token["many"]) or len(levels) > 1
            operand = OperandList if token["many"] else Operand
            implied = "" if f"$type({token['operand']})" in format_ else "index"
            element = operand(token["operand"], token["type"] or implied, variadic=variadic)
        elif token["attribute"]:
            element = Attribute(token["attribute"], KINDS[token["kind"]], defaults.get(token["attribute"]))
        elif token["directive"]:
            element = _DIRECTIVES[token["directive"]](*token["argument"].split())
        elif token["dictionary"]:
            element = Dictionary(defaults, keyword=bool(token["keyword"]))
        elif token["successor"]:
            element = Successor(successors)
            successors += 1
        else:
            element = Literal(token["literal"]) if token["literal"] else Space(" ")
        levels[-1].append(element)
    return levels[0]


def leaves(elements: list[Element]) -> Iterator[Element]:
    for element in elements:
        if isinstance(element, Group):
            yield from leaves(list(element.elements))
        else:
            yield element
