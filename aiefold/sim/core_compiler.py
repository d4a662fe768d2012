"""Turns a core's program into a Python generator, so that it can stop at any lock and costs little to run.

The generated text holds only numbers. Everything that comes from the design reaches it as an object.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from inspect import isgeneratorfunction
from types import CodeType, FrameType
from typing import Any, Protocol

from aiefold.model.core_code import Block, Code, Op
from aiefold.model.op_kinds import STRUCTURED, IntegerOp, Kind, MemoryOp, OpKind
from aiefold.sim.array_loops.loop import array_loop
from aiefold.sim.core_ops import function_of
from aiefold.sim.core_slice import Selection
from aiefold.sim.dma_channel import FOREVER
from aiefold.sim.fifo_window import CoreFifoWindow
from aiefold.sim.semaphores import Steps
from aiefold.sim.streams import Sender

_OPS_BY_LINE = "ops_by_line"
_INLINE: dict[OpKind, str] = {IntegerOp.ADDI: "+", IntegerOp.SUBI: "-", IntegerOp.MULI: "*"}
_SIGNED_PREDICATES = ("==", "!=", "<", "<=", ">", ">=")


class CannotRunError(Exception):
    """The run has reached an op whose result it cannot know."""


class CoreEnvironment(Protocol):
    """What a core's program uses from the array."""

    process: Sender
    loop_range: Callable[[int, int, int], Any]
    #: Before the ops that have these `id`s the program calls `pause`, and yields if that gives a true value.
    pauses: frozenset[int]
    pause: Callable[[], object]

    def value(self, op: Op) -> Any:
        """The constant, buffer or lock that an op without operands stands for."""

    def fifo(self, op: Op) -> CoreFifoWindow: ...

    def transfer(self, op: Op) -> Callable[..., Steps]:
        """For a stream or cascade op."""

    def kernel(self, op: Op) -> Callable[..., Any]:
        """A generator function, if it may wait."""


def compile_core(code: Code, environment: CoreEnvironment, selection: Selection | None) -> Callable[[], Steps]:
    """Raises SyntaxError for loops that nest deeper than Python's can."""
    writer = _PythonWriter(code, environment, selection)
    with writer.indented(code.ops[-1], "def core():"):
        writer.ops(code.ops, ())
        writer.line(code.ops[-1], "process.waiting = None; yield False")
    names: dict[str, Any] = writer.names | {_OPS_BY_LINE: writer.lines}
    exec(_compiled("\n".join(writer.text)), names)
    start: Callable[[], Steps] = names["core"]
    return start


def op_at(frame: FrameType, line: int) -> Op | None:
    """The op that a line of a core's program stands for; None in any other code."""
    ops: list[Op] | None = frame.f_globals.get(_OPS_BY_LINE)
    return ops[line - 1] if ops else None


@lru_cache(maxsize=256)
def _compiled(text: str) -> CodeType:
    # Most designs run one program on many cores.
    return compile(text, "<core>", "exec")


def _variables(values: Sequence[int]) -> str:
    return "".join(f"v{value}, " for value in values)


def _refuse(reason: str) -> None:
    raise CannotRunError(reason)


def _refuse_indices(memref: Any, *indices: int) -> None:
    raise IndexError(f"{list(indices)} does not lie in {list(memref.shape)}")


class _PythonWriter:
    def __init__(self, code: Code, environment: CoreEnvironment, selection: Selection | None) -> None:
        self._types = code.types
        self._environment = environment
        self._selection = selection
        self._locks = {op.results[0] for op in code.ops if op.kind is Kind.LOCK}
        self._depth = 0
        self.text: list[str] = []
        self.lines: list[Op] = []
        process = environment.process
        self.names: dict[str, Any] = {"process": process, "block": process.block, "loop_range": environment.loop_range}

    def line(self, op: Op, text: str) -> None:
        self.text.append(" " * self._depth + text)
        self.lines.append(op)

    @contextmanager
    def indented(self, op: Op, head: str) -> Iterator[None]:
        self.line(op, head)
        self._depth += 1
        self.line(op, "pass")
        yield
        self._depth -= 1

    def _name(self, thing: object) -> str:
        self.names[name := f"k{len(self.names)}"] = thing
        return name

    def _needs(self, value: int) -> bool:
        return self._selection is None or value in self._selection.values

    def _assign(self, op: Op, targets: Sequence[int], sources: Sequence[int]) -> None:
        if pairs := [pair for pair in zip(targets, sources, strict=True) if self._needs(pair[0])]:
            self.line(op, " = ".join(map(_variables, zip(*pairs, strict=True))))

    def ops(self, ops: Sequence[Op], yields_to: Sequence[int]) -> None:
        for op in ops:
            if id(op) in self._environment.pauses:
                self.line(self.lines[-1], f"if {self._name(self._environment.pause)}(): yield True")
            for watch in self._selection.watches.get(id(op), {}).values() if self._selection else ():
                self.line(op, f"{self._name(watch.function)}({_variables(watch.values)})")
            if op.kind is Kind.YIELD:
                self._assign(op, yields_to, op.operands)
            elif op.kind in (Kind.BRANCH, Kind.CONDITIONAL_BRANCH, Kind.CONDITION):
                pass  # The op that holds the region writes its branches.
            elif self._selection is not None and id(op) in self._selection.from_data:
                self._stop_at(op, f"what the core does next depends on the data that this {op.name} gives")
            elif self._selection is None or id(op) in self._selection.ops:
                self._op(op)

    def _stop_at(self, op: Op, reason: str) -> None:
        self.line(op, f"{self._name(_refuse)}({self._name(reason)})")

    def _op(self, op: Op) -> None:
        operands, result = _variables(op.operands), f"v{op.results[0]} = " if op.results else ""
        match op.kind:
            case Kind.CONSTANT | Kind.BUFFER | Kind.LOCK:
                self.line(op, result + self._name(self._environment.value(op)))
            case kind if kind in STRUCTURED:
                getattr(self, "_" + kind.name.lower())(op)
            case Kind.USE_LOCK:
                self._use_lock(op)
            case Kind.FIFO_ACQUIRE:
                self._acquire(op)
            case Kind.FIFO_RELEASE:
                self.line(op, f"if {self._name(self._environment.fifo(op).release)}({op.facts['size']:d}): yield True")
            case Kind.FIFO_OBJECT:
                self.line(op, f"{result}v{op.operands[0]}[{op.facts['index']:d}]")
            case Kind.PUT_STREAM | Kind.GET_STREAM | Kind.PUT_CASCADE | Kind.GET_CASCADE:
                given = "".join(f"v{each}, " if self._needs(each) else "None, " for each in op.operands)
                self.line(op, f"{result}yield from {self._name(self._environment.transfer(op))}({given})")
            case Kind.CALL:
                targets = f"{_variables(op.results)} = " if op.results else ""
                waits = "yield from " * isgeneratorfunction(kernel := self._environment.kernel(op))
                self.line(op, f"{targets}{waits}{self._name(kernel)}({operands})")
            case IntegerOp.INDEX_CAST | IntegerOp.INDEX_CASTUI if op.operands[0] in self._locks:
                self.line(op, f"{result}v{op.operands[0]}")  # For a kernel, which takes the lock as its id.
            case MemoryOp.LOAD | MemoryOp.STORE if self._is_addressable(op):
                self._access(op)
            case _ if expression := self._expression(op):
                self.line(op, result + expression)
            case _ if function := function_of(op, self._types):
                self.line(op, f"{result}{self._name(function)}({operands})")
            case _:
                self._stop_at(op, op.facts.get("why") or f"aiefold has no model of {op.name} in this form")

    def _expression(self, op: Op) -> str | None:
        """For the ops that count loops and objects, where a call would take most of the time."""
        if not op.operands or (type_ := self._types[op.operands[0]]).kind != "scalar" or not op.results:
            return None
        a, *others = (f"v{each}" for each in op.operands)
        half = 1 << max(self._types[op.results[0]].element_bits - 1, 0)
        if op.kind in _INLINE:
            return f"({a} {_INLINE[op.kind]} {others[0]} + {half} & {2 * half - 1}) - {half}"
        if op.kind is IntegerOp.INDEX_CAST:
            return a if half >> type_.element_bits else f"({a} + {half} & {2 * half - 1}) - {half}"
        if op.kind is IntegerOp.CMPI and op.facts["predicate"] < len(_SIGNED_PREDICATES):
            return f"-({a} {_SIGNED_PREDICATES[op.facts['predicate']]} {others[0]})"
        return f"{others[0]} if {a} else {others[1]}" if op.kind is Kind.SELECT else None

    def _is_addressable(self, op: Op) -> bool:
        memref = self._types[op.operands[op.kind is MemoryOp.STORE]]
        return memref.element_bits >= 8 and not memref.dtype.startswith("V")

    def _access(self, op: Op) -> None:
        stores = op.kind is MemoryOp.STORE
        memref, *indices = op.operands[stores:]
        if indices:
            # numpy would count a negative index from the end.
            negative = " | ".join(f"v{index}" for index in indices)
            self.line(op, f"if {negative} < 0: {self._name(_refuse_indices)}({_variables(op.operands[stores:])})")
        place, type_ = f"({_variables(indices)})", self._types[memref]
        if stores:
            mask = f" & {(1 << type_.element_bits) - 1}" if type_.dtype.startswith("u") else ""
            self.line(op, f"v{memref}[{place}] = v{op.operands[0]}{mask}")
        else:
            self.line(op, f"v{op.results[0]} = v{memref}" + (f".item{place}" if type_.is_integer else f"[{place}]"))

    def _use_lock(self, op: Op) -> None:
        lock = f"v{op.operands[0]}"
        value = f"v{op.operands[1]}" if len(op.operands) > 1 else f"{op.facts['value']:d}"
        if op.facts["action"] == "Release":
            self.line(op, f"if {lock}.release({value}): yield True")
        else:
            how = "acquire_equal" if op.facts["action"] == "Acquire" else "acquire"
            self.line(op, f"while not {lock}.{how}({value}): yield block({lock}, {self._name(op.origin)})")

    def _acquire(self, op: Op) -> None:
        end, count = self._environment.fifo(op), op.facts["size"]
        name, place = self._name(end), self._name(op.origin)
        self.line(op, f"while not {name}.acquire({count:d}): yield block({name}.takes, {place})")
        if any(map(self._needs, op.results)):
            objects = "".join(f"{name}.object({index}), " for index in range(count))
            is_subview = self._types[op.results[0]].kind != "memref"
            self.line(op, f"{f'v{op.results[0]}' if is_subview else _variables(op.results)} = ({objects})")

    def _for(self, op: Op) -> None:
        [body], bounds = op.regions[0], _variables(op.operands[:3])
        induction, *carried = body.arguments
        if op.facts.get("unsigned"):
            mask = (1 << self._types[induction].element_bits) - 1
            bounds = "".join(f"v{bound} & {mask}, " for bound in op.operands[:3])
        self._assign(op, carried, op.operands[3:])
        if self._selection is None and (loop := array_loop(op, self._types, self._environment.value)):
            given = _variables([*op.operands[:3], *carried, *loop.inputs])
            self.line(op, f"first, {_variables(carried)} = {self._name(loop.run)}({given})")
            bounds = "first, " + _variables(op.operands[1:3])
        with self.indented(op, f"for v{induction} in loop_range({bounds}):"):
            self.ops(body.ops, carried)
        self._assign(op, op.results, carried)

    def _while(self, op: Op) -> None:
        [before], [after] = op.regions
        condition, *passed = before.ops[-1].operands
        self._assign(op, before.arguments, op.operands)
        with self.indented(op, f"for _ in loop_range(0, {FOREVER}, 1):"):
            self.ops(before.ops, ())
            self.line(op, f"if {'' if before.ops[-1].facts.get('until') else 'not '}v{condition}: break")
            self._assign(op, after.arguments, passed)
            self.ops(after.ops, before.arguments)
        self._assign(op, op.results, passed)

    def _if(self, op: Op) -> None:
        self._cases(op, [f"if v{op.operands[0]}:", "else:"], op.regions)

    def _switch(self, op: Op) -> None:
        heads = ["if False:", *(f"elif v{op.operands[0]} == {case:d}:" for case in op.facts["cases"]), "else:"]
        self._cases(op, heads, ((), *op.regions[1:], op.regions[0]))

    def _cases(self, op: Op, heads: list[str], regions: Sequence[Sequence[Block]]) -> None:
        for head, region in zip(heads, regions, strict=True):
            with self.indented(op, head):
                self.ops(region[0].ops if region else (), op.results)

    def _region(self, op: Op) -> None:
        """Several blocks become a loop that picks the next."""
        blocks = op.regions[0]
        if blocks:
            self._assign(op, blocks[0].arguments, op.operands)
        if len(blocks) < 2 and not any("successors" in each.facts for block in blocks for each in block.ops):
            self.ops(blocks[0].ops if blocks else (), op.results)
            return
        current = f"block{self._depth}"
        self.line(op, f"{current} = 0")
        with self.indented(op, f"for _ in loop_range(0, {FOREVER}, 1):"):
            for index, block in enumerate(blocks):
                with self.indented(op, f"if {current} == {index}:"):
                    self.ops(block.ops, op.results)
                    self._branch(block.ops[-1] if block.ops else op, blocks, current)

    def _branch(self, end: Op, blocks: Sequence[Block], current: str) -> None:
        successors = end.facts.get("successors", ())
        tests = ["True"] * len(successors)
        if end.kind is Kind.CONDITIONAL_BRANCH:
            flag, cases = f"v{end.operands[0]}", end.facts.get("cases")
            tests[:-1] = [flag] if cases is None else [f"{flag} == {case:d}" for case in cases]
        for test, (target, passed) in zip(tests, successors, strict=True):
            with self.indented(end, f"if {test}:"):
                self._assign(end, blocks[target].arguments, passed)
                self.line(end, f"{current} = {target:d}; continue")
        self.line(end, "break")
