"""Which tensors of a model go where, and under which names."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from aiefold.errors import AiefoldError, Position, UsageError
from aiefold.lower.layouts.naming import parse_layout
from aiefold.lower.packed.requests import Weight
from aiefold.lower.packed.through_layout import layout_for_design
from aiefold.weights.source import TensorSource

SKIP = "skip"

_NEW_NAME = re.compile(r"([,:])as=([^,]*)(,?)")
_SPACED = re.compile(r"\s*([,:=])\s*")
_DESIGN = re.compile(r"(?P<file>.+?\.mlir)(?::(?P<argument>[^,]*))?(?P<options>,.*)?")
_WILDCARD = re.compile(r"(\*+|\?|\[!?.[^]]*\])")
_NUMBER = re.compile(r"[0-9]+")


@dataclass(frozen=True)
class Rule:
    #: A glob over the model's names, or one name.
    pattern: str
    #: A layout, "copy", "skip", or DESIGN.mlir:ARG with the options of a `Weight`.
    how: str
    #: The new name. Its stars take, in turn, what the pattern's wildcards matched.
    name: str | None = None

    def __post_init__(self) -> None:
        if self.design:
            if self.design.layout:
                layout_for_design(self.design.layout)
        elif self.how != SKIP:
            parse_layout(self.how)
        wildcards = len(_WILDCARD.findall(self.pattern))
        if self.name is not None and (not self.name or self.name.count("*") not in (0, wildcards)):
            raise UsageError(f"the new name {self.name!r} needs a * for each wildcard of {self.pattern!r}, or none")

    @classmethod
    def parse(cls, text: str) -> Self:
        """From PATTERN=HOW[,as=NAME]."""
        pattern, _, how = map(str.strip, text.partition("="))
        if not pattern or not how:
            raise UsageError(f"cannot read the rule '{text}': give PATTERN=HOW, as in '*norm.weight=copy'")
        # A design's path keeps its spaces.
        path = design["file"] if (design := _DESIGN.match(how)) else ""
        how = path + _SPACED.sub(r"\1", how.removeprefix(path))
        if not (found := _NEW_NAME.search(how)):
            return cls(pattern, how)
        return cls(pattern, how[: found.start()] + found[1] * bool(found[3]) + how[found.end() :], found[2])

    @cached_property
    def design(self) -> Weight | None:
        """With the design's file as its source."""
        if not (found := _DESIGN.fullmatch(self.how)):
            return None
        if not found["argument"]:
            raise UsageError(f"say which argument takes {self.pattern!r}, as in {found['file']}:b")
        return Weight(found["argument"].removeprefix("%"), found["file"]).with_options(found["options"] or "")

    def takes(self, name: str) -> bool:
        return name == self.pattern or fnmatch.fnmatchcase(name, self.pattern)

    def renamed(self, name: str) -> str:
        if self.name is None or "*" not in self.name:
            return self.name or name
        pieces = enumerate(_WILDCARD.split(self.pattern))
        # A translation ends in an anchor of two characters.
        groups = (f"({fnmatch.translate(each)[:-2]})" if index % 2 else re.escape(each) for index, each in pieces)
        if not (found := re.fullmatch("".join(groups), name)):
            raise UsageError(f"{name!r} is a tensor's whole name, so its new name takes no *")
        matched = iter(found.groups())
        return re.sub(r"\*", lambda _: next(matched), self.name)


class Assignment(NamedTuple):
    name: str
    #: The name that the pattern matched, and that of the stored tensor, which differs for a tied one.
    matched: str
    source: str
    rule: Rule


def assign(source: TensorSource, ties: Mapping[str, str], rules: Sequence[Rule]) -> tuple[list[Assignment], list[str]]:
    """What to write, in the order of the layers, and the tensors that no pattern takes.

    The first pattern that matches a tensor takes it, for each rule that has this pattern. A tied weight becomes what
    its stored twin does, unless a pattern tells the two apart.
    """
    if not rules:
        raise UsageError("there is no rule; give one with --rule PATTERN=HOW")
    by_pattern: dict[str, list[Rule]] = {}
    for rule in rules:
        by_pattern.setdefault(rule.pattern, []).append(rule)
    written: dict[str, Assignment] = {}
    used: set[str] = set()
    left_out = []
    for name in [*sorted((each for each in source if each not in ties), key=_by_number), *ties]:
        taking = next((each for each in by_pattern.values() if each[0].takes(name)), [])
        used.update(rule.pattern for rule in taking)
        stored = ties.get(name, name)
        made = [Assignment(rule.renamed(name), name, stored, rule) for rule in taking if rule.how != SKIP]
        twin = next((each for each in written.values() if each.source == stored), None) if name in ties else None
        if twin and not taking:
            made = [] if name in written else [twin._replace(name=name, matched=name)]
        elif twin and taking[0].takes(stored):
            made = made if twin.rule in taking else [each._replace(rule=twin.rule) for each in made[:1]]
            made = [each for each in made if each.name not in written]
        elif not taking:
            left_out.append(name)
        for each in made:
            if (other := written.setdefault(each.name, each)) is not each:
                raise UsageError(f"both {other.matched!r} and {name!r} would be named {each.name!r}; rename with ,as=")
    for pattern, (rule, *_) in by_pattern.items():
        _check_pattern(source, ties, rule, pattern in used)
    if not written:
        raise UsageError("the rules skip every tensor")
    if "__metadata__" in written:
        raise UsageError("safetensors keeps the name __metadata__ for itself")
    return list(written.values()), left_out


def _check_pattern(source: TensorSource, ties: Mapping[str, str], rule: Rule, is_used: bool) -> None:
    place = Position(source.name)
    if not is_used:
        names = list(filter(rule.takes, ties)) or source.matching(rule.pattern)
        if names[0] not in [*source, *ties]:
            raise AiefoldError(f"{rule.pattern!r} is a stored part of a quantized weight; name the weight", place)
        raise AiefoldError(f"earlier patterns take all that {rule.pattern!r} matches, such as {names[0]!r}", place)
    if rule.how != SKIP and (reason := source.incomplete(rule.pattern)) and rule.pattern not in source:
        raise AiefoldError(f"{rule.pattern!r} would match only some of the tensors: {reason}", place)


def _by_number(name: str) -> str:
    return _NUMBER.sub(lambda digits: digits[0].zfill(18), name)
