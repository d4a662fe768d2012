"""What aiefold reports when it refuses an input."""

import linecache
import os
import warnings
from collections.abc import Iterable
from typing import NamedTuple, Self

LONGEST_QUOTED_LINE = 300


class Position(NamedTuple):
    """A place in a user's file. Lines and columns count from 1; 0 stands for the whole file."""

    file: str
    line: int = 0
    column: int = 0
    #: In a binary file.
    byte: int | None = None
    #: Where the op stands in the MLIR, if this is the place that its `loc(...)` names, as in a generator's Python.
    in_mlir: "Position | None" = None

    @classmethod
    def of_offset(cls, file: str, text: str, offset: int) -> "Position":
        return cls(file, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))

    @property
    def python_line(self) -> str:
        """Empty unless this is in a Python file that can be read here."""
        if not (self.file.endswith(".py") and os.path.isfile(self.file)):  # noqa: PTH113  A name may be too long.
            return ""
        linecache.checkcache(self.file)
        line = linecache.getline(self.file, self.line).strip()
        return line if line.isprintable() and len(line) <= LONGEST_QUOTED_LINE else ""

    def __str__(self) -> str:
        if self.byte is not None:
            return f"{self.file}:{self.line}: byte {self.byte}" if self.line else f"{self.file}: byte {self.byte}"
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class Diagnostic(NamedTuple):
    message: str
    position: Position | None = None
    severity: str = "error"

    def __str__(self) -> str:
        place = f"{self.position}: " if self.position else ""
        text = f"{place}{self.severity}: {self.message}"
        if self.position is None or self.position.in_mlir is None:
            return text
        quoted = self.position.python_line
        return f"{text} (in {self.position.in_mlir})" + (f"\n{self.position.line:5} | {quoted}" if quoted else "")


class AiefoldError(Exception):
    """An input was refused. The commands print it and exit with status 1."""

    def __init__(self, message: str, position: Position | None = None, notes: tuple[Diagnostic, ...] = ()) -> None:
        super().__init__(message, position, notes)
        self.message = message
        self.position = position
        self.notes = notes

    @classmethod
    def listing(cls, diagnostics: Iterable[Diagnostic]) -> Self:
        """One error that tells several things, led by the first."""
        first, *others = diagnostics
        return cls(first.message, first.position, tuple(others))

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return (Diagnostic(self.message, self.position), *self.notes)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class UsageError(AiefoldError):
    """The call itself is wrong, whatever the input. The commands exit with status 2."""


class UndecidedError(AiefoldError):
    """What an input does cannot be worked out, as with a size that is only known at run time."""


class InternalError(AiefoldError):
    """A fault of aiefold's own was caught before it reached an output."""


class UnknownOpError(AiefoldError):
    """A design has an op in a custom form that aiefold cannot read."""


class AiefoldWarning(UserWarning):
    """Something that the result does not show, and that the caller should know."""


def warn(message: str, position: Position | None = None) -> None:
    warnings.warn(str(Diagnostic(message, position, "warning")), AiefoldWarning, stacklevel=3)
