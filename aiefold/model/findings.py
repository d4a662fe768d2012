"""What `check` answers."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from aiefold.errors import Diagnostic, Position


class Fault(StrEnum):
    """The stable code of each kind of finding. docs/check.md has an entry for each."""

    OUT_OF_BOUNDS = "out-of-bounds"
    FIELD_RANGE = "field-range"
    MALFORMED = "malformed"
    WAIT_WITHOUT_TOKEN = "wait-without-token"
    STARVED = "starved"
    UNDRAINED = "undrained"
    PARTIAL_OBJECT = "partial-object"
    DEADLOCK = "deadlock"
    QUEUE_OVERFLOW = "queue-overflow"
    DESCRIPTOR_REWRITTEN = "descriptor-rewritten"
    HOST_RACE = "host-race"
    LOCK_RANGE = "lock-range"
    UNAWAITED = "unawaited"
    STREAM_BUFFERING = "stream-buffering"
    UNDECIDED = "undecided"


class Finding(NamedTuple):
    code: Fault
    message: str
    position: Position
    #: "error" if it happens under every timing, "warning" if under some, and "undecided".
    severity: str = "error"
    #: The chain of causes.
    notes: tuple[Diagnostic, ...] = ()
    #: For a warning: it happens under every timing, but sources differ on whether the hardware minds.
    is_disputed: bool = False

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return (Diagnostic(f"{self.message} [{self.code}]", self.position, self.severity), *self.notes)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def undecided(message: str, position: Position, notes: tuple[Diagnostic, ...] = ()) -> Finding:
    return Finding(Fault.UNDECIDED, message, position, "undecided", notes)


class StopError(Exception):
    """Ends a run at a finding that nothing can follow."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        """One of "sound", "faulty" and "undecided". A sound design may have warnings."""
        severities = {finding.severity for finding in self.findings}
        return "faulty" if "error" in severities else "undecided" if "undecided" in severities else "sound"

    def __bool__(self) -> bool:
        return self.outcome == "sound"
