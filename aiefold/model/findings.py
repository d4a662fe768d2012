"""What `check` answers."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from aiefold.errors import Diagnostic, Position
from aiefold.model.stall import Stall

_OUTCOMES = {"error": "faulty", "undecided": "undecided", "warning": "risky"}


class Fault(StrEnum):
    """The stable code of each kind of finding. docs/check.md has an entry for each."""

    OUT_OF_BOUNDS = "out-of-bounds"
    FIELD_RANGE = "field-range"
    MALFORMED = "malformed"
    REFUSED = "refused"
    WAIT_WITHOUT_TOKEN = "wait-without-token"
    STARVED = "starved"
    UNDRAINED = "undrained"
    PARTIAL_OBJECT = "partial-object"
    DEADLOCK = "deadlock"
    QUEUE_OVERFLOW = "queue-overflow"
    DESCRIPTOR_REWRITTEN = "descriptor-rewritten"
    HOST_RACE = "host-race"
    TILE_RACE = "tile-race"
    KERNEL_EFFECTS = "kernel-effects"
    KERNEL_FAULT = "kernel-fault"
    LOCK_RANGE = "lock-range"
    UNAWAITED = "unawaited"
    STREAM_BUFFERING = "stream-buffering"
    OUTPUT_COVERAGE = "output-coverage"
    KEPT_HEADER = "kept-header"
    NEXT_LAUNCH = "next-launch"
    LAUNCH_ORDER = "launch-order"
    LINK_OFFSETS = "link-offsets"
    ARRIVAL_ORDER = "arrival-order"
    NEWER_FORM = "newer-form"
    STREAM_MISMATCH = "stream-mismatch"
    OUT_OF_MEMORY = "out-of-memory"
    OUT_OF_CHANNELS = "out-of-channels"
    OUT_OF_BDS = "out-of-bds"
    OUT_OF_LOCKS = "out-of-locks"
    OUT_OF_REACH = "out-of-reach"
    NO_SUCH_TILE = "no-such-tile"
    STACK_OVERFLOW = "stack-overflow"
    TILE_ORDER = "tile-order"
    UNPLACEABLE = "unplaceable"
    UNROUTABLE = "unroutable"
    PLACEMENT = "placement"
    UNDECIDED = "undecided"


#: A wait or a transfer never ends.
HANGS = (Fault.STARVED, Fault.UNDRAINED, Fault.PARTIAL_OBJECT, Fault.DEADLOCK)


class Finding(NamedTuple):
    code: Fault
    message: str
    position: Position
    #: "error" if it happens under every timing, "warning" if under some, "undecided", or a "remark" that is no fault.
    severity: str = "error"
    #: The chain of causes.
    notes: tuple[Diagnostic, ...] = ()
    #: For a warning: it happens under every timing, but sources differ on whether the hardware minds.
    is_disputed: bool = False
    #: For a hang, until the search for a fix has used it.
    stall: Stall | None = None

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return (Diagnostic(f"{self.message} [{self.code}]", self.position, self.severity), *self.notes)

    def with_note(self, message: str, position: Position | None = None) -> "Finding":
        """Behind its other notes, and at its own position unless another is given."""
        return self._replace(notes=(*self.notes, Diagnostic(message, position or self.position, "note")))

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def undecided(message: str, position: Position, notes: tuple[Diagnostic, ...] = ()) -> Finding:
    return Finding(Fault.UNDECIDED, message, position, "undecided", notes)


def is_fatal(finding: Finding) -> bool:
    return finding.severity in ("error", "undecided")


class StopError(Exception):
    """Ends a run at a finding that nothing can follow."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    #: Whether a warning makes it false.
    is_strict: bool = False

    @property
    def outcome(self) -> str:
        """The first that applies of "faulty", "undecided", "risky" (it has warnings) and "sound"."""
        severities = {finding.severity for finding in self.findings}
        return next((word for severity, word in _OUTCOMES.items() if severity in severities), "sound")

    def __bool__(self) -> bool:
        return self.outcome == "sound" or (self.outcome == "risky" and not self.is_strict)
