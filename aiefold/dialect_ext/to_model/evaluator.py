"""Works out the values that a sequence computes: integers, and views of buffers."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeGuard

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.directives import DYNAMIC
from aiefold.dialect_ext.to_model import arithmetic
from aiefold.dialect_ext.to_model.op_kinds import INTEGER_OPS
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.errors import UndecidedError
from aiefold.model import integers
from aiefold.model.bd import Memory

_SAME_START = ("memref.cast", "memref.collapse_shape", "memref.expand_shape", "memref.assume_alignment")
_VIEWS = (*_SAME_START, "memref.subview", "memref.reinterpret_cast", "memref.view")
AIR_TASK_ID = "task_id"
GETTERS = ("aie.get_buffer", "aie.get_lock")
#: The ops that only compute a value, and which are evaluated when that is asked for.
PURE = frozenset({*INTEGER_OPS, *_VIEWS, "arith.constant", "arith.select", "memref.get_global", *GETTERS})


class Unknown(NamedTuple):
    """A value that only the run will have. Two are the same if they are the same SSA value."""

    value: ir.Value
    #: Completes "the size ...".
    because: str


class View(NamedTuple):
    memory: Memory
    offset_bits: int = 0


class Evaluator:
    def __init__(self, design: Design, device: DeviceView) -> None:
        self.design = design
        self.device = device
        #: What each value is at present: an int, a View, a Task or an Unknown.
        self.values: dict[ir.Value, object] = {}
        #: The values of the host's parameters, where one launch is read. Such a reading is not for rewriting.
        self.launch: Mapping[str, int] | None = None
        self._lists: dict[ir.Attribute, tuple[int, ...]] = {}

    def undecided(self, op: ir.Operation, reason: str) -> UndecidedError:
        return UndecidedError(f"{op.name}: {reason}", self.design.locate(op.location))

    def meaningful(self, attributes: Iterable[str]) -> set[str]:
        """MLIR-AIR leaves attributes that mlir-aie never reads. A launch passes over them, and a pass keeps off."""
        if self.launch is None:
            return set(attributes)
        return {name for name in attributes if name != AIR_TASK_ID and not name.startswith("air.")}

    def get(self, value: ir.Value) -> object:
        known = self.values.get(value)
        if known is not None:
            return known
        # What stands outside the sequence has not been run. A long chain of it must not exhaust the stack.
        pending = [value]
        while pending:
            op = defining_op(pending[-1])
            inputs = list(op.operands) if op is not None and op.name in PURE else []
            missing = [each for each in inputs if each not in self.values and each not in pending]
            if missing:
                pending.append(missing[0])
            elif op is None or any(each not in self.values for each in inputs):
                last = pending.pop()
                self.values[last] = Unknown(last, "is only known at run time")
            else:
                last = pending.pop()
                self.values[last] = self.evaluate(op, last)
        return self.values[value]

    def number(self, op: ir.Operation, value: ir.Value, what: str) -> int:
        found = self.get(value)
        if not isinstance(found, int):
            raise self.undecided(op, f"{what} {because(found)}")
        return found

    def evaluate(self, op: ir.Operation, result: ir.Value) -> object:
        name = op.name
        found: object = None
        if name == "arith.constant":
            attribute, width = op.attributes["value"], arithmetic.width_of(result.type)
            found = integers.signed(int(attribute.value), width) if width else None
        elif name in ("aie.buffer", "aie.external_buffer"):
            found = self.buffer(op)
        elif name == GETTERS[0] and (declared := self.device.declaration(op)) is not None:
            found = self.buffer(declared)
        elif name in PURE:
            operands = [self.get(operand) for operand in op.operands]
            unknown = next((each for each in operands if isinstance(each, Unknown)), None)
            if name == "arith.select" and isinstance(operands[0], int):
                found = operands[1 if operands[0] else 2]
            elif unknown:
                found = Unknown(result, unknown.because)
            elif name in INTEGER_OPS and are_known(numbers := tuple(operands)):
                found = arithmetic.compute(op, numbers)
            elif name in _VIEWS and isinstance(operands[0], View):
                found = self._view(op, operands[0])
        return Unknown(result, f"comes from {name}, which gives no known value here") if found is None else found

    def buffer(self, op: ir.Operation) -> View:
        address, tile = integer(op.attributes.get("address")), self.device.tile_of(op)
        if op.name == "aie.buffer" and address is not None and tile and None not in tile:
            return View(Memory("tile", (tile.column, tile.row)), address * 8)
        return View(Memory("buffer", self.name_of(op)))

    def name_of(self, op: ir.Operation) -> Hashable:
        """What an op is called in every copy of the design."""
        name = symbol_name(op.attributes.get("sym_name"))
        return f"@{name}" if name else self._ordinals.get(op, op.name)

    @cached_property
    def _ordinals(self) -> dict[ir.Operation, str]:
        counts: dict[str, int] = {}
        ordinals = {}
        for op in self.device.declarations:
            counts[op.name] = counts.get(op.name, 0) + 1
            ordinals[op] = f"{op.name} number {counts[op.name]}"
        return ordinals

    def _view(self, op: ir.Operation, source: View) -> View | None:
        if op.name in _SAME_START:
            return source
        if op.name == "memref.view":
            shift = self.get(op.operands[1])
            return View(source.memory, source.offset_bits + shift * 8) if isinstance(shift, int) else None
        source_type, buffer = op.operands[0].type, self.device.buffer_of(op.operands[0].type)
        offsets = self.mixed(op.attributes["static_offsets"], list(op.operands)[1:])
        if buffer is None or not isinstance(source_type, ir.MemRefType) or not are_known(offsets):
            return None
        strides, source_offset = source_type.get_strides_and_offset()
        if op.name == "memref.reinterpret_cast":
            # mlir-aie starts where the source does, whatever offset this gives. Other offsets leave room for doubt.
            return source if offsets[0] in (0, source_offset) else None
        if DYNAMIC in strides:
            return None
        start = sum(offset * stride for offset, stride in zip(offsets, strides, strict=True))
        return View(source.memory, source.offset_bits + start * buffer.element_bits)

    def mixed(self, attribute: ir.Attribute, operands: list[ir.Value]) -> tuple[Any, ...]:
        """A list of constants, in which each gap takes the next operand's value."""
        entries = self._lists.get(attribute)
        if entries is None:
            entries = self._lists[attribute] = tuple(map(attribute.__getitem__, range(len(attribute))))
        if not operands:
            return entries
        remaining = iter(operands)
        return tuple(
            self.get(operand) if entry == DYNAMIC and (operand := next(remaining, None)) else entry for entry in entries
        )


def are_known(values: tuple[object, ...]) -> TypeGuard[tuple[int, ...]]:
    return all(isinstance(value, int) for value in values)


def because(value: object) -> str:
    return value.because if isinstance(value, Unknown) else "is not of a kind that fits here"
