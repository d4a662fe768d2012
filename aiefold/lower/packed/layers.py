"""Which layer each match of a glob is."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import pairwise, zip_longest
from typing import NamedTuple

from aiefold.errors import AiefoldError

_NUMBER = re.compile(r"[0-9]{1,18}")


class Layer(NamedTuple):
    #: What `--layer` calls it. None for a glob's only match, if that has no layer number.
    number: int | None
    name: str
    #: The numbers in its name that another glob's match for this layer must share.
    key: tuple[int | None, ...]


def layers_of(pattern: str, names: Sequence[str]) -> list[Layer]:
    """In order. A layer keeps the model's own number: the first in which the names differ."""
    if len(names) == 1:
        return [Layer(_matched_number(pattern, names[0]), names[0], ())]
    names = sorted(names, key=lambda name: _NUMBER.sub(lambda digits: digits[0].zfill(18), name))
    columns = zip_longest(*(map(int, _NUMBER.findall(name)) for name in names))
    varying = [column for column in columns if len(set(column)) > 1]
    if varying and None not in varying[0] and len(set(varying[0])) == len(names):
        return sorted(Layer(number, name, (number,)) for number, name in zip(varying[0], names, strict=True))
    kinds = list({_NUMBER.sub("0", name): name for name in reversed(names)}.values())
    if varying and len(kinds) > 1:
        raise AiefoldError(
            f"{pattern!r} matches both {kinds[0]!r} and {kinds[1]!r}, so its matches are not one for each layer "
            "number; narrow it"
        )
    # No one number tells them apart, as with each layer's experts, so they are counted.
    return [Layer(place, name, tuple(column[place] for column in varying)) for place, name in enumerate(names)]


def check_layers_agree(globs: Sequence[Sequence[Layer]]) -> None:
    if len(counts := set(map(len, globs))) > 1:
        raise AiefoldError(
            f"the globs match {' and '.join(map(str, sorted(counts)))} tensors, so they are no set of layers"
        )
    for glob, others in pairwise(glob for glob in globs if glob[0].number is not None):
        for one, other in zip(glob, others, strict=True):
            if one.number != other.number or (one.key and other.key and one.key != other.key):
                raise AiefoldError(f"the globs match different layers: {one.name} meets {other.name}")


def _matched_number(pattern: str, name: str) -> int | None:
    """The first number between dots that the glob leaves open."""
    for found in re.finditer(r"(?<![^.])[0-9]{1,18}(?![^.])", name):
        others = (f"{name[: found.end() - 1]}{digit}{name[found.end() :]}" for digit in range(10))
        if any(other != name and fnmatchcase(other, pattern) for other in others):
            return int(found[0])
    return None
