"""Ranks restagings by a roofline, so that only the most promising need a run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from aiefold.access import TileKind
from aiefold.lower.tuning.depths import fitted
from aiefold.lower.tuning.restaging import Restaging
from aiefold.model.bd import Shape
from aiefold.model.device import Fifo
from aiefold.model.program import Program
from aiefold.model.sequence import S2MM, Channel, task_pushes
from aiefold.sim.timing.clocking import total_time
from aiefold.sim.timing.event_log import SEQUENCE, TAKE
from aiefold.sim.timing.launch import TimedStage
from aiefold.sim.timing.work import Dispatch, DramUse, Move, Walk, Work, walk_of

#: One restaging for each of some channels that are alike.
Twins = tuple[Restaging, ...]
#: Channels and DRAM never overlap the cores fully, so this share of their time counts even under the roof.
_EXPOSED = 0.05
_WORTH_OF_BYTES = 0.15
#: So many choices are carried on from one kind of channel to the next.
_BEAM = 200
#: To learn that one does not fit, the design is lowered several times.
_MOST_REFUSED = 12


class Load(NamedTuple):
    """In microseconds: the time of the busiest shim channel, and that of DRAM."""

    channel: float = 0
    dram: float = 0

    def beside(self, other: "Load") -> "Load":
        return Load(max(self.channel, other.channel), self.dram + other.dram)


class Choice(NamedTuple):
    groups: tuple[Twins, ...] = ()
    load: Load = Load()
    #: What nothing overlaps: the first object of a fifo, and all of them if it holds only one.
    serial: Load = Load()
    #: Of all the host's bytes.
    saved_share: float = 0
    #: The launch's own time, and what the rest takes if the host's transfers take none.
    launch_us: float = 0
    floor_us: float = 0

    @property
    def weight(self) -> float:
        """What its times count for. Bytes are exact and times are not, so a fifth fewer is worth 3% of the time."""
        return 1 - _WORTH_OF_BYTES * self.saved_share

    @property
    def least_us(self) -> float:
        return self.launch_us + max(self.floor_us, *self.load)

    @property
    def estimate_us(self) -> float:
        return self.weight * (self.least_us + max(self.serial) + _EXPOSED * sum(self.load))

    def beside(self, other: "Choice") -> "Choice":
        load, serial = self.load.beside(other.load), self.serial.beside(other.serial)
        groups, saved = self.groups + other.groups, self.saved_share + other.saved_share
        return self._replace(groups=groups, load=load, serial=serial, saved_share=saved)


def _is_host_traffic(work: Work) -> bool:
    return isinstance(work, DramUse) or (isinstance(work, Move) and any(e.tile is TileKind.SHIM for e in work.ends))


def _time_without_host_traffic(stage: TimedStage) -> float:
    costs = [0.0 if _is_host_traffic(work) else us for work, us in zip(stage.log.works, stage.costs, strict=True)]
    return float(total_time(stage.log, costs))


def time_with_later_waits(stage: TimedStage) -> float:
    """If the sequence waited only at its end."""
    takes = Counter[int]()
    for (kind, actor, signal, _), count in stage.log.counts.items():
        if (kind, actor) == (TAKE, SEQUENCE):
            takes[signal] += count
    return float(total_time(stage.log, stage.costs, takes))


def host_walks(program: Program, stage: TimedStage) -> dict[str, Counter[Walk]]:
    """For each shim channel, by the name that the sequence has for it: the bytes that it moves in each way."""
    walks: dict[str, Counter[Walk]] = defaultdict(Counter)
    for (push, task), (placed, _) in zip(task_pushes(program.events), task_pushes(stage.machine.events), strict=True):
        if isinstance(placed.channel, Channel) and placed.channel.row == 0:
            for bd in task.bds:
                walk = walk_of(bd.shape, TileKind.SHIM, placed.channel.direction == S2MM, bd.hints)
                walks[str(push.channel)][walk] += push.runs * bd.length_bytes
    return walks


def ranked(
    program: Program, stage: TimedStage, offered: Mapping[str, Sequence[Restaging]], cost: Callable[[Work], float]
) -> list[Choice]:
    """Those that promise more than the design as it is, the best first. They may not fit."""
    walks, dram = host_walks(program, stage), next((e for e in stage.log.works if isinstance(e, DramUse)), None)
    if dram is None or not offered:
        return []

    def load_of(channels: Iterable[Mapping[Walk, int]]) -> Load:
        total = Load()
        for own in channels:
            moves = sum(cost(Move(count, (walk,))) for walk, count in own.items())
            total = total.beside(Load(moves, sum(cost(replace(dram, bytes=n, walk=walk)) for walk, n in own.items())))
        return total

    def option(twins: Twins) -> Choice:
        first = twins[0]
        whole = first.host_patterns(range(first.host_bytes // first.object_bytes))[0]
        walk = walk_of(Shape(first.element_bits, whole.length, whole.dims), TileKind.SHIM, not first.sends)
        load, filling = (load_of([{walk: count}] * len(twins)) for count in (first.host_bytes, first.object_bytes))
        saved = sum(each.old_host_bytes - each.host_bytes for each in twins) / sum(map(Counter.total, walks.values()))
        return Choice((twins,), load, load if first.depth == 1 else filling, saved)

    device = stage.machine.device
    pools = [each for each in stage.machine.pools if device.kind_of_row(each.tile[1]) is TileKind.MEM]
    memory_bytes = device.columns * device.mem_tile_rows * device.resources[TileKind.MEM].memory_bytes
    spare_bytes = memory_bytes - sum(each.object_bytes for each in pools)

    def has_room(choice: Choice) -> bool:
        """At best: if the mem tiles share all, and every other fifo keeps one object."""
        return sum(e.memory_bytes - e.old_memory_bytes for twins in choice.groups for e in twins) <= spare_bytes

    alike: dict[Hashable, list[str]] = defaultdict(list)
    for name in walks:
        alike[tuple(each.shape for each in offered.get(name, ()))].append(name)
    launch_us = cost(Dispatch())
    bare = Choice(launch_us=launch_us, floor_us=_time_without_host_traffic(stage) - launch_us)
    choices = [bare._replace(load=load_of(walks[name] for name in alike.pop((), ())))]
    for names in alike.values():
        options = [Choice((), load_of(walks[name] for name in names))]
        options += map(option, zip(*(offered[name] for name in names), strict=True))
        joined = (old.beside(new) for old in choices for new in options)
        choices = sorted(filter(has_room, joined), key=lambda each: each.estimate_us)[:_BEAM]
    as_it_is = bare._replace(load=load_of(walks.values()))
    return [each for each in choices if each.groups and each.estimate_us < as_it_is.estimate_us]


def those_that_fit(program: Program, choices: Iterable[Choice]) -> Iterator[tuple[Choice, list[Fifo]]]:
    """Each with the fifos that must get shallower for it."""
    assert program.device is not None
    refused: list[dict[str, Restaging]] = []
    for choice in choices:
        chosen = {each.fifo: each for twins in choice.groups for each in twins}
        if any(all(name in chosen and _takes_no_less(chosen[name], e) for name, e in own.items()) for own in refused):
            continue
        device = reduce(lambda device, each: each.applied_to(device), chosen.values(), program.device)
        if fitting := fitted(program, device, {}, {fifo.name for each in chosen.values() for fifo in each.fifos}):
            yield choice, fitting.shallower
        elif len(refused) == _MOST_REFUSED:
            return
        else:
            refused.append(chosen)


def _takes_no_less(one: Restaging, other: Restaging) -> bool:
    """Of memory, and of BDs: one for each copy of each object, unless there is a single object."""
    bds = [1 if each.depth == 1 else each.depth * each.repeat for each in (one, other)]
    return one.memory_bytes >= other.memory_bytes and bds[0] >= bds[1]
