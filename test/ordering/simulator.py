"""A naive model of the hardware, with data: one actor moves one word at a time. It shares no code with aiefold.

It knows what `designs` writes, and all that a runtime sequence may become. Any other op raises NotImplementedError.
"""

import itertools
import random
import re
from collections import Counter, defaultdict, deque

from ordering.reading import (
    FaultError,
    Push,
    RtpWrite,
    SetLock,
    ShimEnd,
    Wait,
    WriteBd,
    device_ops,
    executed,
    sequence_steps,
)

QUEUE_DEPTH = 4
CASCADE_ENTRIES = 4
STREAM_WORDS = 8
READ_AHEAD_WORDS = 1580
MOST_RUNS = 256


def _words(type_text):
    return int(re.search(r"memref<(\d+)x[if]32>", type_text)[1])


class Design:
    def __init__(self, text):
        self.ops = defaultdict(list)
        for op in device_ops(text):
            self.ops[op.name].append(op)
        [self.sequence] = self.ops["aie.runtime_sequence"]
        self.constants = {}
        list(executed(self.ops["arith.constant"], self.constants))
        # The generator has no more logical shims than one tile serves, and so mlir-aie places them on one.
        self.shims = {op.result: op.text for op in self.ops["aie.tile"] if op.number(", ") == 0}
        self.shims |= {op.result: "placed" for op in self.ops["aie.logical_tile"] if "Shim" in op.text}
        self.shim_ends = {
            op.symbols[0]: ShimEnd(self.shims[tile], tile == op.operands[0])
            for op in self.ops["aie.objectfifo"]
            for tile in op.operands
            if tile in self.shims
        }
        self.steps, self.fault, self.queue_depth = [], None, QUEUE_DEPTH
        try:
            self.steps += sequence_steps(self.sequence, self.shim_ends, self.constants)
        except FaultError as error:
            self.fault = str(error)

    def run(self, timing, one_buffer=()):
        """The host's buffers as the sequence ends, or else "hang" or a fault. `one_buffer` are arguments."""
        if self.fault:
            return self.fault
        rng = random.Random(timing)
        state = _Run(self, one_buffer, stream_words=rng.choice([1, STREAM_WORDS]))
        state.read_ahead_words = rng.choice([0, READ_AHEAD_WORDS])
        try:
            return state.play(rng, timing)
        except FaultError as error:
            return str(error)
        except IndexError:
            return "out of bounds"


def difference(first, second, aliasings, *, timings_per_actor=3, timings_of_first=300):
    """What the second does otherwise, where the first has one result. None if no timing shows any.

    A race of the first may show under few timings, so many must agree before the second is blamed.
    """
    actors = 1 + len(second.ops["aie.core"]) + 2 * len(second.ops["aie.objectfifo"])
    for one_buffer in aliasings:
        expected = first.run(0, one_buffer)
        results = ((timing, second.run(timing, one_buffer)) for timing in range(int(timings_per_actor * actors)))
        timing, result = next((each for each in results if each[1] != expected), (None, None))
        if timing is None or isinstance(expected, str):
            continue
        if all(first.run(each, one_buffer) == expected for each in [timing, *range(1, timings_of_first)]):
            passed = f" with arguments {one_buffer} as one buffer" * bool(one_buffer)
            return f"{result if isinstance(result, str) else 'other bytes'} under timing {timing}{passed}"
    return None


class _Pool:
    """The objects of a fifo on one tile."""

    def __init__(self, depth, words):
        objects = [[0] * words for _ in range(depth)]
        self.ready = {"Produce": deque(objects), "Consume": deque()}
        self.held = {"Produce": None, "Consume": None}

    def acquire(self, port):
        while self.held[port] is None:
            if self.ready[port]:
                self.held[port] = self.ready[port].popleft()
            else:
                yield False
        return self.held[port]

    def release(self, port):
        if self.held[port] is None:
            raise FaultError("an object is released that is not held")
        self.ready["Consume" if port == "Produce" else "Produce"].append(self.held[port])
        self.held[port] = None


def _room(stream, capacity):
    while len(stream) >= capacity:
        yield False


def _take(stream):
    while not stream:
        yield False
    return stream.popleft()


class _Run:
    """Each actor is a generator that yields whether it has just done something."""

    def __init__(self, design, one_buffer, stream_words):
        self.design, self.stream_words, ops = design, stream_words, design.ops
        sizes = map(_words, design.sequence.text.split("%")[1:])
        self.host = [list(range(index << 16, (index << 16) + size)) for index, size in enumerate(sizes, 1)]
        for index in one_buffer:
            self.host[index] = self.host[one_buffer[0]]
        self.values = design.constants | {op.result: [0] * _words(op.text) for op in ops["aie.buffer"]}
        self.buffers = {op.find(r'sym_name = "(\w+)"'): self.values[op.result] for op in ops["aie.buffer"]}
        self.locks = {op.result: op.number("init = ", default=0) for op in ops["aie.lock"]}
        self.lock_of_tile = {op.operands[0]: op.result for op in ops["aie.lock"]}
        self.cascade, self.queues, self.tokens = deque(), defaultdict(deque), Counter()
        self.bds, self.loads, self.pools = {}, Counter(), {}
        self.is_done = False
        self.actors = [self.core(op) for op in ops["aie.core"]]
        for op in ops["aie.objectfifo"]:
            self.add_fifo(op)

    def add_fifo(self, op):
        [name], stream = op.symbols, deque()
        linked = next(
            (link.symbols[0] for link in self.design.ops["aie.objectfifo.link"] if name in link.symbols), name
        )
        depths = [int(each) for each in re.findall(r"(\d+) : i32", op.text)]
        core_tiles = [core.operands[0] for core in self.design.ops["aie.core"]]
        for end, tile in enumerate(op.operands):
            if tile in self.design.shims:
                self.actors.append(self.shim_dma(name, stream, sends=not end))
                continue
            # With one depth for both ends, mlir-aie gives a core one object more than it acquires.
            depth = depths[end] if depths[1:] else min(depths[0], 2) if tile in core_tiles else depths[0]
            pool = self.pools.setdefault((name if tile in core_tiles else linked, tile), _Pool(depth, _words(op.text)))
            self.actors.append(self.tile_dma(pool, stream, sends=not end))

    def play(self, rng, timing):
        """An actor steps only when all before it are stuck. Timings take turns to starve or hurry each one.

        The sequence runs ahead of the others, but for the third turn.
        """
        sequence = self.sequence()
        turn, index = divmod(timing, len(self.actors) + 1)
        chosen, style = [sequence, *self.actors][index], ("starved", "hurried", "starved among all")[turn % 3]
        restlessness = 0 if style == "starved" else rng.choice([0, 0, 0.02, 0.3])
        order = None
        while not self.is_done:
            if order is None or rng.random() < restlessness:
                order = rng.sample(self.actors, len(self.actors))
                order.insert(rng.randint(0, len(order)) if style == "starved among all" else 0, sequence)
                order.remove(chosen)
                order.insert(0 if style == "hurried" else len(order), chosen)
            for actor in order:
                if next(actor, False):
                    break
            else:
                return "hang"
        return tuple(map(tuple, self.host))

    def sequence(self):
        for step in self.design.steps:
            match step:
                case WriteBd(slot, bd):
                    is_in_use = any(slot in task.slots for queue in self.queues.values() for task in queue)
                    if is_in_use and (bd != self.bds[slot] or bd.iteration_stride):
                        raise FaultError("a BD is rewritten while in use")
                    self.bds[slot], self.loads[slot] = bd, 0
                case Push(fifo):
                    if len(self.queues[fifo]) == self.design.queue_depth or step.runs > MOST_RUNS:
                        raise FaultError("a queue overflows")
                    self.queues[fifo].append(step)
                case Wait(fifo):
                    while not self.tokens[fifo]:
                        yield False
                    self.tokens[fifo] -= 1
                case RtpWrite(buffer, index, value):
                    self.buffers[buffer][index] = value
                case SetLock(lock, value):
                    self.locks[lock] = value
            yield True
        self.is_done = True
        yield True

    def places(self, task):
        for _, slot in itertools.product(range(task.runs), task.slots):
            bd = self.bds[slot]
            shift = self.loads[slot] % bd.iterations * bd.iteration_stride
            self.loads[slot] += 1
            yield from ((self.host[bd.argument], address + shift) for address in bd.addresses)

    def shim_dma(self, fifo, stream, sends):
        """A task that sends is done once its last word is read, whether or not anything has taken it."""
        queue = self.queues[fifo]
        while True:
            while not queue:
                yield False
            for buffer, address in self.places(queue[0]):
                yield True
                if sends:
                    yield from _room(stream, self.stream_words + self.read_ahead_words)
                    stream.append(buffer[address])
                else:
                    buffer[address] = yield from _take(stream)
            self.tokens[fifo] += queue.popleft().token
            yield True

    def tile_dma(self, pool, stream, sends):
        port = "Consume" if sends else "Produce"
        while True:
            words = yield from pool.acquire(port)
            for index in range(len(words)):
                if sends:
                    yield from _room(stream, self.stream_words)
                    stream.append(words[index])
                else:
                    words[index] = yield from _take(stream)
                yield True
            pool.release(port)
            yield True

    def core(self, core):
        [tile], values = core.operands, dict(self.values)
        for op in executed(core.body, values):
            given = [values.get(each, each) for each in op.operands]
            match op.name:
                case "aie.objectfifo.acquire" | "aie.objectfifo.release":
                    pool, port = self.pools[op.symbols[0], tile], "Produce" if "Produce" in op.text else "Consume"
                    if op.result:
                        values[op.result] = yield from pool.acquire(port)
                    else:
                        pool.release(port)
                case "aie.objectfifo.subview.access" | "vector.broadcast" | "vector.extract":
                    values[op.result] = given[0]
                case "memref.load":
                    values[op.result] = given[0][given[1]]
                case "memref.store":
                    given[1][given[2]] = given[0] % 2**32
                case "memref.copy":
                    for index in range(len(given[0])):
                        given[1][index] = given[0][index]
                        yield True
                case "aie.use_lock" if "AcquireGreaterEqual" in op.text:
                    yield from self.acquire_lock(*given)
                case "aie.put_cascade":
                    yield from self.put_cascade(given[0])
                case "aie.get_cascade":
                    values[op.result] = yield from _take(self.cascade)
                case "func.call":
                    yield from self.kernel(op.symbols[0], given, tile)
                case _:
                    raise NotImplementedError(op.name)
            yield True

    def acquire_lock(self, lock, count):
        while self.locks[lock] < count:
            yield False
        self.locks[lock] -= count

    def put_cascade(self, value):
        yield from _room(self.cascade, CASCADE_ENTRIES)
        self.cascade.append(value)

    def kernel(self, name, arguments, tile):
        """Its name tells what it does unseen. Each word of its result depends on the order of its operands."""
        if name == "gate":
            yield from self.acquire_lock(self.lock_of_tile[tile], 1)
            return
        inputs = arguments if "put" in name else arguments[:-1]
        for index in range(len(arguments[0])):
            words = [each[index] if isinstance(each, list) else each for each in inputs]
            if "get" in name:
                words.append((yield from _take(self.cascade)))
            if "put" in name:
                yield from self.put_cascade(hash(tuple(words)) % 2**32)
            else:
                arguments[-1][index] = hash(tuple(words)) % 2**32
            yield True
