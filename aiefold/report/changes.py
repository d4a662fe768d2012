"""Proposes changes to what the critical path goes through, and simulates each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from math import ceil
from typing import NamedTuple, TypeVar

import numpy as np

from aiefold.access import TileKind
from aiefold.errors import Position
from aiefold.lower.tuning.depths import fitted, rooms_of
from aiefold.model.core_code import Signature
from aiefold.model.machine import Machine, PoolUse, counts_room
from aiefold.model.program import Program
from aiefold.model.queues import queue_depth
from aiefold.model.resources.depths import depth_text
from aiefold.model.sequence import BlockWrite, Channel, Poll, Task, Wait, Write
from aiefold.report.prediction import Change
from aiefold.report.work_names import StageNames
from aiefold.sim.timing.breakdown import Steps
from aiefold.sim.timing.clocking import total_time
from aiefold.sim.timing.event_log import SEQUENCE, TAKE, WORK
from aiefold.sim.timing.launch import TimedStage
from aiefold.sim.timing.work import CoreOps, DramUse, KernelCalls, Move, Walk, Work
from aiefold.wording import listed

#: Longer runs were measured to gain nothing more.
LONG_RUN_BYTES = 1024
_MOST_CHANGES, _MOST_OF_A_KIND, _LEAST_GAIN = 3, 3, 0.01
#: A small change is told in the place of a larger one of its kind if it has this share of that one's gain.
_NEARLY = 0.9

T = TypeVar("T")
#: From a work and its cost to its cost in a variant.
Recost = Callable[[Work, float], float]


class StageFacts(NamedTuple):
    stage: TimedStage
    #: How often the launch has it.
    times: int
    program: Program
    names: StageNames
    path: Steps


class Variant(NamedTuple):
    recost: Recost = lambda _, us: us
    #: For `total_time`.
    more: Mapping[TimedStage, Mapping[int, int]] = {}


class WhatIf(NamedTuple):
    code: str
    #: Gives None if the change cannot be built.
    describe: Callable[[], str | None]
    position: Position
    variant: Variant


def times_of(stages: Sequence[StageFacts], variants: Sequence[Variant]) -> list[float]:
    total = np.zeros(len(variants))
    for stage, times, *_ in stages:
        works = zip(stage.log.works, stage.costs, strict=True)
        costs = [np.array([each.recost(work, us) for each in variants]) for work, us in works]
        own = [each.more.get(stage, {}) for each in variants]
        more = {signal: np.array([each.get(signal, 0) for each in own]) for signal in set().union(*own)}
        total += times * total_time(stage.log, costs, more)
    return list(map(float, total))


def best_changes(trials: Sequence[WhatIf], gains: Sequence[float], time_us: float) -> list[Change]:
    """One of each kind."""
    changes = []
    for _, group in groupby(zip(trials, gains, strict=True), lambda each: each[0].code):
        left = [each for each in group if each[1] >= _LEAST_GAIN * time_us]
        while left:
            best = max(gain for _, gain in left)
            trial, gain = left.pop(next(at for at, each in enumerate(left) if each[1] >= _NEARLY * best))
            if message := trial.describe():
                changes.append(Change(trial.code, message, time_us - gain, gain, trial.position))
                break
    return sorted(changes, key=lambda each: each.time_us)[:_MOST_CHANGES]


class Proposer:
    def __init__(self, stages: Sequence[StageFacts], cost: Callable[[Work], float]) -> None:
        self._stages, self._cost = stages, cost
        self._uses = {walk: use for each in reversed(stages) for walk, use in each.names.host_uses.items()}
        #: Each work on the critical path, with the place of an actor that does it. The longest comes first.
        self._places: dict[Work, Position] = {}
        spent: dict[Work, float] = defaultdict(float)
        for stage, times, _, _, path in stages:
            for (kind, actor, what), count in path.items():
                if kind == WORK:
                    spent[stage.log.works[what]] += times * count * stage.costs[what]
                    self._places.setdefault(stage.log.works[what], stage.log.tracks[actor].position)
        self._critical = sorted(spent, key=spent.__getitem__, reverse=True)
        self._walks = [*dict.fromkeys(w for work in self._critical for w in _walks_of(work) if w in self._uses)]

    def trials(self) -> list[WhatIf]:
        """By kind, and within that the smaller changes first."""
        kinds = self._runs, self._channels, self._bytes, self._kernels, self._ops, self._depths, self._waits
        return [trial for kind in kinds for trial in kind()]

    def with_long_runs(self, walks: Sequence[Walk] | None = None) -> Variant:
        """Without `walks`, wherever host memory is walked in short ones."""
        chosen = filter(_is_short, self._uses) if walks is None else walks
        long = {walk: walk._replace(run_bytes=LONG_RUN_BYTES, stride_bytes=0) for walk in chosen}

        def recost(work: Work, us: float) -> float:
            if isinstance(work, Move):
                return self._cost(replace(work, ends=tuple(long.get(each, each) for each in work.ends)))
            return self._cost(replace(work, walk=long.get(work.walk, work.walk))) if isinstance(work, DramUse) else us

        return Variant(recost)

    def _buffers(self, walks: Sequence[Walk]) -> str:
        return listed(dict.fromkeys(name for walk in walks for name in self._uses[walk].buffers), 4)

    def _runs(self) -> Iterator[WhatIf]:
        for walks in _each_and_all([*filter(_is_short, self._walks)], [*filter(_is_short, self._uses)]):
            now = listed(f"{each:,}" for each in sorted({walk.run_bytes for walk in walks}))
            message = f"move {self._buffers(walks)} in runs of {LONG_RUN_BYTES:,} bytes or more, not {now}"
            yield WhatIf("longer-runs", message.__str__, self._uses[walks[0]].position, self.with_long_runs(walks))

    def _channels(self) -> Iterator[WhatIf]:
        device = self._stages[0].stage.machine.device
        moves = [*dict.fromkeys(w for work in self._critical if isinstance(work, Move) for w in work.ends)]
        for walks in _each_and_all([walk for walk in moves if walk in self._uses], list(self._uses)):
            own = {channel for walk in walks for channel in self._uses[walk].channels}
            used = {channel for use in self._uses.values() for channel in use.channels}
            needed = Counter(channel.direction for channel in (*own, *used))
            if all(n <= device.columns * device.resources[TileKind.SHIM].channels[way] for way, n in needed.items()):
                message = f"spread {self._buffers(walks)} over {2 * len(own)} shim channels, not {len(own)}"
                spread = Variant(partial(self._spread, set(walks), len(own)))
                yield WhatIf("more-channels", message.__str__, self._uses[walks[0]].position, spread)

    def _spread(self, walks: set[Walk], added_channels: int, work: Work, us: float) -> float:
        if isinstance(work, DramUse):
            return self._cost(replace(work, channels=work.channels + added_channels))
        return us / 2 if isinstance(work, Move) and walks.intersection(work.ends) else us

    def _bytes(self) -> Iterator[WhatIf]:
        walks = [work.walk for work in self._critical if isinstance(work, DramUse) and work.walk in self._uses]
        for walk in walks[:1]:
            message = (
                f"move half the bytes of {self._buffers([walk])}, by a narrower type or by more reuse on the array"
            )
            halved = _halving(lambda work: walks[0] in _walks_of(work))
            yield WhatIf("fewer-bytes", message.__str__, self._uses[walk].position, halved)

    def _kernels(self) -> Iterator[WhatIf]:
        places = {each.kernel.name: self._places[each] for each in self._critical if isinstance(each, KernelCalls)}
        for names in _each_and_all(list(places), list(places)):
            message = f"make {listed(names, 4)} twice as fast"
            yield WhatIf("faster-kernel", message.__str__, places[names[0]], Variant(partial(self._faster, names)))

    def _faster(self, kernels: list[str], work: Work, us: float) -> float:
        """The call itself takes as long as before."""
        if isinstance(work, KernelCalls) and work.kernel.name in kernels:
            return (us + self._cost(replace(work, kernel=Signature("", ())))) / 2
        return us

    def _ops(self) -> Iterator[WhatIf]:
        for work in [each for each in self._critical if isinstance(each, CoreOps)][:1]:
            message = "halve the cores' own loads, stores and arithmetic, as vectors or a kernel would"
            yield WhatIf("fewer-ops", message.__str__, self._places[work], _halving(lambda w: isinstance(w, CoreOps)))

    def _depths(self) -> Iterator[WhatIf]:
        """Only a fifo whose room the critical path waits for can gain. Its like in other columns must follow it."""
        by_device: dict[str, list[StageFacts]] = defaultdict(list)
        for facts in (each for each in self._stages if each.stage.log.signals):
            by_device[facts.stage.machine.configuration].append(facts)
        for own in by_device.values():
            machine, program = own[0].stage.machine, own[0].program
            fifos = program.device.fifos if program.device else {}
            pools = {(each.name, each.at): each for each in machine.pools if each.name in fifos and each.locks}
            forms = {
                pool: (pool.at > 0, len(pool.objects), pool.object_bytes, machine.device.kind_of_row(pool.tile[1]))
                for pool in pools.values()
            }
            stalls: dict[Hashable, float] = defaultdict(float)
            for stage, times, _, _, path in own:
                for (kind, _, what), count in path.items():
                    if kind == TAKE and (pool := _pool_of(stage.log.signals[what].key, pools)):
                        stalls[forms[pool]] += times * count
            # Where two single buffers hold each other up, neither gains alone.
            single: list[Hashable] = [form for form in forms.values() if form[1] == 1] if stalls else []
            critical = sorted(stalls, key=stalls.__getitem__, reverse=True)
            for chosen in _each_and_all(critical, [*dict.fromkeys(single)], critical):
                deeper = {key: pool for key, pool in pools.items() if forms[pool] in chosen}
                assert program.device is not None
                more = {stage: rooms_of(stage.log, list(deeper.values()), program.device) for stage, *_ in own}
                position = machine.locate(next(iter(deeper.values())).origin)
                describe = partial(_deeper_fifos, program, list(deeper.values()))
                yield WhatIf("deeper-fifo", describe, position, Variant(more=more))

    def _waits(self) -> Iterator[WhatIf]:
        more, waits = {}, []
        for stage, *_ in self._stages:
            if stage.log.signals and (rounds := _rounds_that_can_overlap(stage.machine)):
                takes = Counter[int]()
                for (kind, actor, what, _), count in stage.log.counts.items():
                    if (kind, actor) == (TAKE, SEQUENCE):
                        takes[what] += count
                more[stage] = {signal: ceil(count / len(rounds)) for signal, count in takes.items()}
                waits += [stage.machine.locate(rounds[0].origin)] * len(rounds)
        if waits:
            message = f"push each of the {len(waits):,} rounds, with other BD ids, before waiting for the one before it"
            yield WhatIf("later-waits", message.__str__, waits[0], Variant(more=more))


def _each_and_all(singly: list[T], *together: list[T]) -> list[list[T]]:
    groups = [*([each] for each in singly[:_MOST_OF_A_KIND]), *together] if singly else []
    return [group for at, group in enumerate(groups) if group and group not in groups[:at]]


def _walks_of(work: Work) -> tuple[Walk, ...]:
    return work.ends if isinstance(work, Move) else (work.walk,) if isinstance(work, DramUse) else ()


def _is_short(walk: Walk) -> bool:
    return walk.run_bytes < LONG_RUN_BYTES and walk.stride_bytes != 0


def _halving(is_halved: Callable[[Work], object]) -> Variant:
    return Variant(lambda work, us: us / 2 if is_halved(work) else us)


def _pool_of(lock: object, pools: Mapping[tuple[str, int], PoolUse]) -> PoolUse | None:
    return pools.get(lock[:2]) if isinstance(lock, tuple) and counts_room(lock) else None


def _deeper_fifos(program: Program, pools: Sequence[PoolUse]) -> str | None:
    """What to write to give each pool one more object, if the tiles have room for that."""
    assert program.device is not None
    depths = {(each.name, each.at): len(each.objects) + 1 for each in pools}
    if not (fitting := fitted(program, program.device, depths, kept=program.device.fifos)):
        return None
    by_depth = defaultdict(list)
    for fifo in fitting.deeper:
        by_depth[depth_text(fifo)].append(fifo.name)
    return "give " + "; ".join(f"{listed(names, 4)} {depth}" for depth, names in by_depth.items())


def _rounds_that_can_overlap(machine: Machine) -> list[Wait]:
    """The first wait of each round, if each waits for its own pushes only, and two at a time are safe and fit."""
    rounds: list[list[Task]] = []
    waits, first_step = list[Wait](), 0
    for is_wait, group in groupby(enumerate(machine.steps), lambda each: isinstance(each[1], Wait)):
        places, steps = zip(*group, strict=True)
        if is_wait:
            waits.append(steps[0])
            tokens = (token for at in places for token in machine.tokens.taken[at])
            if any(task is None or machine.tokens.pushes[channel][task] < first_step for channel, _, task in tokens):
                return []
        elif waits and any(isinstance(each, Write | BlockWrite | Poll) for each in steps):
            return []
        else:
            first_step = places[0]
            rounds.append([each for each in steps if isinstance(each, Task)])
    touched = {(bd.memory, task.channel) for own in rounds for task in own for bd in task.bds}
    ways = {(memory, channel.direction) for memory, channel in touched if isinstance(channel, Channel)}
    if len(waits) < 2 or any(memory.kind != "argument" or (memory, not way) in ways for memory, way in ways):
        return []
    for first, second in pairwise(rounds):
        pushes, bds = Counter[Channel](), Counter[tuple[int, int]]()
        for task in (*first, *second):
            assert isinstance(task.channel, Channel)
            pushes[task.channel] += 1
            bds[task.channel.tile] += len(task.chain)
        is_crowded = max(bds.values(), default=0) > machine.device.resources[TileKind.SHIM].descriptors
        if is_crowded or any(count > queue_depth(machine.device, channel) for channel, count in pushes.items()):
            return []
    return waits
