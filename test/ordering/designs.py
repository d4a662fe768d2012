"""Seeded designs that are sound, have something to shorten, and may depend on their waits for more than tokens.

A design is a few stages, each a core or a mem tile between shim channels. In each phase, each stage moves one block.
"""

import itertools
import random
from dataclasses import dataclass, field
from typing import NamedTuple

HOST_HAZARDS = ("read after write", "write after read", "write after write")
SHARING = ("shared buffer", "parameter", "set_lock", "cascade", "hidden cascade", *HOST_HAZARDS, "one buffer")
#: A phase's block lies at one of this many places of its argument.
BLOCKS = 26


class Case(NamedTuple):
    text: str
    #: Of SHARING.
    sharing: list
    #: Which arguments the host passes as one buffer: first none, then a read and a written one of one element type.
    #: With such a pair the design may be right or race, but "one buffer" is made to be right with the first.
    aliasings: list
    #: Whether it counts on its fifos to hold a whole block.
    needs_depth: bool


@dataclass(eq=False)
class _Port:
    fifo: str
    sends: bool
    argument: int
    #: For each phase.
    blocks: list


@dataclass(eq=False)
class _Stage:
    number: int
    has_core: bool = True
    #: What its core does beside moving data.
    roles: set = field(default_factory=set)
    ins: list = field(default_factory=list)
    outs: list = field(default_factory=list)


class _Builder:
    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        self.sharing = rng.sample(SHARING, rng.choice([0, 0, 0, 1, 1, 1, 1, 2, 2, 3]))
        self.is_logical = self.chance(0.2)
        self.uses_tasks = self.chance(0.5)
        self.words, self.objects = rng.choice([(2, 1), (2, 2), (2, 4), (4, 1), (4, 2), (8, 1)])
        self.phases = rng.choice([2, 3, 4, 4, 5, 6, 6, 8, 10, 12])
        self.object_type = f"memref<{self.words}xi32>"
        # Without sharing, no wait may matter even to a host that passes one buffer twice. So either all channels
        # walk in step, which is harmless or a race, or what is read has another type than what is written.
        self.in_step = self.layout(sends=False) if self.chance(0.5) else None
        self.written_type = "i32" if self.in_step or (self.sharing and self.chance(0.6)) else "f32"
        self.elements, self.one_buffer = [], None
        self.tiles, self.declarations, self.kernels, self.cores = {}, [], {}, []
        self.names = (f"%v{n}" for n in itertools.count())
        self.add_stages()
        self.add_rounds()
        self.add_host_hazards()

    def chance(self, share):
        return self.rng.random() < share

    def has(self, *kinds):
        return any(kind in self.sharing for kind in kinds)

    # What is shared, and between whom.

    def layout(self, sends):
        match self.rng.choice(["dense", "dense", "dense", "gaps", "scattered", "repeated" if sends else "dense"]):
            case "dense":
                return list(range(self.phases))
            case "gaps":
                return list(range(1, 2 * self.phases, 2))
            case "repeated":
                return [0] * self.phases
        return self.rng.sample(range(BLOCKS - 2), self.phases)

    def port(self, fifo, sends):
        self.elements.append("i32" if sends else self.written_type)
        return _Port(fifo, sends, len(self.elements) - 1, self.in_step or self.layout(sends))

    def add_stages(self):
        """Logical designs have no more channels than one shim tile."""
        has_cascade = self.has("cascade", "hidden cascade")
        least = 1 + self.has("shared buffer", "write after write", "cascade", "hidden cascade")
        count = max(least, self.rng.choice([1, 2, 2, 3]))
        if has_cascade and self.has("shared buffer", "write after write"):
            count, self.is_logical = 3, False
        self.stages = [_Stage(number) for number in range(min(count, 2) if self.is_logical else count)]
        if has_cascade:
            self.stages[-1].roles.add("put")
            self.stages[-2].roles.add("get")
        if self.has("shared buffer"):
            for stage, role in zip(self.stages, self.rng.sample(["fill", "use"], 2), strict=False):
                stage.roles.add(role)
        for kind in ("parameter", "set_lock"):
            if self.has(kind):
                self.rng.choice(self.stages).roles.add(kind)
        for stage in self.stages:
            stage.has_core = bool(stage.roles) or self.chance(0.85)
            has_two = stage.has_core and not (self.is_logical and self.stages[1:]) and self.chance(0.25)
            stage.ins = [self.port(f"{name}{stage.number}", sends=True) for name in "ab"[: 1 + has_two]]
            stage.outs = [] if "put" in stage.roles else [self.port(f"out{stage.number}", sends=False)]

    def add_rounds(self):
        """The stages of a round are pushed together, and then awaited."""
        must_take_turns = self.has("shared buffer", "one buffer", *HOST_HAZARDS)
        self.rounds = [self.stages]
        if must_take_turns or ((self.sharing or not self.in_step) and self.chance(0.3)):
            self.rounds = [[stage] for stage in self.stages]
            if "put" in self.stages[-1].roles:
                self.rounds[-2:] = [self.stages[-2:]]
        #: How many rounds are pushed before the first is awaited.
        self.ahead = 1 + (not must_take_turns and not self.has("parameter", "set_lock") and self.chance(0.3))
        #: A round's inputs are awaited before its outputs are pushed, so the fifos must hold a whole block.
        self.drains_late = not self.sharing and not self.in_step and self.ahead == 1 and self.chance(0.25)
        if self.drains_late:
            self.objects = 4

    def add_host_hazards(self):
        """A port goes over the blocks of another, in a later round."""
        turn_of = {port: turn for turn, stages in enumerate(self.rounds) for port in _ports(stages)}
        for kind in self.sharing:
            hazard = self.rng.choice(HOST_HAZARDS[:2]) if kind == "one buffer" else kind
            if hazard not in HOST_HAZARDS:
                continue
            ways = [word == "read" for word in hazard.split(" after ")]
            pairs = [pair for pair in itertools.permutations(turn_of, 2) if [port.sends for port in pair] == ways]
            later, earlier = self.rng.choice(pairs)
            delay = self.rng.choice([0, 0, 1] if turn_of[later] > turn_of[earlier] else [1, 1, 2])
            later.blocks = [*range(BLOCKS - delay, BLOCKS), *earlier.blocks][: self.phases]
            if kind == "one buffer":
                self.one_buffer = (later, earlier)
            else:
                later.argument = earlier.argument
        if self.one_buffer:
            self.elements = ["i32"] * len(self.elements)

    def pairs(self):
        ports = _ports(self.stages)
        pairs = [(read, written) for read in ports if read.sends for written in ports if not written.sends]
        self.rng.shuffle(pairs)
        numbered = [tuple(sorted({port.argument for port in pair})) for pair in [self.one_buffer or (), *pairs]]
        return [pair for pair in dict.fromkeys(numbered) if pair[1:] and len({self.elements[n] for n in pair}) == 1]

    # The array.

    def tile(self, name, column, row):
        op = f"aie.tile({column}, {row})"
        # Cores that must be neighbours say where they are.
        if self.is_logical and (row < 2 or not self.has("shared buffer", "cascade", "hidden cascade")):
            op = f"aie.logical_tile<{('ShimNOCTile', 'MemTile', 'CoreTile')[min(row, 2)]}>(?, ?)"
        return self.tiles.setdefault(f"%{name}" if "?" in op else f"%t{column}_{row}", (f"%{name}", op))[0]

    def fifo(self, name, ends, depth):
        depths = f"[{depth} : i32, {depth} : i32]" if self.drains_late or self.chance(0.2) else f"{depth} : i32"
        type_ = f"!aie.objectfifo<{self.object_type}>"
        self.declarations.append(f"aie.objectfifo @{name}({ends[0]}, {{{ends[1]}}}, {depths}) : {type_}")

    def route(self, port, column, core):
        """Gives the fifo that the core uses."""
        shim, way = self.tile(f"shim_{port.fifo}", column, 0), 1 if port.sends else -1
        depth = self.objects // 2 if self.drains_late else self.rng.choice([1, 2, 2, 2, 3])
        if self.chance(0.8):
            self.fifo(port.fifo, [shim, core][::way], depth)
            return port.fifo
        mem, inner = self.tile(f"mem_{port.fifo}", column, 1), f"{port.fifo}_inner"
        self.fifo(port.fifo, [shim, mem][::way], depth)
        self.fifo(inner, [mem, core][::way], depth)
        self.link(*[port.fifo, inner][::way])
        return inner

    def link(self, first, second):
        self.declarations.append(f"aie.objectfifo.link [@{first}] -> [@{second}]([] [])")

    def add_array(self):
        fits_one_shim = sum(len(stage.ins) for stage in self.stages) <= 2
        is_one_shim = fits_one_shim and self.chance(0.5)
        for stage in self.stages:
            column = 0 if is_one_shim else stage.number
            if stage.has_core:
                self.add_core(stage, column)
                continue
            [source], [sink], mem = stage.ins, stage.outs, self.tile(f"mem{stage.number}", column, 1)
            self.fifo(source.fifo, [self.tile(f"shim_{source.fifo}", column, 0), mem], max(self.objects, 2))
            self.fifo(sink.fifo, [mem, self.tile(f"shim_{sink.fifo}", column, 0)], max(self.objects, 2))
            self.link(source.fifo, sink.fifo)

    def add_core(self, stage, column):
        tile = self.tile(f"core{stage.number}", 0, 2 + stage.number)
        if stage.number == 0 and self.has("shared buffer"):
            self.declarations.append(f'%shared = aie.buffer({tile}) {{sym_name = "shared"}} : {self.object_type}')
        if "put" in stage.roles:
            self.declarations.append(f"aie.cascade_flow({tile}, %core{stage.number - 1})")
        if "parameter" in stage.roles:
            self.declarations.append(f'%rtp = aie.buffer({tile}) {{sym_name = "rtp"}} : memref<2xi32>')
        uses = [
            (f"%{port.fifo}", f"@{self.route(port, column, tile)}({'Consume' if port.sends else 'Produce'}, 1)")
            for port in _ports([stage])
        ]
        body = []
        for name, use in uses:
            view = f"!aie.objectfifosubview<{self.object_type}>"
            body.append(f"{name}_view = aie.objectfifo.acquire {use} : {view}")
            body.append(f"{name} = aie.objectfifo.subview.access {name}_view[0] : {view} -> {self.object_type}")
        body += [*self.work(stage), *(f"aie.objectfifo.release {use}" for _, use in uses)]
        if "set_lock" in stage.roles:
            # A kernel needs the lock's id, which mlir-aie takes only on a placed tile.
            number = ", 9" if tile not in self.tiles and self.chance(0.6) else ""
            is_hidden = number and self.chance(0.5)
            self.declarations.append(f'%go = aie.lock({tile}{number}) {{init = 0 : i32, sym_name = "go"}}')
            gate = self.call("gate", []) if is_hidden else "aie.use_lock(%go, AcquireGreaterEqual, %one)"
            body = [gate, *_loop("%object", "%objects", body)]
        indices = {"c0": 0, "c1": 1, "words": self.words, "objects": self.objects, "ever": 2**32 - 1}
        lines = [f"%{name} = arith.constant {value} : index" for name, value in indices.items()]
        lines += ["%one = arith.constant 1 : i32", "%three = arith.constant 3 : i32", *_loop("%turn", "%ever", body)]
        used = "\n".join(lines) + "\n"
        lines = [line for line in lines if "arith.constant" not in line or used.count(line.split()[0]) > 1]
        self.cores += [f"%program{stage.number} = aie.core({tile}) {{", *lines, "aie.end", "}"]

    def call(self, name, operands):
        types = ", ".join("i32" if each == "%parameter" else self.object_type for each in operands)
        self.kernels[name] = f'func.func private @{name}({types}) attributes {{link_with = "kernels.o"}}'
        return f"func.call @{name}({', '.join(operands)}) : ({types}) -> ()"

    def work(self, stage):
        inputs = [f"%{port.fifo}" for port in stage.ins] + ["%shared"] * ("use" in stage.roles)
        outputs, cascade = [f"%{port.fifo}" for port in stage.outs], "".join(stage.roles & {"put", "get"})
        if "parameter" in stage.roles:
            inputs.append("%parameter")
            yield "%parameter = memref.load %rtp[%c0] : memref<2xi32>"
        if "fill" in stage.roles and self.chance(0.5):
            yield f"memref.copy {inputs[0]}, %shared : {self.object_type} to {self.object_type}"
        elif "fill" in stage.roles:
            yield self.call("fill", [inputs[0], "%shared"])
        if self.has("hidden cascade") if cascade else self.chance(0.6):
            yield self.call(f"{cascade or 'mix'}{stage.number}", inputs + outputs)
        else:
            yield from _loop("%word", "%words", self.arithmetic(inputs, outputs, cascade))

    def arithmetic(self, inputs, outputs, cascade):
        terms = [each if each == "%parameter" else f"{each}_word" for each in inputs]
        for each in inputs:
            if each != "%parameter":
                yield f"{each}_word = memref.load {each}[%word] : {self.object_type}"
        if cascade == "get":
            terms.append("%got")
            yield "%entry = aie.get_cascade() : vector<16xi32>"
            yield "%got = vector.extract %entry[0] : i32 from vector<16xi32>"
        total = terms[0]
        for term in [*terms[1:], "%one"]:
            scaled, before, total = next(self.names), total, next(self.names)
            yield f"{scaled} = arith.muli {before}, %three : i32"
            yield f"{total} = arith.subi {scaled}, {term} : i32"
        if cascade == "put":
            yield f"%entry = vector.broadcast {total} : i32 to vector<16xi32>"
            yield "aie.put_cascade(%entry : vector<16xi32>)"
        else:
            yield f"memref.store {total}, {outputs[0]}[%word] : {self.object_type}"

    # The sequence.

    def argument_type(self, number):
        return f"memref<{BLOCKS * self.words * self.objects}x{self.elements[number]}>"

    def transfer(self, port, offset, length, bd_id, token):
        """Its lines, its wait and its free."""
        buffer, type_ = f"%arg{port.argument}", self.argument_type(port.argument)
        if not self.uses_tasks:
            fields = f"id = {bd_id} : i64, {'issue_token = true, ' * (token and port.sends)}metadata = @{port.fifo}"
            pattern = f"[0, 0, 0, {offset}][1, 1, 1, {length}][0, 0, 0, 1]"
            wait = f"aiex.npu.dma_wait {{symbol = @{port.fifo}}}"
            return [f"aiex.npu.dma_memcpy_nd({buffer}{pattern}) {{{fields}}} : {type_}"], [wait] * token, []
        task = next(self.names)
        lines = [
            f"{task} = aiex.dma_configure_task_for @{port.fifo} {{",
            f"aie.dma_bd({buffer} : {type_} offset = {offset} len = {length})",
            "aie.end",
            "} {issue_token = true}" if token else "}",
            f"aiex.dma_start_task({task})",
        ]
        return lines, [f"aiex.dma_await_task({task})"] * token, [f"aiex.dma_free_task({task})"] * (not token)

    def parameter(self, index):
        name = next(self.names)
        value = f"{name} = arith.constant {self.rng.randrange(1, 99)} : i32"
        return [value, f"aiex.npu.rtp_write(@rtp, {index}, {name}) : i32"]

    def round(self, stages, phase, ids):
        """What starts it, and what ends it. Without a phase, it is the body of a loop."""
        block, starts, ends, frees = self.words * self.objects, [], [], []
        ports = sorted(_ports(stages), key=lambda port: port.sends != self.inputs_first)
        for port in ports:
            if self.drains_late and port is next(each for each in ports if not each.sends):
                starts, ends = starts + ends, []
            for part in range(self.parts):
                start, lines = port.blocks[phase or 0] * block + part * block // self.parts, []
                if phase is None:
                    lines, start = self.loop_offset(start, (port.blocks[1] - port.blocks[0]) * block)
                is_last = part == self.parts - 1
                token = self.awaits_inputs and is_last if port.sends else is_last or not self.uses_tasks
                pushes, waits, free = self.transfer(port, start, block // self.parts, next(ids), token)
                starts.append(lines + pushes)
                ends += [waits] * token
                frees += free
        roles = {role for stage in stages for role in stage.roles}
        if "set_lock" in roles:
            starts.insert(self.rng.randint(0, len(starts)), ["aiex.set_lock(%go, 1)"])
        if "parameter" in roles and (not phase or self.chance(self.parameter_share)):
            starts.insert(0, self.parameter(0))
        # No core reads this one, so it may be written at any time.
        if "parameter" in roles and self.chance(self.idle_share):
            for ops in self.rng.choice([[starts], [ends], [starts, ends]]):
                ops.insert(self.rng.randint(0, len(ops)), self.parameter(1))
        return [*itertools.chain(*starts)], [*itertools.chain(*ends), *frees]

    def loop_offset(self, start, stride):
        first, step, moved, offset = itertools.islice(self.names, 4)
        lines = [f"{first} = arith.constant {start} : i32", f"{step} = arith.constant {stride} : i32"]
        lines += [f"{moved} = arith.muli %phase, {step} : i32", f"{offset} = arith.addi {first}, {moved} : i32"]
        return lines, offset

    def sequence(self):
        ports = _ports(self.stages)
        self.parts = 2 if 2 * self.ahead * len(ports) <= 16 and self.chance(0.3) else 1
        self.ahead = min(self.ahead, 16 // len(ports))
        self.inputs_first = self.drains_late or self.chance(0.6)
        self.awaits_inputs = self.drains_late or self.chance(0.2)
        self.parameter_share = self.rng.choice([0, 0.3, 1])
        self.idle_share = self.rng.choice([0, 0.15, 0.6]) if self.has("parameter") else 0
        is_regular = all(len({b - a for a, b in itertools.pairwise(port.blocks)}) == 1 for port in ports)
        # mlir-aie takes a computed offset on an ObjectFifo only in a task, and no set_lock in a loop.
        may_loop = is_regular and self.uses_tasks and not self.has("set_lock")
        is_loop = may_loop and self.ahead == 1 and not self.drains_late and self.chance(0.3)
        ids = itertools.cycle(range(self.rng.choice([self.ahead * self.parts * len(ports), 16])))
        phases = [None] if is_loop else range(self.phases)
        starts, ends = zip(*(self.round(stages, phase, ids) for phase in phases for stages in self.rounds), strict=True)
        late = [[]] * (self.ahead - 1)
        lines = [line for pair in zip([*starts, *late], [*late, *ends], strict=True) for each in pair for line in each]
        if not is_loop:
            return lines
        bounds = {"c0": 0, "c1": 1, "phases": self.phases}
        constants = [f"%{name} = arith.constant {value} : i32" for name, value in bounds.items()]
        return [*constants, *_loop("%phase", "%phases", lines, " : i32")]

    def text(self):
        self.add_array()
        arguments = ", ".join(f"%arg{n}: {self.argument_type(n)}" for n in range(len(self.elements)))
        lines = ["module {", "aie.device(npu2) {", *(f"{name} = {op}" for name, op in self.tiles.values())]
        lines += [*self.kernels.values(), *self.declarations, *self.cores]
        return "\n".join([*lines, f"aie.runtime_sequence({arguments}) {{", *self.sequence(), "}", "}", "}", ""])


def _ports(stages):
    return [port for stage in stages for port in stage.ins + stage.outs]


def _loop(counter, end, body, type_=""):
    return [f"scf.for {counter} = %c0 to {end} step %c1{type_} {{", *body, "}"]


def random_case(seed):
    builder = _Builder(seed)
    return Case(builder.text(), builder.sharing, [(), *builder.pairs()[:2]], builder.drains_late)
