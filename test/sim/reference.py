"""A naive model of the hardware that shares nothing with aiefold: it makes one small step at a time, in any order.

Sizes are in units of 32 bytes, which is also the most that a stream may hold.
"""

import itertools
import random
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

QUEUE_DEPTH = 4
#: What a shim may have read that is not yet in its stream.
MOST_READ_AHEAD = 200


@dataclass
class Fifo:
    name: str
    #: The producer's tile, then the consumers'.
    tiles: list
    units: int
    #: One for all ends, or a list.
    depth: int | list = 2


class Link(NamedTuple):
    tile: tuple
    ins: list
    outs: list


class Core(NamedTuple):
    tile: tuple
    #: None for ever.
    turns: int | None
    #: Each is ("acquire" or "release", fifo, count).
    body: list


class Push(NamedTuple):
    fifo: Fifo
    buffer: int
    offset: int
    units: int
    bd: int
    token: bool


class Wait(NamedTuple):
    fifo: Fifo


@dataclass
class Spec:
    fifos: list = field(default_factory=list)
    links: list = field(default_factory=list)
    cores: list = field(default_factory=list)
    steps: list = field(default_factory=list)


class Result(NamedTuple):
    #: The first thing that went wrong.
    failure: str | None
    #: Whose write each read saw, and who wrote each place last. It differs between schedules only by a race.
    history: frozenset


def shim_end(fifo):
    return next(at for at, tile in enumerate(fifo.tiles) if tile[1] == 0)


def shares_memory(fifo):
    (column, row), (other_column, other_row), *others = fifo.tiles
    return not others and min(row, other_row) >= 2 and abs(column - other_column) + abs(row - other_row) == 1


def objects_at(spec, fifo, at):
    if isinstance(fifo.depth, list):
        return fifo.depth[at]
    bodies = [core.body for core in spec.cores if core.tile == fifo.tiles[at]]
    widest = max((n for body in bodies for verb, used, n in body if verb == "acquire" and used is fifo), default=0)
    if not widest or shares_memory(fifo) or widest == fifo.depth == 1:
        return fifo.depth
    return widest + 1


class Pool:
    def __init__(self, depth):
        self.free, self.full = depth, 0


class Run:
    """Each actor is a generator that yields whether it has just done something."""

    def __init__(self, spec, slack, works_on_copy, read_ahead):
        self.spec, self.slack, self.works_on_copy, self.read_ahead = spec, slack, works_on_copy, read_ahead
        self.in_shim = defaultdict(int)
        self.failure = None
        self.host_done = False
        self.queues, self.tokens = defaultdict(deque), defaultdict(int)
        self.in_stream, self.asked = defaultdict(int), defaultdict(int)
        self.written, self.seen = {}, set()
        self.actors, self.pools = [self.host()], {}
        for link in spec.links:
            self.add_link(link)
        for fifo in spec.fifos:
            self.add_fifo(fifo)
        self.actors += map(self.core, spec.cores)

    def add_link(self, link):
        owner = link.outs[0] if len(link.ins) > 1 else link.ins[0]
        depth = objects_at(self.spec, owner, owner.tiles.index(link.tile))
        parts = [(Pool(depth), fifo.units) for fifo in max(link.ins, link.outs, key=len)]
        for side in (link.ins, link.outs):
            for index, fifo in enumerate(side):
                self.actors.append(self.dma(fifo, fifo.tiles.index(link.tile), [parts[index]] if side[1:] else parts))

    def add_fifo(self, fifo):
        if shares_memory(fifo):
            self.pools[fifo.name, 0] = self.pools[fifo.name, 1] = Pool(objects_at(self.spec, fifo, 0))
            return
        for at, (_, row) in enumerate(fifo.tiles):
            if row == 0:
                self.actors += [self.shim(fifo, at), *([] if at else [self.shim_buffer(fifo)])]
            elif row > 1:
                pool = self.pools[fifo.name, at] = Pool(objects_at(self.spec, fifo, at))
                self.actors.append(self.dma(fifo, at, [(pool, fifo.units)]))

    def send(self, fifo):
        ends = [(fifo.name, at) for at in range(1, len(fifo.tiles))]
        while any(self.in_stream[end] >= self.asked[end] + self.slack for end in ends):
            yield False
        for end in ends:
            self.in_stream[end] += 1

    def receive(self, fifo, at, units):
        self.asked[fifo.name, at] = units
        yield True
        for _ in range(units):
            while not self.in_stream[fifo.name, at]:
                yield False
            self.in_stream[fifo.name, at] -= 1
            self.asked[fifo.name, at] -= 1
            yield True

    def dma(self, fifo, at, parts):
        for pool, units in itertools.cycle(parts):
            while not (pool.free if at else pool.full):
                yield False
            if at:
                pool.free -= 1
                yield from self.receive(fifo, at, units)
                pool.full += 1
            else:
                pool.full -= 1
                for _ in range(units):
                    yield from self.send(fifo)
                    yield True
                pool.free += 1
            yield True

    def shim(self, fifo, at):
        queue = self.queues[fifo.name]
        while True:
            while not queue:
                yield False
            number, push = queue[0]
            for place in ((push.buffer, push.offset + unit) for unit in range(push.units)):
                if at:
                    yield from self.receive(fifo, at, 1)
                    self.written[place] = number
                else:
                    yield True
                    while self.read_ahead and self.in_shim[fifo.name] == self.read_ahead:
                        yield False
                    if self.read_ahead:
                        self.in_shim[fifo.name] += 1
                    else:
                        yield from self.send(fifo)
                    self.seen.add((number, place, self.written.get(place)))
            queue.popleft()
            self.tokens[fifo.name] += push.token
            yield True

    def shim_buffer(self, fifo):
        while True:
            while not self.in_shim[fifo.name]:
                yield False
            yield from self.send(fifo)
            self.in_shim[fifo.name] -= 1
            yield True

    def core(self, core):
        held = defaultdict(int)
        for _ in itertools.count() if core.turns is None else range(core.turns):
            for verb, fifo, count in core.body:
                at = fifo.tiles.index(core.tile)
                pool = self.pools[fifo.name, at]
                takes, gives = ("full", "free") if at else ("free", "full")
                if verb == "acquire":
                    more = max(0, count - held[fifo.name])
                    while getattr(pool, takes) < more:
                        yield False
                    setattr(pool, takes, getattr(pool, takes) - more)
                    held[fifo.name] += more
                else:
                    setattr(pool, gives, getattr(pool, gives) + count)
                    held[fifo.name] -= count
                yield True

    def overwrites(self, push):
        tile = push.fifo.tiles[shim_end(push.fifo)]
        for queue in self.queues.values():
            for _, other in list(queue)[self.works_on_copy :]:
                is_same_bd = other.bd == push.bd and other.fifo.tiles[shim_end(other.fifo)] == tile
                if is_same_bd and other[1:4] != push[1:4]:
                    return True
        return False

    def host(self):
        for number, step in enumerate(self.spec.steps):
            name = step.fifo.name
            if isinstance(step, Wait):
                while not self.tokens[name]:
                    yield False
                self.tokens[name] -= 1
            elif self.overwrites(step):
                self.failure = "rewritten"
            elif len(self.queues[name]) == QUEUE_DEPTH:
                self.failure = "dropped"
            else:
                self.queues[name].append((number, step))
            yield True
        self.host_done = True
        if any(shim_end(push.fifo) for queue in self.queues.values() for _, push in queue):
            self.failure = "unwritten"
        yield True

    def ends_inside_an_object(self):
        pushes = [step for step in self.spec.steps if isinstance(step, Push)]
        return any(sum(push.units for push in pushes if push.fifo is fifo) % fifo.units for fifo in self.spec.fifos)

    def result(self):
        failure = self.failure
        if failure is None and not self.host_done:
            failure = "hang"
        elif failure is None and self.ends_inside_an_object():
            failure = "partial"
        elif failure is None and any([*self.queues.values(), *self.in_shim.values()]):
            failure = "left over"
        return Result(failure, frozenset(self.seen | set(self.written.items())))


def run(spec, seed, read_ahead=MOST_READ_AHEAD):
    """Each actor has a rank, and steps only when all before it are stuck. Some schedules change the ranks often."""
    rng = random.Random(seed)
    state = Run(spec, slack=seed // 3 % 2, works_on_copy=seed // 6 % 2, read_ahead=seed // 12 % 2 * read_ahead)
    host, *others = state.actors
    restlessness = rng.choice([0, 0, 0.05, 1])
    order = None
    while state.failure is None:
        if order is None or rng.random() < restlessness:
            rng.shuffle(others)
            order = list(others)
            order.insert((0, len(order), rng.randint(0, len(order)))[seed % 3], host)
        if not any(next(actor, False) for actor in order):
            break
    return state.result()
