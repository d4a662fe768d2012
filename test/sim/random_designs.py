"""Seeded random designs, as specs for the reference and as MLIR."""

import random
from collections import Counter, defaultdict

from sim.reference import Core, Fifo, Link, Push, Spec, Wait, objects_at, shares_memory, shim_end

WORDS_PER_UNIT = 8
BUFFER_UNITS = 1024


class _Builder:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.spec = Spec()
        #: The fifos that still need a consumer, and how many objects each should carry.
        self.loose, self.counts = [], {}
        self.core_tiles = self.rng.sample([(column, row) for column in range(2) for row in range(2, 6)], 8)

    def chance(self, share):
        return self.rng.random() < share

    def fifo(self, tile, units, count):
        fifo = Fifo(f"f{len(self.spec.fifos)}", [tile], units)
        self.spec.fifos.append(fifo)
        self.counts[fifo.name] = max(count, 1)
        self.loose += [fifo] * (2 if self.chance(0.15) else 1)
        return fifo

    def take(self, fifos, tile):
        for fifo in fifos:
            self.loose.remove(fifo)
            fifo.tiles.append(tile)

    def some(self, fifos):
        distinct = list({fifo.name: fifo for fifo in fifos}.values())
        return self.rng.sample(distinct, min(len(distinct), self.rng.choice([1, 2])))

    def add_core(self, first=()):
        tile, ins = self.core_tiles.pop(), list(first) or self.some(self.loose)
        self.take(ins, tile)
        windows = [self.rng.choice([(1, 1)] * 6 + [(2, 1), (3, 1), (2, 2)]) for _ in ins]
        turns = min((self.counts[fifo.name] - n) // step + 1 for fifo, (n, step) in zip(ins, windows, strict=True))
        uses = list(zip(ins, windows, strict=True))
        for _ in range(self.rng.choice([1, 1, 1, 2])):
            n = self.rng.choice([1, 1, 1, 2])
            uses.append((self.fifo(tile, self.rng.choice([2, 4]), turns * n), (n, n)))
        acquires = [("acquire", fifo, n) for fifo, (n, _) in self.rng.sample(uses, len(uses))]
        releases = [("release", fifo, n) for fifo, (_, n) in self.rng.sample(uses, len(uses))]
        body = acquires + releases
        if self.chance(0.15):
            body = [op for _, fifo, _ in acquires for op in body if op[1] is fifo]
        finite = max(1, turns + self.rng.choice([0] * 8 + [-1, 1]))
        self.spec.cores.append(Core(tile, finite if self.chance(0.3) else None, body))

    def add_link(self):
        tile = (len(self.spec.links), 1)
        if not (ins := self.some(fifo for fifo in self.loose if all(row != 1 for _, row in fifo.tiles))):
            return
        self.take(ins, tile)
        units, count = sum(fifo.units for fifo in ins), min(self.counts[fifo.name] for fifo in ins)
        parts = 2 if len(ins) == 1 and units % 2 == 0 and self.chance(0.5) else 1
        self.spec.links.append(Link(tile, ins, [self.fifo(tile, units // parts, count) for _ in range(parts)]))

    def array(self, scale):
        count = self.rng.randint(3, 10 * scale)
        for _ in range(self.rng.choice([1, 1, 2])):
            self.fifo((0, 0), self.rng.choice([2, 4]), count)
        for _ in range(self.rng.randint(1, 3)):
            self.add_link() if self.chance(0.4) else self.add_core()
        drained = 0
        while self.loose:
            fifo = self.loose[0]
            if all(row for _, row in fifo.tiles):
                self.take([fifo], (drained // 2, 0))
                drained += 1
            elif self.core_tiles:
                self.add_core([fifo])
            else:
                self.loose.remove(fifo)
        for fifo in self.spec.fifos:
            depths = [self.rng.choice([1, 2, 2, 3, 3, 4, 4]) for _ in fifo.tiles]
            fifo.depth = depths if self.chance(0.3) else depths[0]

    def pushes(self, fifo, buffer, start, rounds):
        units = self.counts[fifo.name] * fifo.units
        if self.chance(0.06):
            units = max(1, units + self.rng.choice([-fifo.units, fifo.units, -1]))
        grain = 1 if self.chance(0.15) else fifo.units
        ends = sorted({-(-units * (index + 1) // rounds) // grain * grain for index in range(rounds - 1)} | {0, units})
        token = bool(shim_end(fifo)) or self.chance(0.3)
        return [Push(fifo, buffer, start + ends[i], ends[i + 1] - ends[i], 0, token) for i in range(len(ends) - 1)]

    def sequence(self):
        rounds, is_in_place = self.rng.choice([1, 1, 2, 3, 5, 6, 8]), self.chance(0.25)
        lanes = []
        for index, fifo in enumerate(each for each in self.spec.fifos if any(row == 0 for _, row in each.tiles)):
            overlaps = is_in_place and self.chance(0.7)
            start = self.rng.choice([0, 0, 0, 2, 6]) if overlaps else 0
            own_rounds = rounds if self.chance(0.8) else self.rng.randint(1, 6)
            lanes.append(self.pushes(fifo, 0 if overlaps else index + 1, start, own_rounds))
        self.rng.shuffle(lanes)
        # A push comes at its share of its lane, and its wait some rounds later.
        lag, jitter = self.rng.choice([0, 1, 2, 3, 9]), self.rng.choice([0, 0, 0, 0.3])
        timed = []
        for lane in lanes:
            for index, push in enumerate(lane):
                time = index / len(lane)
                timed.append((time, push))
                if push.token != self.chance(0.02):
                    delay = (lag + 0.9) / len(lane) + self.rng.uniform(-jitter, jitter)
                    timed.append((time + delay, Wait(push.fifo)))
        ids, used = self.rng.choice([3, 4, 6, 8, 16, 16, 16]), 0
        for _, step in sorted(timed, key=lambda each: each[0]):
            if isinstance(step, Push):
                step, used = step._replace(bd=used % ids), used + 1
            self.spec.steps.append(step)


def random_spec(seed, scale=1):
    builder = _Builder(seed)
    builder.array(scale)
    builder.sequence()
    return builder.spec


def _tile(tile):
    return f"%t{tile[0]}_{tile[1]}"


def _memref(units):
    return f"memref<{units * WORDS_PER_UNIT}xi32>"


def _core(core, lines_of):
    yield f"aie.core({_tile(core.tile)}) {{"
    yield from (f"%c{n} = arith.constant {n} : index" for n in (0, 1))
    yield f"%end = arith.constant {core.turns or 2**32 - 1} : index"
    yield "scf.for %i = %c0 to %end step %c1 {"
    yield from lines_of(core)
    yield from ("}", "aie.end", "}")


def _fifo_uses(core):
    for verb, fifo, count in core.body:
        use = f"aie.objectfifo.{verb} @{fifo.name}({'Consume' if fifo.tiles.index(core.tile) else 'Produce'}, {count})"
        yield f"%{fifo.name} = {use} : !aie.objectfifosubview<{_memref(fifo.units)}>" if verb == "acquire" else use


def _design(spec, array):
    tiles = sorted({tile for fifo in spec.fifos for tile in fifo.tiles})
    lines = ["aie.device(npu2) {", *(f"{_tile(tile)} = aie.tile{tile}" for tile in tiles), *array]
    whole = _memref(BUFFER_UNITS)
    buffers = 1 + max(step.buffer for step in spec.steps if isinstance(step, Push))
    lines.append(f"aie.runtime_sequence({', '.join(f'%b{n}: {whole}' for n in range(buffers))}) {{")
    for step in spec.steps:
        if isinstance(step, Wait):
            lines.append(f"aiex.npu.dma_wait {{symbol = @{step.fifo.name}}}")
            continue
        view = f"[0, 0, 0, {step.offset * WORDS_PER_UNIT}][1, 1, 1, {step.units * WORDS_PER_UNIT}][0, 0, 0, 1]"
        fields = f"id = {step.bd} : i64, issue_token = {str(step.token).lower()}, metadata = @{step.fifo.name}"
        lines.append(f"aiex.npu.dma_memcpy_nd(%b{step.buffer}{view}) {{{fields}}} : {whole}")
    return "\n".join([*lines, "}", "}", ""])


def with_object_fifos(spec):
    lines = []
    for fifo in spec.fifos:
        producer, *consumers = map(_tile, fifo.tiles)
        depth = fifo.depth if isinstance(fifo.depth, list) else f"{fifo.depth} : i32"
        ends = f"{producer}, {{{', '.join(consumers)}}}, {depth}"
        lines.append(f"aie.objectfifo @{fifo.name}({ends}) : !aie.objectfifo<{_memref(fifo.units)}>")
    for _, *sides in spec.links:
        names = [", ".join(f"@{fifo.name}" for fifo in side) for side in sides]
        offsets = [[0, side[0].units * WORDS_PER_UNIT] if side[1:] else [] for side in sides]
        lines.append(f"aie.objectfifo.link [{names[0]}] -> [{names[1]}]({offsets[0]} {offsets[1]})")
    for core in spec.cores:
        lines += _core(core, _fifo_uses)
    return _design(spec, lines)


class _Lowering:
    """The same design in buffers, locks, descriptors and flows."""

    def __init__(self, spec):
        self.spec = spec
        self.lines, self.rings, self.ports = [], defaultdict(list), Counter()
        #: The name of the pool of each core's end.
        self.pools = {}

    def pool(self, name, tile, depth, units):
        self.lines += [f"%{name}_{n} = aie.buffer({_tile(tile)}) : {_memref(units)}" for n in range(depth)]
        for state, start in (("free", depth), ("full", 0)):
            self.lines.append(f"%{name}_{state} = aie.lock({_tile(tile)}) {{init = {start} : i32}}")
        return name, depth, units

    def parts_at(self, fifo, at, in_links):
        if (fifo.name, fifo.tiles[at]) in in_links:
            return in_links[fifo.name, fifo.tiles[at]]
        pool = self.pool(f"{fifo.name}_{at}", fifo.tiles[at], objects_at(self.spec, fifo, at), fifo.units)
        self.pools[fifo.name, fifo.tiles[at]] = pool[0]
        return [pool]

    def add_fifos(self):
        in_links = {}
        for tile, ins, outs in self.spec.links:
            owner = outs[0] if ins[1:] else ins[0]
            depth = objects_at(self.spec, owner, owner.tiles.index(tile))
            parts = [self.pool(f"link_{each.name}", tile, depth, each.units) for each in max(ins, outs, key=len)]
            for side in (ins, outs):
                in_links |= {(fifo.name, tile): [parts[n]] if side[1:] else parts for n, fifo in enumerate(side)}
        for fifo in self.spec.fifos:
            if shares_memory(fifo):
                # Of two neighbours in a row, the eastern one reaches the memory of the western.
                name, *_ = self.pool(fifo.name, min(fifo.tiles), objects_at(self.spec, fifo, 0), fifo.units)
                self.pools |= {(fifo.name, tile): name for tile in fifo.tiles}
                continue
            ends = []
            for at, tile in enumerate(fifo.tiles):
                way = "S2MM" if at else "MM2S"
                number, self.ports[tile, way] = self.ports[tile, way], self.ports[tile, way] + 1
                ends.append(f"{_tile(tile)}, DMA : {number}")
                if tile[1]:
                    self.rings[tile].append((way, number, self.parts_at(fifo, at, in_links)))
                else:
                    self.lines.append(f"aie.shim_dma_allocation @{fifo.name}({_tile(tile)}, {way}, {number})")
            self.lines += [f"aie.flow({ends[0]}, {end})" for end in ends[1:]]

    def dmas(self, tile):
        yield f"aie.{'memtile_dma' if tile[1] == 1 else 'mem'}({_tile(tile)}) {{"
        yield "%one = arith.constant 1 : i32"
        for way, number, parts in self.rings[tile]:
            label, (takes, gives) = f"^{way}{number}", ("free", "full") if way == "S2MM" else ("full", "free")
            ring = [(name, n, units) for n in range(parts[0][1]) for name, _, units in parts]
            yield f"aie.dma_start({way}, {number}, {label}_0, {label}_end)"
            for at, (name, n, units) in enumerate(ring):
                yield f"{label}_{at}:"
                yield f"aie.use_lock(%{name}_{takes}, AcquireGreaterEqual, %one)"
                yield f"aie.dma_bd(%{name}_{n} : {_memref(units)} offset = 0 len = {units * WORDS_PER_UNIT})"
                yield f"aie.use_lock(%{name}_{gives}, Release, %one)"
                yield f"aie.next_bd {label}_{(at + 1) % len(ring)}"
            yield f"{label}_end:"
        yield from ("aie.end", "}")

    def lock_uses(self, core):
        yield "%is_first = arith.cmpi eq, %i, %c0 : index"
        released = {fifo.name: count for verb, fifo, count in core.body if verb == "release"}
        for at, (verb, fifo, count) in enumerate(core.body):
            name = self.pools[fifo.name, core.tile]
            takes, gives = ("full", "free") if fifo.tiles.index(core.tile) else ("free", "full")
            yield f"%n{at} = arith.constant {count} : i32"
            if verb == "release":
                yield f"aie.use_lock(%{name}_{gives}, Release, %n{at})"
                continue
            # After the first turn, a window takes only as many as it has let go.
            yield f"%again{at} = arith.constant {released[fifo.name]} : i32"
            yield f"%more{at} = arith.select %is_first, %n{at}, %again{at} : i32"
            yield f"aie.use_lock(%{name}_{takes}, AcquireGreaterEqual, %more{at})"


def with_locks(spec):
    lowering = _Lowering(spec)
    lowering.add_fifos()
    dmas = [line for tile in lowering.rings for line in lowering.dmas(tile)]
    cores = [line for core in spec.cores for line in _core(core, lowering.lock_uses)]
    return _design(spec, lowering.lines + dmas + cores)
