"""Pipelines, as `aie-opt` spells them: flags, or the text of `--pass-pipeline`."""

import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from aiefold.errors import UsageError

#: A step of this name is no pass. Its options are the path of a Python file that adds passes.
LOAD_PLUGIN = "load-pass-plugin"

PASS_NAME = re.compile(r"[\w.$-]+")
_NAME = re.compile(rf"\s*({PASS_NAME.pattern})\s*")
_OPTION_TEXT = re.compile(r"""[^{}"']+|"[^"]*"|'[^']*'|[{}]""")
_TOP = ("builtin.module", "any")


class Step(NamedTuple):
    """One pass of a pipeline."""

    name: str
    options: str = ""
    #: The ops that it is nested in, below the top module. None leaves that to the pass, as a flag does.
    nesting: tuple[str, ...] | None = None

    @property
    def spelling(self) -> str:
        return f"{self.name}{{{self.options}}}" if self.options else self.name


def parse_flags(flags: Iterable[str]) -> list[Step]:
    """`--cse` and `--canonicalize=top-down=false`, with one dash or two."""
    steps = []
    for flag in flags:
        name, _, options = flag.lstrip("-").partition("=")
        if not flag.startswith("-") or not _NAME.fullmatch(name):
            raise UsageError(f"unexpected argument '{flag}'")
        steps += parse_pipeline(options) if name == "pass-pipeline" else [Step(name, options)]
    return steps


def parse_pipeline(text: str) -> list[Step]:
    """`builtin.module(aie.device(canonicalize),cse)`, with or without the outer module, or flags."""
    if text.lstrip().startswith("-"):
        try:
            return parse_flags(shlex.split(text))
        except ValueError as error:
            raise UsageError(f"cannot read the pipeline: {error}") from None
    steps: list[Step] = []
    nesting: list[str] = []
    at, wants_comma = 0, False
    while at < len(text):
        mark = text[at]
        if mark.isspace():
            at += 1
        elif mark == ")" and nesting:
            nesting.pop()
            at, wants_comma = at + 1, True
        elif mark == "," and wants_comma:
            at, wants_comma = at + 1, False
        elif not wants_comma and (name := _NAME.match(text, at)):
            at = name.end()
            if text.startswith("(", at):
                nesting.append(name[1])
                at += 1
                continue
            options, at = _options(text, at)
            below_top = nesting[1:] if nesting and nesting[0] in _TOP else nesting
            steps.append(Step(name[1], options, tuple(below_top) if nesting else None))
            wants_comma = True
        else:
            raise UsageError(f"cannot read the pipeline: unexpected '{mark}' at character {at + 1} of '{text}'")
    if nesting:
        raise UsageError(f"cannot read the pipeline: the '(' after '{nesting[-1]}' is never closed")
    return steps


def _options(text: str, start: int) -> tuple[str, int]:
    if not text.startswith("{", start):
        return "", start
    depth, at = 0, start
    while piece := _OPTION_TEXT.match(text, at):
        depth += (piece[0] == "{") - (piece[0] == "}")
        at = piece.end()
        if depth == 0:
            return text[start + 1 : at - 1], at
    raise UsageError(f"cannot read the pipeline: the '{{' at character {start + 1} is never closed")
