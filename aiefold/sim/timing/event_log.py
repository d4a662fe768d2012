"""What a run did, in an order in which it can happen, with its periods rolled up. It holds no times."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from aiefold.errors import Diagnostic, Position
from aiefold.model.machine import Place
from aiefold.sim.timing.work import Work

#: An event is one of these, an actor, and two more fields:
#: WORK has an index into the log's `works`, and 0. GIVE and TAKE have a semaphore and an amount. A TAKE comes after the
#: GIVEs that it draws on, and a LATEST after all so far. A REPEAT has no actor, but a `Period` that has just happened
#: and how often it happens again.
WORK, GIVE, TAKE, LATEST, REPEAT = range(5)
Event = tuple[int, int, Any, int]
SEQUENCE, DRAM = 0, 1


class Track(NamedTuple):
    """An actor."""

    #: "sequence", "dram", "channel" or "core".
    kind: str
    name: str
    position: Position
    tile: Place | None = None
    #: For a channel.
    sends: bool = False
    number: object = None


class Signal(NamedTuple):
    """A semaphore."""

    #: "lock", "data", "room", "queue", "token" or "dram".
    kind: str
    name: str
    initial: int = 0
    #: A lock's key in the machine.
    key: object = None


class Flows(NamedTuple):
    """What one turn of a period does to the semaphores, and the groups of actors that these tie together."""

    given: dict[int, int]
    taken: dict[int, int]
    groups: list[list[int]]


class Period:
    def __init__(self, events: Sequence[Event]) -> None:
        self.events = events

    @cached_property
    def counts(self) -> Counter[Event]:
        """How often each event happens, in the repeats too."""
        counts = Counter(self.events)
        for repeat in [each for each in counts if each[0] == REPEAT]:
            turns = counts.pop(repeat) * repeat[3]
            counts.update({event: count * turns for event, count in repeat[2].counts.items()})
        return counts

    @cached_property
    def flows(self) -> Flows:
        amounts: dict[int, dict[int, int]] = {kind: defaultdict(int) for kind in (GIVE, TAKE, LATEST)}
        users: dict[int, set[int]] = defaultdict(set)
        groups: dict[int, set[int]] = {}
        for (kind, actor, what, amount), count in self.counts.items():
            groups.setdefault(actor, {actor})
            if kind != WORK:
                amounts[kind][what] += count * amount
                users[what].add(actor)
        for actors in users.values():
            first, *others = (groups[each] for each in actors)
            for other in (each for each in others if each is not first):
                first |= other
                groups.update(dict.fromkeys(other, first))
        distinct = [sorted(each) for each in {id(each): each for each in groups.values()}.values()]
        return Flows(amounts[GIVE], amounts[TAKE], distinct)


@dataclass
class EventLog:
    tracks: list[Track] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    works: list[Work] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    #: What had to be guessed, such as the turns of a loop that data decides.
    assumptions: list[Diagnostic] = field(default_factory=list)

    @cached_property
    def counts(self) -> Counter[Event]:
        return Period(self.events).counts
