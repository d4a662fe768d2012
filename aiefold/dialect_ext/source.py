"""The user's text, and the way back to it from places in its translation."""

import re
import string
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate, islice

from aiefold.errors import Position

_TOKEN = re.compile(r'"?([%@^#!]?[\w$.-]+)|\S')
_QUOTED_NAME = re.compile(r'"([\w.]+)"\(')
_WORD_CHARACTERS = string.ascii_letters + string.digits
#: How far below its first line a token of an op that spans several is looked for.
_OP_LINES = 30


class Source:
    """Translation keeps each op on its line, but moves the columns inside and after an aie op."""

    def __init__(self, name: str, text: str, translated: str) -> None:
        self.name = name
        self.text = text
        self.translated = translated

    @cached_property
    def translated_line_starts(self) -> list[int]:
        return _line_starts(self.translated)

    @cached_property
    def _line_starts(self) -> list[int]:
        return _line_starts(self.text)

    def position(self, line: int, column: int) -> Position:
        """Where the user wrote what stands at a line and column of the translation."""
        if not 0 < line < len(self._line_starts):
            return Position(self.name, line, column)
        start, end = self._line_starts[line - 1 : line + 1]
        moved = self.translated[slice(*self.translated_line_starts[line - 1 : line + 1])]
        written = self.text[start:end]
        # MLIR counts bytes.
        index = len(moved.encode()[: column - 1].decode(errors="ignore"))
        # Most places are an op's name, which translation has only put in quotes.
        name = _QUOTED_NAME.match(moved, index)
        if written[: index + 1] == moved[: index + 1] or (name and written.startswith(moved[:index] + name[1])):
            return Position(self.name, line, index + 1)
        # MLIR may point into a word, such as at the element type in `8xi32`.
        inside = index - len(moved[:index].rstrip(_WORD_CHARACTERS)) if moved[index : index + 1].isalnum() else 0
        index -= inside
        if token := _TOKEN.match(moved, index):
            same = re.compile(rf"(?<![\w$.]){re.escape(token[1] or token[0])}(?![\w$.])")
            occurrence = len(same.findall(moved, 0, index))
            below = self._line_starts[min(line + _OP_LINES, len(self._line_starts) - 1)]
            found = next(islice(same.finditer(self.text, start, end), occurrence, None), None)
            if found := found or (same.search(self.text, start, below) if token[1] else None):
                line = bisect_right(self._line_starts, at := found.start() + inside)
                return Position(self.name, line, at - self._line_starts[line - 1] + 1)
        return Position(self.name, line, len(written) - len(written.lstrip(" \t")) + 1)


def _line_starts(text: str) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
