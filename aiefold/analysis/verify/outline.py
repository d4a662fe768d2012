"""Compares two designs op by op: their cores, kernels, buffers, locks, routes and depths."""

from collections.abc import Callable, Hashable, Sequence
from itertools import zip_longest

from aiefold.analysis.verify.verdict import Difference, Side
from aiefold.errors import Diagnostic, Position
from aiefold.model.bd import Origin
from aiefold.model.program import Line

#: Outside code, other attributes may differ in designs that do the same: depths, places, ids, addresses and names.
_STATE = ("init", "initial_value")


def first_departure(
    outlines: Sequence[Sequence[Line]], locates: Sequence[Callable[[Origin], Position]]
) -> Difference | Diagnostic | None:
    """A difference where the two have the same ops and one computes with something else. Otherwise it is a doubt."""
    pair = next((pair for pair in zip_longest(*outlines) if not all(pair) or pair[0][1:] != pair[1][1:]), None)
    if pair is None:
        return None
    places = [locate(line.origin if line else None) for line, locate in zip(pair, locates, strict=True)]
    first, second = pair
    if not (first and second and first.name == second.name):
        has, had = (line.name if line else "nothing more" for line in (second, first))
        return Diagnostic(
            f"cannot compare the designs: here the second has {has}, and {places[0]} has {had}", places[1]
        )
    part = next(key for key in (*first.parts, *second.parts) if first.parts.get(key) != second.parts.get(key))
    texts = [
        _describe(line.parts.get(part), lines, locate)
        for line, lines, locate in zip(pair, outlines, locates, strict=True)
    ]
    is_aligned = [line.name for line in outlines[0]] == [line.name for line in outlines[1]]
    if is_aligned and (first.is_code or part in _STATE):
        return Difference(f"{part} of this {first.name}", None, *map(Side, texts, places))
    message = (
        f"cannot compare the designs: {part} of this {first.name} is {texts[1]}, and at {places[0]} it is {texts[0]}"
    )
    return Diagnostic(message, places[1])


def _describe(part: Hashable, lines: Sequence[Line], locate: Callable[[Origin], Position]) -> str:
    if isinstance(part, tuple) and part and isinstance(part[0], int):
        source = lines[part[0] - 1]
        return f"a value of the {source.name} on line {locate(source.origin).line}"
    return "none" if part is None else str(part)[:80]
