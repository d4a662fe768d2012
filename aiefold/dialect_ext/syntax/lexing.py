"""The few lexical shapes of MLIR that are needed to find where things end."""

import re

#: One that is not closed ends with its line, so that no search starts again at each quote in it. MLIR refuses it.
STRING = r'"(?:[^"\\\n]++|\\.?)*+(?:"|(?![^\n]))'
INTEGER = r"-?(?:0x[0-9a-fA-F]{1,32}|[0-9]{1,40})\b"
NAME = r"[\w$.-]++"
VALUE = rf"%{NAME}(?:\#[0-9]++)?"
BARE_NAME = r"[A-Za-z_][\w$.]*+"

#: Regular expressions cannot recurse, so brackets inside one type or attribute have a depth limit.
MAX_ATTRIBUTE_DEPTH = 12


def _bracketed(depth: int) -> str:
    inner = f"|{_bracketed(depth - 1)}" if depth > 1 else ""
    return rf'[(\[{{<](?:[^"()\[\]{{}}<>-]++|->?|{STRING}{inner})*+[)\]}}>]'


#: An opening bracket and everything up to its match.
GROUP = re.compile(_bracketed(MAX_ATTRIBUTE_DEPTH))
#: One entry of a comma-separated list.
ITEM = re.compile(rf'\s*+((?:[^,"()\[\]{{}}<>-]++|->?|{STRING}|{GROUP.pattern})++)')
SPACE = re.compile(r"\s*+")

_TYPE_NAME = re.compile(rf"\s*+(!?{BARE_NAME})(\s*+(?=<))?")
_QUOTED = re.compile(STRING)


def skip_space(text: str, at: int) -> int:
    return SPACE.match(text, at).end()  # type: ignore[union-attr]  # the empty match always exists


def scan_group(text: str, at: int, opening: str) -> re.Match[str] | None:
    if not text.startswith(opening, at):
        at = skip_space(text, at)
    return GROUP.match(text, at) if text.startswith(opening, at) else None


def scan_type(text: str, at: int) -> tuple[str, int] | None:
    """The type that comes next, and where it ends."""
    name = _TYPE_NAME.match(text, at)
    if name is None:
        return None
    if name[2] is None:
        return name[1], name.end()
    parameters = GROUP.match(text, name.end())
    return (name[1] + parameters[0], parameters.end()) if parameters else None


def split_list(bracketed: str) -> list[str]:
    """The entries of `(a, b)`, `[a, b]` or `{a, b}`."""
    inside = bracketed[1:-1].strip()
    if "," not in inside:
        return [inside] if inside else []
    return [item.rstrip() for item in ITEM.findall(inside)]


def split_dictionary(bracketed: str) -> dict[str, str] | None:
    """Each attribute's text by name, "" for a unit attribute; None if malformed or a name repeats."""
    entries = {}
    for item in split_list(bracketed):
        quoted = _QUOTED.match(item) if item[0] == '"' else None
        equals = item.find("=", quoted.end() if quoted else 0)
        name, value = (item, "") if equals < 0 else (item[:equals].rstrip(), item[equals + 1 :].lstrip())
        if name in entries or (equals >= 0 and not value):
            return None
        entries[name] = value
    return entries


def join_dictionary(entries: dict[str, str]) -> str:
    return "{" + ", ".join([f"{name} = {value}" if value else name for name, value in entries.items()]) + "}"


def parse_integer(literal: str) -> int:
    return int(literal, 16 if "x" in literal else 10)
