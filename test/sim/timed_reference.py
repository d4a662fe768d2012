"""The naive model with a clock: all actors do what they can now, and then time moves on to the next that wakes."""

import itertools
from collections import defaultdict
from typing import NamedTuple

from sim.reference import Run, Wait


class Costs(NamedTuple):
    launch: int
    #: Of a push or a wait.
    instruction: int
    task: int
    #: Of 32 bytes in a stream.
    unit: int
    #: A core calls a kernel before each release.
    kernel: int


class TimedRun(Run):
    def __init__(self, spec, costs):
        self.costs, self.now, self.alarms = costs, 0, set()
        super().__init__(spec, slack=0, works_on_copy=0, read_ahead=0)

    def sleep(self, time):
        self.alarms.add(until := self.now + time)
        yield True
        while self.now < until:
            yield False

    def send(self, fifo, units):
        ends = [(fifo.name, at) for at in range(1, len(fifo.tiles))]
        while units:
            while not (piece := min(units, *(self.asked[end] for end in ends))):
                yield False
            yield from self.sleep(piece * self.costs.unit)
            for end in ends:
                self.asked[end] -= piece
            units -= piece
            yield True

    def move(self, fifo, at, units):
        if at:
            self.asked[fifo.name, at] = units
            yield True
            while self.asked[fifo.name, at]:
                yield False
        else:
            yield from self.send(fifo, units)

    def dma(self, fifo, at, parts):
        takes, gives = ("free", "full") if at else ("full", "free")
        for turn, (pool, units) in enumerate(itertools.cycle(parts)):
            while not vars(pool)[takes]:
                yield False
            vars(pool)[takes] -= 1
            if not turn:
                yield from self.sleep(self.costs.task)
            yield from self.move(fifo, at, units)
            vars(pool)[gives] += 1
            yield True

    def shim(self, fifo, at):
        queue = self.queues[fifo.name]
        while True:
            while not queue:
                yield False
            push = queue.popleft()
            yield from self.sleep(self.costs.task)
            yield from self.move(fifo, at, push.units)
            self.tokens[fifo.name] += push.token
            yield True

    def core(self, core):
        held = defaultdict(int)
        for _ in itertools.count() if core.turns is None else range(core.turns):
            for verb, fifo, count in core.body:
                at = fifo.tiles.index(core.tile)
                levels = vars(self.pools[fifo.name, at])
                takes, gives = ("full", "free") if at else ("free", "full")
                if verb == "acquire":
                    while levels[takes] < (more := max(0, count - held[fifo.name])):
                        yield False
                    levels[takes] -= more
                    held[fifo.name] += more
                else:
                    yield from self.sleep(self.costs.kernel)
                    levels[gives] += count
                    held[fifo.name] -= count
                yield True

    def host(self):
        yield from self.sleep(self.costs.launch)
        for step in self.spec.steps:
            yield from self.sleep(self.costs.instruction)
            if isinstance(step, Wait):
                while not self.tokens[step.fifo.name]:
                    yield False
                self.tokens[step.fifo.name] -= 1
            else:
                self.queues[step.fifo.name].append(step)
        self.host_done = True
        yield True


def reference_time(spec, costs):
    """None if the sequence does not end."""
    run = TimedRun(spec, costs)
    while not run.host_done:
        if not sum(next(actor, False) for actor in run.actors):
            if not (alarms := {each for each in run.alarms if each > run.now}):
                return None
            run.now, run.alarms = min(alarms), alarms
    return run.now
