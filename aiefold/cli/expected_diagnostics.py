"""`--verify-diagnostics`: comments such as `// expected-error@+1 {{text}}` say what must be reported."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from aiefold.errors import Diagnostic, Position

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)? *"
    r"(?:@(?P<where>[+-]\d{1,9}|above|below|unknown))? *\{\{(?P<text>.*)\}\} *$"
)


class _Expected(NamedTuple):
    severity: str
    text: str
    pattern: str
    #: Where the diagnostic must point; 0 for nowhere.
    line: int
    comment: Position

    def matches(self, diagnostic: Diagnostic) -> bool:
        line = diagnostic.position.line if diagnostic.position else 0
        same_place = (diagnostic.severity, line) == (self.severity, self.line)
        return same_place and re.search(self.pattern, diagnostic.message) is not None


def mismatches(text: str, file: str, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that no comment expects, and each comment that none answers."""
    expected = list(_expectations(text, file))
    try:
        unexpected = [found for found in diagnostics if not any(each.matches(found) for each in expected)]
        missing = [each for each in expected if not any(map(each.matches, diagnostics))]
    except re.error as error:
        return [Diagnostic(f"invalid regular expression '{error.pattern!s}': {error.msg}", Position(file))]
    return [
        *(Diagnostic(f"unexpected {found.severity}: {found.message}", found.position) for found in unexpected),
        *(Diagnostic(f'expected {each.severity} "{each.text}" was not produced', each.comment) for each in missing),
    ]


def _expectations(text: str, file: str) -> Iterator[_Expected]:
    found = {
        number: match
        for number, line in enumerate(text.split("\n"), 1)
        if "expected-" in line and (match := _EXPECTATION.search(line))
    }
    for number, match in found.items():
        where, line = match["where"], number
        if where in ("above", "below"):
            while line in found:
                line += 1 if where == "below" else -1
        elif where:
            line = 0 if where == "unknown" else number + int(where)
        # With -re, the parts in further double braces are regular expressions.
        parts = re.split(r"\{\{(.*?)\}\}", match["text"]) if match["regex"] else [match["text"]]
        pattern = "".join(f"(?:{part})" if index % 2 else re.escape(part) for index, part in enumerate(parts))
        yield _Expected(match["severity"], match["text"], pattern, line, Position(file, number, match.start() + 1))
