"""What `verify` answers."""

from dataclasses import dataclass, field
from typing import NamedTuple

from aiefold.errors import Diagnostic, Position


class Side(NamedTuple):
    """What one of the two has where they differ."""

    #: Such as "argument 0, byte 64", or "nothing more".
    has: str
    position: Position
    #: The address within its buffer, if there is one.
    byte: int | float | None = None


class Difference(NamedTuple):
    #: Such as "channel (0, 0) MM2S 0", or "@in, consumer 0".
    subject: str
    #: The first byte that differs: of what the channel moves, or of the consumer's object.
    byte: int | float | None
    first: Side
    second: Side

    def diagnostics(self, words: tuple[str, str] = ("here it has", "and here")) -> tuple[Diagnostic, Diagnostic]:
        """`words` lead up to what each side has."""
        where = "" if self.byte is None else f" at byte {self.byte}"
        error = Diagnostic(f"{self.subject} differs{where}: {words[0]} {self.first.has}", self.first.position)
        return error, Diagnostic(f"{words[1]} {self.second.has}", self.second.position, "note")

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics()))


@dataclass
class Verdict:
    #: The channels and ObjectFifo consumers that move the same data.
    proved: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    #: What could not be compared, and why.
    undecided: list[Diagnostic] = field(default_factory=list)
    #: What is in doubt in an input, and with `transfers_only` the differences that this leaves out.
    warnings: list[Diagnostic] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        """One of "same", "different" and "undecided"."""
        return "different" if self.differences else "undecided" if self.undecided else "same"

    def note(self, objection: Difference | Diagnostic) -> None:
        if isinstance(objection, Difference):
            self.differences.append(objection)
        else:
            self.undecided.append(objection)

    def add(self, other: "Verdict", prefix: str) -> None:
        self.proved += [prefix + subject for subject in other.proved]
        self.differences += [each._replace(subject=prefix + each.subject) for each in other.differences]
        self.undecided += other.undecided
        self.warnings += other.warnings

    def __bool__(self) -> bool:
        return self.outcome == "same"
