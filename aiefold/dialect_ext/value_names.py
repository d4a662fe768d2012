"""Keeps the user's value names through MLIR, which forgets them.

Each name goes into its value's location, `loc("name"(...))`, where MLIR's printer finds it again.
"""

import re
from collections.abc import Iterator

from mlir import ir

from aiefold.dialect_ext.source import Source
from aiefold.dialect_ext.syntax.lexing import GROUP, NAME, STRING

#: MLIR has one name for all results of an op, so `%a, %b = ...` is held as `%a$.$b:2`.
_JOINT = "$.$"
#: How far before an op its result names are looked for.
_RESULTS_CHARACTERS = 1000

_RESULT_BACKWARDS = rf"(?:\d++\s*+:\s*+)?{NAME}%"
_RESULTS_BACKWARDS = re.compile(rf"\s*+=\s*+({_RESULT_BACKWARDS}(?:\s*+,\s*+{_RESULT_BACKWARDS})*+)")
_ARGUMENT = re.compile(rf"%({NAME})")
_WRITTEN_LOCATION = re.compile(rf'(?=["=l])(?:{STRING}|(=\s*)?(?<![\w$.%@#!^-])loc\s*(?=\())')
_PRINTED_VALUE = re.compile(rf"{STRING}|%({NAME})(?:([:#])(\d+))?")
_PRINTED_RESULTS = re.compile(rf" *%({NAME})(?::(\d+))? = ")
_PRINTED_ARGUMENT = re.compile(rf"%({NAME})(?::| =)")


def attach_names(module: ir.Operation, twin: ir.Operation, source: Source) -> None:
    """Reads each value's name from the text, at the position that the parser gave its like in `twin`."""
    text = source.translated
    starts = source.translated_line_starts

    def offset(location: ir.Location) -> int:
        return starts[location.start_line - 1] + location.start_col - 1 if location.is_a_file() else 0

    carriers = _carriers(module)
    for carrier, placed in zip(carriers, carriers if twin is module else _carriers(twin), strict=True):
        at = offset(placed.location)
        if isinstance(carrier, ir.Operation):
            if name := _result_name(text, at):
                carrier.location = _named(name, carrier.location)
        elif (argument := _ARGUMENT.match(text, at)) and not argument[1].isdigit():
            carrier.set_location(_named(argument[1], carrier.location))


def _carriers(module: ir.Operation) -> list[ir.Operation | ir.BlockArgument]:
    """The ops that have results, and the block arguments."""
    found: list[ir.Operation | ir.BlockArgument] = []
    advance = ir.WalkResult.ADVANCE

    def visit(op: ir.Operation) -> ir.WalkResult:
        if len(op.results):
            found.append(op)
        regions = op.regions
        for index in range(len(regions)):
            for block in regions[index].blocks:
                arguments = block.arguments
                found.extend([arguments[position] for position in range(len(arguments))])
        return advance

    module.walk(visit)
    return found


def _result_name(text: str, at: int) -> str | None:
    results = _RESULTS_BACKWARDS.match(text[max(0, at - _RESULTS_CHARACTERS) : at][::-1])
    if results is None:
        return None
    written = results[1][::-1]
    names = _ARGUMENT.findall(written)
    if ":" in written or any(name.isdigit() for name in names):
        del names[1:]
    return None if names[0].isdigit() else _JOINT.join(names)


def result_names(op: ir.Operation) -> list[str]:
    """The user's names for an op's results: one each, one for all, or none."""
    return op.location.name_str.split(_JOINT) if op.location.is_a_name() else []


def location_naming(op: ir.Operation, names: list[str]) -> ir.Location:
    """The location for a new op that comes from `op`, and has results of these names."""
    place = op.location
    while place.is_a_name():
        place = place.child_loc
    return ir.Location.name(_JOINT.join(names), place) if names else place


def number_scalar_arguments(module: ir.Operation) -> None:
    """Has each runtime sequence's scalar arguments print as `%arg1`, as they do in `aie-opt`."""
    for carrier in _carriers(module):
        if isinstance(carrier, ir.BlockArgument) and isinstance(carrier.type, ir.IntegerType | ir.IndexType):
            in_sequence = carrier.owner.owner.operation.name == "aie.runtime_sequence"
            if in_sequence and carrier.location.is_a_name():
                carrier.set_location(carrier.location.child_loc)


def _named(name: str, location: ir.Location) -> ir.Location:
    return location if location.is_a_name() and location.name_str == name else ir.Location.name(name, location)


def without_locations(text: str) -> str:
    """The text with each op's and argument's `loc(...)` blanked out."""
    if not re.search(r"loc\s*\(", text):
        return text
    pieces, done = [], 0
    for match in _WRITTEN_LOCATION.finditer(text):
        is_trailing = match[0].startswith("loc") and match.start() >= done
        if is_trailing and (group := GROUP.match(text, match.end())):
            lines = text[match.start() : group.end()].split("\n")
            pieces += [text[done : match.start()], "\n".join([" " * len(line) for line in lines])]
            done = group.end()
    return "".join([*pieces, text[done:]])


def split_joint_names(printed: str) -> str:
    """Prints `%a$.$b:2` as `%a, %b` again, unless a pass has brought another `%a` into its scope."""
    if _JOINT not in printed:
        return printed
    lines = printed.split("\n")
    if _has_clash(lines):
        return printed
    # A pass that changes the number of an op's results leaves its location as it was.
    definitions = filter(None, map(_PRINTED_RESULTS.match, lines))
    outdated = {found[1] for found in definitions if found[1].count(_JOINT) + 1 != int(found[2] or 1)}

    def split(value: re.Match[str]) -> str:
        if _JOINT not in (value[1] or ""):
            return value[0]
        names = [f"%{name}" for name in value[1].split(_JOINT)]
        if value[1] in outdated or not value[2]:
            return names[0] + value[0][len(value[1]) + 1 :]
        return names[int(value[3])] if value[2] == "#" else ", ".join(names)

    return _PRINTED_VALUE.sub(split, printed)


def _has_clash(lines: list[str]) -> bool:
    scopes: dict[int, set[str]] = {}
    for indent, joint_names in _definitions(lines):
        scopes = {depth: names for depth, names in scopes.items() if depth <= indent}
        for name in (name for joint in joint_names for name in joint.split(_JOINT)):
            if any(name in visible for visible in scopes.values()):
                return True
            scopes.setdefault(indent, set()).add(name)
    return False


def _definitions(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The values that each line defines, with the indentation of the ops that can see them."""
    for line in lines:
        indent = len(line) - len(line.lstrip(" "))
        is_label = line.startswith("^", indent)
        results = _PRINTED_RESULTS.match(line)
        if not is_label:
            yield indent, [results[1]] if results else []
        if is_label or line.endswith("{"):
            yield indent + 2, _PRINTED_ARGUMENT.findall(line, results.end() if results else 0)
