"""Reads printed MLIR, one op to a line, and unrolls a runtime sequence. It shares no code with aiefold."""

import operator
import re
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from brute_force import addresses

BDS_PER_TILE = 16
_ARITHMETIC = {"arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul}


class FaultError(Exception):
    """The design does something that the compiler or the hardware does not allow."""


@dataclass
class Op:
    result: str | None
    name: str
    #: What follows the name, and what follows the closing brace.
    text: str
    operands: list
    symbols: list
    body: list = field(default_factory=list)

    def find(self, pattern, default=None):
        found = re.search(pattern, self.text)
        return found[1] if found else default

    def number(self, pattern, values=None, default=None):
        """`pattern` comes right before it."""
        found = self.find(pattern + r"(-?\d+|%[\w.-]+)")
        return default if found is None else _value(found, values)

    def lists(self, values=None):
        return [[_value(each, values) for each in found.split(", ")] for found in re.findall(r"\[(.+?)\]", self.text)]


def _value(word, values):
    return values[word] if word[0] == "%" else int(word)


def device_ops(text):
    open_ops = [Op(None, "", "", [], [])]
    for line in map(str.strip, text.splitlines()):
        if line.startswith("}"):
            closed = open_ops.pop()
            closed.text += line
            if closed.name == "aie.device":
                return closed.body
        elif line and not line.startswith(("//", "^")):
            result, name, rest = re.fullmatch(r"(?:(%\S+) = )?([\w.]+)(.*)", line).groups()
            op = Op(result, name, rest, re.findall(r"%[\w.-]+", rest), re.findall(r"@(\w+)", rest))
            open_ops[-1].body.append(op)
            if line.endswith("{"):
                open_ops.append(op)
    raise ValueError("no device")


def executed(ops, values):
    """The ops in the order in which they run, but for loops and arithmetic, which only set `values`."""
    for op in ops:
        if op.name == "arith.constant":
            values[op.result] = int(op.text.split()[0])
        elif op.name in _ARITHMETIC:
            values[op.result] = _ARITHMETIC[op.name](*map(values.get, op.operands))
        elif op.name == "scf.for":
            counter, *bounds = op.operands
            for turn in range(*map(values.get, bounds)):
                values[counter] = turn
                yield from executed(op.body, values)
        elif op.name not in ("aie.end", "aie.next_bd"):
            yield op


class Bd(NamedTuple):
    argument: int
    #: Those of the first iteration.
    addresses: list
    iterations: int
    iteration_stride: int


class WriteBd(NamedTuple):
    #: The tile and the id.
    slot: tuple
    bd: Bd


class Push(NamedTuple):
    fifo: str
    slots: list
    runs: int
    token: bool


class Wait(NamedTuple):
    fifo: str


class RtpWrite(NamedTuple):
    buffer: str
    index: int
    value: int


class SetLock(NamedTuple):
    lock: str
    value: int


class ShimEnd(NamedTuple):
    tile: str
    sends: bool


def _bd(argument, offset, sizes, strides):
    (iterations, stride), *inner = [(1, 0)] * (4 - len(sizes)) + list(zip(sizes, strides, strict=True))
    if len(inner) > 3 or (stride and iterations > 64) or any(size > 1 and not step for size, step in inner):
        raise FaultError("no BD holds this pattern")
    return Bd(argument, addresses(inner, offset), iterations, stride)


def _task_bd(op, arguments, values):
    length = op.number("len = ", values)
    sizes, strides = op.lists(values) or ([length], [1])
    if length != prod(sizes[-3:]):
        raise FaultError("a BD's dimensions do not cover its length")
    return _bd(arguments.index(op.operands[0]), op.number("offset = ", values, 0), sizes, strides)


def sequence_steps(sequence, shim_ends, values):
    """As in mlir-aie, a task's BD takes the lowest id that no task holds, until it is awaited or freed."""
    values, tasks, held = dict(values), {}, {}
    for op in executed(sequence.body, values):
        match op.name:
            case "aiex.npu.dma_memcpy_nd":
                [fifo], (offsets, sizes, strides) = op.symbols, op.lists(values)
                slot = shim_ends[fifo].tile, op.number(r"\bid = ")
                offset = sum(map(operator.mul, offsets, strides))
                yield WriteBd(slot, _bd(sequence.operands.index(op.operands[0]), offset, sizes, strides))
                yield Push(fifo, [slot], sizes[0], "issue_token = true" in op.text or not shim_ends[fifo].sends)
            case "aiex.dma_configure_task_for":
                [fifo], runs = op.symbols, op.number("repeat_count = ", default=0) + 1
                task = tasks[op.result] = Push(fifo, [], runs, "issue_token = true" in op.text)
                for bd in executed(op.body, values):
                    ids = range(BDS_PER_TILE) if "bd_id" not in bd.text else [bd.number("bd_id = ")]
                    slots = [(shim_ends[fifo].tile, each) for each in ids if each < BDS_PER_TILE]
                    if (slot := next((each for each in slots if each not in held), None)) is None:
                        raise FaultError("no BD id is free")
                    held[slot] = task
                    task.slots.append(slot)
                    yield WriteBd(slot, _task_bd(bd, sequence.operands, values))
            case "aiex.dma_start_task":
                yield tasks[op.operands[0]]
            case "aiex.dma_await_task" | "aiex.dma_free_task":
                task = tasks[op.operands[0]]
                held = {slot: holder for slot, holder in held.items() if holder is not task}
                if op.name == "aiex.dma_await_task":
                    yield Wait(task.fifo)
            case "aiex.npu.dma_wait":
                yield Wait(*op.symbols)
            case "aiex.npu.rtp_write":
                yield RtpWrite(*op.symbols, op.number(", "), op.number(r", \d+, ", values))
            case "aiex.set_lock":
                yield SetLock(op.operands[0], op.number(", ", values))
            case _:
                raise NotImplementedError(op.name)
