"""Seeded designs at the edge of one limit, with a little of everything else around it. About half of them build."""

import random

KB = 1024
DEVICES = {"npu1_1col": 1, "npu2_2col": 2, "npu2_3col": 3, "npu1": 4, "npu2": 8}
ROWS = {"ShimNOC": [0], "Mem": [1], "Core": [2, 3, 4, 5]}
TYPES = {"i8": 1, "bf16": 2, "i32": 4}


class Design:
    """A tile is its coordinates. A logical one leaves them to the placer."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.device, self.columns = rng.choice(list(DEVICES.items()))
        self.column = rng.randrange(self.columns)
        self.shim, self.mem, self.core = ((self.column, row) for row in (0, 1, rng.randint(2, 5)))
        self.logical = set(rng.sample(list(ROWS), rng.randint(1, 3))) if rng.random() < 0.3 else set()
        self.tiles, self.ops, self.bodies, self.stacks, self.last = {}, [], {}, {}, []

    def name(self, prefix):
        return f"{prefix}{len(self.ops)}"

    def tile(self, place, attributes=""):
        kind = next((kind for kind, rows in ROWS.items() if place[1] in rows), None)
        op = f"aie.logical_tile<{kind}Tile>(?, ?)" if kind in self.logical else f"aie.tile{place}"
        name = f"%t{place[0]}_{place[1]}"
        if attributes or name not in self.tiles:
            self.tiles[name] = f"{name} = {op} {attributes}"
        return name

    def any_core(self, *but):
        return self.random.choice([(x, y) for x in range(self.columns) for y in ROWS["Core"] if (x, y) not in but])

    def any_shim(self):
        return self.random.randrange(self.columns), 0

    def beside(self, core):
        (x, y), steps = core, [(0, 1), (0, -1), (1, 0), (-1, 0)]
        return self.random.choice([(x + a, y + b) for a, b in steps if 0 <= x + a < self.columns and 2 <= y + b <= 5])

    def memref(self, size_bytes):
        element, width = self.random.choice(list(TYPES.items()))
        return f"memref<{max(size_bytes // 4, 1) * 4 // width}x{element}>"

    def fifo(self, source, targets, memref, depth=2, attributes="", held=1, dims=""):
        name, view = self.name("f"), f"!aie.objectfifosubview<{memref}>"
        depths = f"{depth} : i32" if isinstance(depth, int) else f"[{', '.join(f'{each} : i32' for each in depth)}]"
        ends = f"{self.tile(source)}, {{{', '.join(map(self.tile, targets))} {dims}}}"
        self.ops.append(f"aie.objectfifo @{name}({ends}, {depths}) {attributes} : !aie.objectfifo<{memref}>")
        for place, port in [(source, "Produce"), *((each, "Consume") for each in targets)]:
            if place[1] > 1:
                self.bodies.setdefault(place, []).append(
                    f"%{name}{port} = aie.objectfifo.acquire @{name}({port}, {held}) : {view}\n"
                    f"aie.objectfifo.release @{name}({port}, {held})"
                )
        return f"@{name}"

    def link(self, sources, mem, targets, words, depth=2, attributes=""):
        """Each part has `words`."""
        parts = max(len(sources), len(targets))
        types = [f"memref<{words * parts // len(side)}xi32>" for side in (sources, targets)]
        ins = [self.fifo(each, [mem], types[0], depth) for each in sources]
        outs = [self.fifo(mem, [each], types[1], depth, attributes) for each in targets]
        offsets = [str([words * n for n in range(parts)] if len(side) > 1 else []) for side in (sources, targets)]
        self.ops.append(f"aie.objectfifo.link [{', '.join(ins)}] -> [{', '.join(outs)}]({' '.join(offsets)})")

    def buffer(self, place, memref, attributes=""):
        name = self.name("%b")
        self.ops.append(f"{name} = aie.buffer({self.tile(place)}) {attributes} : {memref}")
        return name

    def lock(self, place, number=None):
        name = self.name("%l")
        self.ops.append(f"{name} = aie.lock({self.tile(place)}{'' if number is None else f', {number}'})")
        return name

    def static_dma(self, place, chains):
        """Each chain is a direction, a channel and a number of BDs."""
        buffer, blocks, period = self.buffer(place, "memref<64xi32>"), [], self.random.choice([2, 48, 48, 48])
        for at, (direction, channel, length) in enumerate(chains):
            blocks.append(f"{f'^c{at}:' * bool(at)} aie.dma_start({direction}, {channel}, ^c{at}_0, ^c{at + 1})")
            for n in range(length):
                blocks.append(f"^c{at}_{n}: aie.dma_bd({buffer} : memref<64xi32> offset = {n % period} len = 16)")
                blocks.append(f"aie.next_bd ^c{at}_{(n + 1) % length}")
        op = "aie.memtile_dma" if place[1] == 1 else "aie.mem"
        self.ops.append("\n".join([f"{op}({self.tile(place)}) {{", *blocks, f"^c{len(chains)}: aie.end", "}"]))

    def shares(self, total, count):
        weights = [self.random.random() + 0.05 for _ in range(count)]
        return [int(total * each / sum(weights)) for each in weights]

    def text(self):
        cores = [
            f"aie.core({self.tile(place)}) {{\n" + "\n".join(body) + f"\naie.end\n}} {self.stacks.get(place, '')}"
            for place, body in self.bodies.items()
        ]
        return "\n".join([f"aie.device({self.device}) {{", *self.tiles.values(), *self.ops, *cores, *self.last, "}"])


def core_memory(design, rng):
    core, stack = design.core, rng.choice([KB, KB, 0xD00, 4 * KB])
    design.stacks[core] = f"{{stack_size = {stack} : i32}}" * (stack != KB)
    slack = rng.choice([-2000, -200, -100, -40, -8, 0, 30, 500])
    incoming, outgoing, *buffers = design.shares(64 * KB - stack + slack, rng.randint(2, 6))
    depth, held = rng.choice([(1, 1), (2, 1), (4, 1), (3, 2)])
    design.fifo(design.shim, [core], design.memref(incoming // (1 if depth == 1 else held + 1)), depth, held=held)
    target, depth = rng.choice([design.shim, design.beside(core)]), rng.randint(1, 3)
    design.fifo(core, [target], design.memref(outgoing // depth), [depth, 2])
    for size in buffers:
        design.buffer(core, rng.choice([design.memref(size), f"memref<{size}xi8>", f"memref<{size}xi4>"]))


def stated_addresses(design, rng):
    place = rng.choice([design.core, design.core, design.mem])
    whole, banks = (512 * KB, 8) if place == design.mem else (64 * KB, 4)
    if place == design.core:
        design.bodies[place] = []
        design.stacks[place] = rng.choice(["", "", "", "{stack_size = 4096 : i32}", "{stack_size = 20000 : i32}"])
    design.tile(
        place, rng.choice(["", "", *(f'{{allocation_scheme = "{s}"}}' for s in ("bank-aware", "basic-sequential"))])
    )
    for size in design.shares(whole * rng.uniform(0.1, 0.7), rng.randint(2, 5)):
        address = f"address = {rng.randrange(32) * whole // 32 + rng.choice([0] * 9 + [4])} : i32"
        bank = f"mem_bank = {rng.randrange(banks)} : i32"
        attributes = rng.choice(["", "", address, address, bank, bank, f"{address}, {bank}", "aligned = false"])
        design.buffer(place, design.memref(size), f"{{{attributes}}}")


def mem_tile_memory(design, rng):
    columns = rng.sample(range(design.columns), min(design.columns, rng.randint(1, 2)))
    reached = {each + step for each in columns for step in (-1, 0, 1)} & {*range(design.columns)}
    sizes = design.shares(512 * KB * len(reached) * rng.uniform(0.6, 1.05), rng.randint(1, 2) * len(columns))
    for at, size in enumerate(sizes):
        column = columns[at % len(columns)]
        depth = max(rng.randint(2, 5), size // (400 * KB) + 1)
        design.link([(column, 0)], (column, 1), [(column, 0)], size // depth // 4, depth)
    if rng.random() < 0.3:
        design.buffer((rng.choice(sorted(reached)), 1), design.memref(rng.choice([KB, 100 * KB])))


def core_channels(design, rng):
    core, sends = design.core, rng.random() < 0.5
    if rng.random() < 0.3:
        design.static_dma(core, [("MM2S" if sends else "S2MM", rng.randrange(2), 1)])
    for _ in range(rng.randint(2, 4)):
        other = rng.choice([design.any_shim(), design.any_core(core), design.beside(core)])
        source, target = (core, other) if sends else (other, core)
        design.fifo(source, [target], design.memref(256), attributes=rng.choice(["", "", "", "{via_DMA = true}"]))


def mem_and_shim_channels(design, rng):
    cores = [(x, y) for x in range(design.columns) for y in ROWS["Core"]] * 2
    rng.shuffle(cores)
    joins = rng.random() < 0.5
    for count in design.shares(rng.uniform(5, 9), rng.randint(1, 3)):
        shim, parts = [rng.choice([design.shim, design.any_shim()])], [cores.pop() for _ in range(max(count, 1))]
        design.link(parts if joins else shim, design.mem, shim if joins else parts, 16)


def spilled_channels(design, rng):
    """The first link may fill the mem tile, so that all others spill."""
    design.device, design.logical = "npu2", design.logical - {"ShimNOC"}
    design.link([(0, 0)], design.mem, [(0, 0)], rng.choice([200, 256, 256, 256]) * KB // 4)
    for column in range(1, rng.choice([5, 6, 6])):
        design.link([(column, 0)], design.mem, [(column, 0)], KB)


def core_bds(design, rng):
    incoming, outgoing, static = design.shares(rng.uniform(18, 24), 3)
    repeat = rng.choice([1, 1, 2, 3, 8])
    dims = rng.choice(["", "", "", "dimensionsFromStream [<size = 4, stride = 1>, <size = 4, stride = 4>]"])
    design.fifo(design.shim, [design.core], "memref<16xi32>", [2, incoming + 1], dims=dims)
    attributes = f"{{repeat_count = {repeat} : i32}}" * (repeat > 1)
    design.fifo(design.core, [design.shim], design.memref(64), [max(outgoing // repeat, 1), 2], attributes)
    design.static_dma(design.core, [("S2MM", 1, max(static - 1, 1))])


def mem_tile_bds(design, rng):
    if rng.random() < 0.3:
        design.static_dma(design.mem, [("S2MM", rng.randrange(6), rng.randint(1, 8))])
    for share in design.shares(rng.uniform(24, 48), rng.randint(1, 2)):
        parts, repeat = rng.randint(1, 3), rng.choice([1, 1, 2])
        cores, shim = [design.any_core() for _ in range(parts)], [design.any_shim()]
        if rng.random() < 0.5:
            design.link(cores, design.mem, shim, 16, max(share // (2 * parts), 1))
        else:
            attributes = f"{{repeat_count = {repeat} : i32}}" * (repeat > 1)
            design.link(shim, design.mem, cores, 16, max(share // ((1 + repeat) * parts), 1), attributes)


def locks(design, rng):
    place = rng.choice([design.core, design.core, design.mem, design.shim])
    most, pairs = 64 if place == design.mem else 16, rng.randint(1, 5 if place == design.core else 2)
    for _ in range(pairs):
        if place == design.core:
            attributes = rng.choice(["", "", "", "{disable_synchronization = true}"])
            other = design.beside(place)
            name = design.fifo(place, [other], design.memref(64), attributes=attributes)
            design.ops += [f"aie.objectfifo.allocate {name}({design.tile(other)})"] * (rng.random() < 0.2)
        else:
            design.link([design.shim], design.mem, [design.any_core()], 16)
    numbers = [rng.randrange(most + 1) for _ in range(rng.randint(0, 2))]
    for number in numbers + [None] * (most - 2 * pairs - len(numbers) + rng.randint(0, 2)):
        design.lock(place, number)


def tile_range(design, rng):
    design.logical = set()
    place = design.columns - rng.choice([0, 1, 1]), rng.choice([4, 5, 5, 6])
    design.fifo(design.shim, [place], design.memref(64))


def reach(design, rng):
    core = design.core
    home = rng.choice(
        [design.beside(core), design.beside(core), design.any_core(), (core[0], 1), (core[0], core[1] - 1)]
    )
    if rng.random() < 0.5:
        use = f"%c = arith.constant 0 : index\nmemref.load {design.buffer(home, 'memref<4xi32>')}[%c] : memref<4xi32>"
    else:
        use = f"%c = arith.constant 1 : i32\naie.use_lock({design.lock(home)}, Release, %c)"
    design.bodies[core] = [use]


def cascades(design, rng):
    target = rng.choice([design.beside(design.core)] * 6 + [design.any_core(design.core)])
    design.ops.append(f"aie.cascade_flow({design.tile(design.core)}, {design.tile(target)})")


def tile_order(design, rng):
    design.fifo(design.shim, [rng.choice([design.core, design.core, design.mem])], design.memref(64))
    design.bodies.setdefault(design.core, [])
    x, y = design.any_core(design.core)
    design.last.append(f"%late = {rng.choice([f'aie.tile({x}, {y})'] * 3 + ['aie.logical_tile<CoreTile>(?, ?)'])}")
    design.last += ["aie.lock(%late)"] * (rng.random() < 0.8)


def logical_tiles(design, rng):
    design.logical = set(ROWS)
    design.device, columns = rng.choice(list(DEVICES.items())[:3])
    for at in range(2 * columns + rng.randint(-1, 1)):
        cores = [(10 * at + n, 2) for n in range(rng.randint(1, 2))]
        design.link([(at, 0)], (at, 1), cores, rng.choice([16, 16, 7 * KB]), rng.choice([2, 2, 3, 5]))
        if rng.random() < 0.3:
            design.fifo(cores[0], [(10 * at + 5, 2)], design.memref(rng.choice([64, 4 * KB])))


KINDS = [
    core_memory,
    stated_addresses,
    mem_tile_memory,
    core_channels,
    mem_and_shim_channels,
    spilled_channels,
    core_bds,
    mem_tile_bds,
    locks,
    tile_range,
    reach,
    cascades,
    tile_order,
    logical_tiles,
]


def kind_of(seed):
    return KINDS[seed % len(KINDS)]


def near_a_limit(seed):
    """In the spelling of mlir-aie 1.4."""
    design = Design(seed)
    rng = design.random
    kind_of(seed)(design, rng)
    for _ in range(rng.choice([0, 0, 1, 2])):
        source = design.any_core()
        design.fifo(source, [rng.choice([design.any_core(source), design.beside(source)])], design.memref(128))
    return design.text()
