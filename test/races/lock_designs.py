"""Seeded designs of buffers, locks and BD rings, and a naive model that moves one word at a time. Neither uses aiefold.

One or two channels fill the slots of @x, one or two cores copy them to those of @y, and one or two channels send these.
So the output must be the input. Most designs then get one change, which may or may not be a fault.
"""

import itertools
import random
from collections import deque

WORDS, TURNS, LAUNCHES = 4, 6, 3


class LockDesign:
    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        self.slots = {name: rng.choice([1, 2, 2, 3]) for name in "xy"}
        self.inputs, self.cores, self.outputs = (rng.choice([1, 1, 2]) for _ in range(3))
        self.rounds = rng.choice([1, 1, 2, TURNS])
        self.uses_loops, self.locks = rng.random() < 0.5, {}
        fills, takes = self.hand_over("x", self.inputs, self.cores, dma=0)
        gives, drains = self.hand_over("y", self.cores, self.outputs, dma=1)
        self.rings = [
            (
                sends,
                [
                    [*acquires, ("move", name, slot, *_part(at, len(side))), *releases]
                    for slot in range(self.slots[name])
                ],
            )
            for sends, name, side in ((False, "x", fills), (True, "y", drains))
            for at, (acquires, releases) in enumerate(side)
        ]
        self.programs = [
            [
                step
                for turn in range(TURNS)
                for step in (
                    *x[0],
                    *y[0],
                    ("copy", turn % self.slots["x"], turn % self.slots["y"], *_part(at, self.cores)),
                    *x[1],
                    *y[1],
                )
            ]
            for at, (x, y) in enumerate(zip(takes, gives, strict=True))
        ]
        if rng.random() < 0.6:
            self.change()

    def hand_over(self, name, producers, consumers, dma):
        """For each producer and each consumer, its acquires and its releases. A BD has one of each."""
        counts, slots = (producers, consumers), self.slots[name]
        if counts[dma] >= counts[1 - dma] and self.rng.random() < 0.7:
            pairs = [(at % producers, at % consumers) for at in range(max(counts))]
            is_counted = counts == (2, 1) and self.rng.random() < 0.5
            sides = [[([], []) for _ in range(count)] for count in counts]
            for at, (producer, consumer) in enumerate(pairs):
                free, full = f"{name}_free{at}", f"{name}_full{0 if is_counted else at}"
                self.locks |= {free: slots, full: 0}
                for (acquires, releases), takes, gives in (
                    (sides[0][producer], free, full),
                    (sides[1][consumer], full, free),
                ):
                    acquires.append(("acquire", takes, 1))
                    releases.append(("release", gives, 1))
            return sides
        free, full, most = f"{name}_free", f"{name}_full", max(counts)
        self.locks |= {free: slots * most, full: 0}
        return [
            [([("acquire", takes, most // count)], [("release", gives, most // count)])] * count
            for count, takes, gives in ((producers, free, full), (consumers, full, free))
        ]

    def change(self):
        rng, program = self.rng, self.rng.choice(self.programs)
        at = rng.choice([at for at, step in enumerate(program) if step[0] == "copy"])
        match rng.choice(["initial", "move", "move", "slot", "part"]):
            case "initial":
                lock = rng.choice([each for each in self.locks if "free" in each])
                self.locks[lock] = max(1, self.locks[lock] + rng.choice([-1, 1]))
            case "move":
                program.insert(max(0, at + rng.choice([-2, -1, 1, 2])), program.pop(at))
            case "slot":
                program[at] = ("copy", *(rng.randrange(self.slots[name]) for name in "xy"), *program[at][3:])
            case "part":
                program[at] = (*program[at][:3], 0, WORDS)

    def text(self):
        slot_type = f"memref<{WORDS}xi32>"
        lines = ["aie.device(npu2) {", "%shim = aie.tile(0, 0)", "%t0 = aie.tile(0, 2)", "%t1 = aie.tile(0, 3)"]
        for name in (f"{name}{slot}" for name, count in self.slots.items() for slot in range(count)):
            lines.append(f'%{name} = aie.buffer(%t0) {{sym_name = "{name}"}} : {slot_type}')
        lines += [
            f'%{name} = aie.lock(%t0) {{init = {n} : i32, sym_name = "{name}"}}' for name, n in self.locks.items()
        ]
        mem, sequence = [], []
        for at, (sends, ring) in enumerate(self.rings):
            channel, ends = at - self.inputs * sends, ("%t0", "%shim") if sends else ("%shim", "%t0")
            lines.append(f"aie.flow({ends[0]}, DMA : {channel}, {ends[1]}, DMA : {channel})")
            lines.append(f"aie.shim_dma_allocation @c{at}(%shim, {'S2MM' if sends else 'MM2S'}, {channel})")
            mem.append(f"%s{at} = aie.dma_start({'MM2S' if sends else 'S2MM'}, {channel}, ^b{at}_0, ^next{at})")
            for slot, (acquire, (_, name, _, start, count), release) in enumerate(ring):
                mem += [
                    f"^b{at}_{slot}:",
                    _lock_op(*acquire),
                    f"aie.dma_bd(%{name}{slot} : {slot_type}, {start}, {count})",
                ]
                mem += [_lock_op(*release), f"aie.next_bd ^b{at}_{(slot + 1) % len(ring)}"]
            mem.append(f"^next{at}:")
        lines += ["%mem = aie.mem(%t0) {", *mem, "aie.end", "}"]
        for at, program in enumerate(self.programs):
            lines += [
                f"%core{at} = aie.core(%t{at}) {{",
                *(f"%c{n} = arith.constant {n} : index" for n in (*range(WORDS + 1), 2**32)),
            ]
            lines.append(f"scf.for %turn = %c0 to %c{2**32} step %c1 {{")
            for n, (kind, *facts) in enumerate(program):
                lines += self._copy(n, slot_type, *facts) if kind == "copy" else [_lock_op(kind, *facts)]
            lines += ["}", "aie.end", "}"]
        host_type, turns = f"memref<{TURNS * WORDS}xi32>", TURNS // self.rounds
        for first in range(0, TURNS, turns):
            for at, (sends, [[_, (*_, start, count), _], *_]) in enumerate(self.rings):
                pattern = f"[0, 0, {first}, {start}][1, 1, {turns}, {count}][0, 0, {WORDS}, 1]"
                sequence.append(
                    f"aiex.npu.dma_memcpy_nd(%{'ab'[sends]}{pattern}) {{id = {at}, metadata = @c{at}}} : {host_type}"
                )
            sequence += [f"aiex.npu.dma_wait {{symbol = @c{at}}}" for at, ring in enumerate(self.rings) if ring[0]]
        return "\n".join(
            [*lines, f"aie.runtime_sequence(%a: {host_type}, %b: {host_type}) {{", *sequence, "}", "}", ""]
        )

    def _copy(self, n, slot_type, x, y, start, count):
        if self.uses_loops:
            body = [f"%v = memref.load %x{x}[%i] : {slot_type}", f"memref.store %v, %y{y}[%i] : {slot_type}"]
            return [f"scf.for %i = %c{start} to %c{start + count} step %c1 {{", *body, "}"]
        view = f"memref<{count}xi32, strided<[1], offset: {start}>>"
        views = [
            f"%{name}_{n} = memref.subview %{name}[{start}] [{count}] [1] : {slot_type} to {view}"
            for name in (f"x{x}", f"y{y}")
        ]
        return [*views, f"memref.copy %x{x}_{n}, %y{y}_{n} : {view} to {view}"]

    def run(self, timing):
        """The words that some launches give, or "hang". A part steps only when all before it in an order are stuck."""
        rng, state = random.Random(timing), _Hardware(self)
        restlessness = rng.choice([0, 0, 0.05, 0.5])
        for launch in range(LAUNCHES):
            state.is_done, order = False, [state.sequence(launch), *state.actors]
            rng.shuffle(order)
            while any(next(actor, False) for actor in order):
                if rng.random() < restlessness:
                    rng.shuffle(order)
            if not state.is_done:
                return "hang"
        return tuple(state.output)


def _part(at, count):
    return at * WORDS // count, WORDS // count


def _lock_op(kind, lock, count):
    return f"aie.use_lock(%{lock}, {'Release' if kind == 'release' else 'AcquireGreaterEqual'}, {count})"


class _Hardware:
    """Each part is a generator that yields whether it has just done something."""

    def __init__(self, design):
        self.design, self.locks = design, dict(design.locks)
        self.memory = {name: [[0] * WORDS for _ in range(count)] for name, count in design.slots.items()}
        self.output = [None] * (LAUNCHES * TURNS * WORDS)
        #: For each ring, the host's addresses that are yet to move. A word of the input is its address.
        self.queues = [deque() for _ in design.rings]
        steps = [[step for bd in ring for step in bd] for _, ring in design.rings]
        self.actors = [*map(self.part, steps, self.queues), *map(self.part, design.programs, itertools.repeat(None))]

    def part(self, steps, queue):
        for kind, *facts in itertools.cycle(steps):
            if kind == "acquire":
                while self.locks[facts[0]] < facts[1]:
                    yield False
            if kind in ("acquire", "release"):
                self.locks[facts[0]] += facts[1] if kind == "release" else -facts[1]
                yield True
                continue
            first, second, start, count = facts
            for word in range(start, start + count):
                while kind == "move" and not queue:
                    yield False
                if kind == "copy":
                    self.memory["y"][second][word] = self.memory["x"][first][word]
                elif first == "x":
                    self.memory["x"][second][word] = queue.popleft()
                else:
                    self.output[queue.popleft()] = self.memory["y"][second][word]
                yield True

    def sequence(self, launch):
        design, turns = self.design, TURNS // self.design.rounds
        for first in range(launch * TURNS, (launch + 1) * TURNS, turns):
            for queue, (_, [[_, (*_, start, count), _], *_]) in zip(self.queues, design.rings, strict=True):
                queue += [
                    turn * WORDS + word for turn in range(first, first + turns) for word in range(start, start + count)
                ]
                yield True
            while any(self.queues[design.inputs :]):
                yield False
        self.is_done = True
