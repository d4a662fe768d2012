"""A task holds a queue slot and its BDs until it ends. This says which step of a sequence takes them for another."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from aiefold.access import Device
from aiefold.model.bd import Bd
from aiefold.model.queues import queue_depth
from aiefold.model.replay import BdWrite, Step
from aiefold.model.sequence import Channel, Task

#: A tile, and the id of one of its BDs.
BdPlace = tuple[tuple[int, int], int]


class Taken(Enum):
    #: Safe once the task that held it has ended.
    QUEUE_SLOT = auto()
    BD = auto()
    #: Never safe: the BD of a static DMA, and one that a push starts after it was set for another transfer.
    STATIC_BD = auto()
    STALE_BD = auto()


class Reuse(NamedTuple):
    step: int
    what: Taken
    channel: Channel | None = None
    #: The task that held it, counted from 0 on the channel.
    task: int = 0
    #: For a BD: the write that takes it, the task that held it, and whether the write leaves it as it was.
    write: BdWrite | None = None
    holder: Task | None = None
    is_unchanged: bool = False


def reuses(steps: Iterable[Step], device: Device, static: Container[BdPlace]) -> Iterator[Reuse]:
    """Of the tasks of a channel that have held a BD it names the last, since they end in order."""
    pushes: Counter[Channel] = Counter()
    contents: dict[BdPlace, BdWrite] = {}
    holders: dict[BdPlace, dict[Channel, tuple[int, Task]]] = defaultdict(dict)
    for at, step in enumerate(steps):
        if isinstance(step, BdWrite):
            place = step.tile, step.bd_id
            last, contents[place] = contents.get(place), step
            if step.bd and place in static:
                yield Reuse(at, Taken.STATIC_BD, write=step)
            old, new = last and last.bd, step.bd
            # A write puts the iteration counter back.
            is_same = isinstance(new, Bd) and new.shape.iteration.size == 1 and old and old.contents == new.contents
            for held_on, (index, task) in holders[place].items():
                yield Reuse(at, Taken.BD, held_on, index, step, task, bool(is_same))
        elif isinstance(step, Task) and isinstance(channel := step.channel, Channel):
            if pushes[channel] >= (depth := queue_depth(device, channel)):
                yield Reuse(at, Taken.QUEUE_SLOT, channel, pushes[channel] - depth)
            for bd_id, bd in zip(step.ids, step.chain, strict=False):
                holders[channel.tile, bd_id][channel] = pushes[channel], step
                if (last := contents.get((channel.tile, bd_id))) and last.displaces(bd):
                    yield Reuse(at, Taken.STALE_BD, channel, pushes[channel], last, step)
            pushes[channel] += 1
