"""The predicted time of one launch, as plain data. All times are in microseconds from the host's submit."""

from dataclasses import dataclass, field
from typing import NamedTuple

from aiefold.errors import Diagnostic, Position


class Activity(NamedTuple):
    """A stretch of one actor's time. Between two of them, the actor has nothing to do."""

    start_us: float
    end_us: float
    #: "launch", "load", "instruction", "task", "move", "dram", "kernel" or "ops" for work, "stall", or "repeat" for the
    #: turns of a steady state that are folded.
    kind: str
    #: A kernel's name, what a stall waits for, and so on.
    label: str
    #: For a stall: "lock", "data" (an empty stream), "room" (a full one), "queue", "token" or "dram".
    waits_for: str | None = None
    #: For a repeat: each of its turns is like the `turn_us` just before it, which may hold repeats too.
    turn_us: float | None = None
    #: For a kernel: how many calls follow each other.
    calls: int = 1


@dataclass(frozen=True)
class ActorTime:
    name: str
    #: "sequence", "dram", "channel" or "core".
    kind: str
    #: Of the whole time. A channel without a task is neither busy nor stalled.
    busy_share: float
    stalled_share: float
    position: Position
    #: Column and row.
    tile: tuple[int, int] | None = None
    #: "shim", "mem" or "core".
    tile_kind: str | None = None
    #: For a channel: "MM2S" or "S2MM", and its number if it has one yet.
    direction: str | None = None
    number: int | None = None
    #: In the order of time, without overlap. JSON leaves them to the trace.
    activities: tuple[Activity, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class PathPart:
    """All that one actor adds to the critical path by one kind of work."""

    actor: str
    #: As in `Activity`.
    kind: str
    label: str
    time_us: float
    position: Position


@dataclass(frozen=True)
class KernelTime:
    name: str
    #: Of one call.
    cycles: float
    #: "given", "profile" or "estimated".
    source: str
    calls: int


@dataclass(frozen=True)
class Change:
    """What the design would take with this change alone, by simulating it."""

    code: str
    message: str
    time_us: float
    gain_us: float
    position: Position


@dataclass(frozen=True)
class Prediction:
    time_us: float
    #: From the profile's error, and from the kernels that are only estimated.
    low_us: float
    high_us: float
    profile: str
    clock_ghz: float
    #: What has most of the critical path: "launch", "load", "sequence", "dram", "stream" or "compute".
    bound: str
    #: The same in a sentence.
    bound_message: str
    #: The longest part first. They add up to the time.
    critical_path: tuple[PathPart, ...]
    actors: tuple[ActorTime, ...]
    kernels: tuple[KernelTime, ...]
    #: The best first.
    changes: tuple[Change, ...]
    #: What had to be guessed.
    assumptions: tuple[Diagnostic, ...]
