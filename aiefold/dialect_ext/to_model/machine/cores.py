"""Reads a core's program into plain data. Functions that have a body are put in the place of their calls."""

import re
from typing import Any

from mlir import ir

from aiefold.dialect_ext.syntax.directives import DYNAMIC
from aiefold.dialect_ext.syntax.op_syntax import SEGMENTS
from aiefold.dialect_ext.to_model.machine.context import Reading
from aiefold.dialect_ext.to_model.machine.object_fifos import ObjectFifos, acquired
from aiefold.dialect_ext.to_model.machine.physical import add_contents, lock_key
from aiefold.dialect_ext.to_model.machine.placing import tile_name
from aiefold.dialect_ext.to_model.machine.values import bytes_of, size_bytes, type_of
from aiefold.dialect_ext.to_model.op_kinds import kind_of
from aiefold.dialect_ext.views.device import children, enum_case
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.model.bd import Memory
from aiefold.model.core_code import Block, Code, Op, Signature, ValueType
from aiefold.model.findings import Fault
from aiefold.model.integers import signed
from aiefold.model.machine import Core
from aiefold.model.op_kinds import STRUCTURED, FloatOp, IntegerOp, Kind, MemoryOp, OpKind, VectorOp

#: The most ops of one core once its calls are replaced, which recursion would soon pass.
MAX_OPS, _MAX_CALL_DEPTH = 200_000, 16

_WITHOUT_EFFECT = ("aie.event", "aie.debug", "cf.assert")
_LISTS = ("static_offsets", "static_sizes", "static_strides", "static_position")


def read_core(reading: Reading, fifos: ObjectFifos, op: ir.Operation) -> Core:
    reader = _CoreReader(reading, fifos, op)
    body = Op(Kind.REGION, op.name, op.location, (), (), {}, reader.regions(op)[:1])
    if "elf_file" in op.attributes and len(children(op)) < 2:
        body = _unknown(op, (), "this core's program is an ELF file, which aiefold cannot follow")
        reading.fault(Fault.UNDECIDED, op.location, body.facts["why"])
    name = f"the core of {tile_name(reading.device, op.operands[0])}"
    return Core(op.location, name, reader.tile, Code((*reader.outside, body), tuple(reader.types)))


def _unknown(op: ir.Operation, results: tuple[int, ...], why: str) -> Op:
    return Op(Kind.UNKNOWN_EFFECT, op.name, op.location, (), results, {"why": why})


class _CoreReader:
    def __init__(self, reading: Reading, fifos: ObjectFifos, core: ir.Operation) -> None:
        self._reading = reading
        self._fifos = fifos
        self.tile = reading.place_of(core.operands[0])
        self.types: list[ValueType] = []
        #: The ops that define what the core uses from outside.
        self.outside: list[Op] = []
        self._values: dict[ir.Value, int] = {}
        self._type_cache: dict[ir.Type, ValueType] = {}
        self._call_depth = self._count = 0

    def _type(self, type_: ir.Type) -> ValueType:
        if type_ not in self._type_cache:
            self._type_cache[type_] = type_of(type_)
        return self._type_cache[type_]

    def _define(self, values: Any) -> tuple[int, ...]:
        first = len(self.types)
        for index in range(len(values)):
            self._values[values[index]] = len(self.types)
            self.types.append(self._type(values[index].type))
        return tuple(range(first, len(self.types)))

    def _use(self, value: ir.Value) -> int:
        if value not in self._values:
            owner = defining_op(value)
            assert owner is not None, "every block's arguments are defined before its ops are read"
            self.outside.append(self._op(owner, self._define(owner.results), {}))
        return self._values[value]

    def regions(self, holder: ir.Operation) -> tuple[tuple[Block, ...], ...]:
        inside: dict[ir.Block, list[tuple[ir.Operation, tuple[int, ...]]]] = {}
        # A block may use what a later one defines.
        for op in children(holder):
            inside.setdefault(op.block, []).append((op, self._define(op.results)))
        read = []
        for region in holder.regions:
            indices = {block: index for index, block in enumerate(region.blocks)}
            arguments = [self._define(block.arguments) for block in indices]
            ops = (
                tuple(self._op(*each, indices) for each in inside.get(block, ()) if each[0].name not in _WITHOUT_EFFECT)
                for block in indices
            )
            read.append(tuple(map(Block, arguments, ops)))
        return tuple(read)

    def _op(self, op: ir.Operation, results: tuple[int, ...], blocks: dict[ir.Block, int]) -> Op:
        kind = kind_of(name := op.name)
        self._count += 1
        if kind in (Kind.BUFFER, Kind.LOCK):
            return self._declared(op, results)
        given = op.operands
        operands = tuple([self._use(given[index]) for index in range(len(given))])
        if kind is Kind.CALL:
            return self._call(op, operands, results)
        facts = self._facts(op, kind, operands, results, blocks)
        if isinstance(facts, str):
            return _unknown(op, results, facts)
        return Op(kind, name, op.location, operands, results, facts, self.regions(op) if kind in STRUCTURED else ())

    def _declared(self, op: ir.Operation, results: tuple[int, ...]) -> Op:
        reading = self._reading
        if op.name == "aie.lock":
            return Op(Kind.LOCK, op.name, op.location, (), results, {"key": lock_key(reading, op)})
        if op.name == "aie.buffer":
            memory, offset_bits = reading.evaluator.buffer(op)
            return Op(Kind.BUFFER, op.name, op.location, (), results, {"memory": memory, "offset": offset_bits // 8})
        name = symbol_name(op.attributes["name"]) or ""
        declared, memory = reading.device.all_symbols.get(name), Memory("buffer", (self.tile, name))
        if declared is not None and declared.name == "aie.buffer":
            return self._declared(declared, results)
        if memory not in reading.machine.memories:
            reading.machine.memories[memory] = size_bytes(self.types[results[0]])
            value = None if declared is None else declared.attributes.get("initial_value")
            if value is not None and not isinstance(value, ir.UnitAttr):
                add_contents(reading, op, value, op.result.type, memory, 0)
        return Op(Kind.BUFFER, op.name, op.location, (), results, {"memory": memory, "offset": 0})

    def _call(self, op: ir.Operation, operands: tuple[int, ...], results: tuple[int, ...]) -> Op:
        name = symbol_name(op.attributes["callee"]) or ""
        callee = self._reading.device.all_symbols.get(name)
        if callee is None or not len(callee.regions[0].blocks):
            types = (tuple(self.types[each] for each in values) for values in (operands, results))
            self._reading.machine.kernels.setdefault(name, Signature(name, *types))
            return Op(Kind.CALL, op.name, op.location, operands, results, {"callee": name})
        if self._call_depth >= _MAX_CALL_DEPTH or self._count > MAX_OPS:
            return _unknown(op, results, f"calls nest over {_MAX_CALL_DEPTH} deep here, or make over {MAX_OPS:,} ops")
        callers, self._values = self._values, {}
        self._call_depth += 1
        body = self.regions(callee)
        self._call_depth -= 1
        self._values = callers
        return Op(Kind.REGION, op.name, op.location, operands, results, {}, body)

    def _facts(
        self,
        op: ir.Operation,
        kind: OpKind,
        operands: tuple[int, ...],
        results: tuple[int, ...],
        blocks: dict[ir.Block, int],
    ) -> dict[str, Any] | str:
        """A string says why the op cannot be followed."""
        attributes = op.attributes
        match kind:
            case Kind.CONSTANT:
                value, type_ = attributes["value"], self.types[results[0]]
                if isinstance(value, ir.IntegerAttr | ir.BoolAttr):
                    return {"value": signed(int(value.value), type_.element_bits)}
                data = bytes_of(value, type_)
                return "aiefold cannot read this constant" if data is None else {"value": data}
            case Kind.USE_LOCK:
                stated = integer(attributes.get("value"))
                if enum_case("blocking", attributes.get("blocking")) == "NonBlocking":
                    return "what a core does after a non-blocking acquire depends on timing"
                return {
                    "action": enum_case("action", attributes.get("action")),
                    "value": 1 if stated is None else stated,
                }
            case Kind.FIFO_ACQUIRE | Kind.FIFO_RELEASE:
                return self._fifo_facts(op)
            case Kind.FIFO_OBJECT:
                return {"index": integer(attributes["index"])}
            case IntegerOp.CMPI | FloatOp.CMPF:
                return {"predicate": attributes["predicate"].value}
            case Kind.FOR:
                return {"unsigned": "unsignedCmp" in attributes}
            case Kind.SWITCH:
                return {"cases": list(attributes["cases"])}
            case Kind.BRANCH | Kind.CONDITIONAL_BRANCH:
                split = 1 + attributes[SEGMENTS][1] if kind is Kind.CONDITIONAL_BRANCH else 0
                passed = [operands[1:split], operands[split:]] if split else [operands]
                return {"successors": list(zip((blocks[each] for each in op.successors), passed, strict=True))}
            case VectorOp.REDUCTION:
                return {"kind": re.sub(r".*<|>", "", str(attributes["kind"]))}
            case MemoryOp.VECTOR_LOAD | MemoryOp.VECTOR_STORE if "permutation_map" in attributes:
                order = attributes["permutation_map"].value
                is_minor = order == ir.AffineMap.get_minor_identity(order.n_dims, len(order.results), op.context)
                return {
                    "is_plain": is_minor and not attributes[SEGMENTS][3] and "false" not in str(attributes["in_bounds"])
                }
        is_opaque = kind not in STRUCTURED and len(op.regions)
        if kind is Kind.UNKNOWN_EFFECT or (is_opaque and _has_effects(op)):
            return f"aiefold does not know what {op.name} does in a core"
        if is_opaque:
            return {"is_opaque": True}
        return {
            key: [None if each == DYNAMIC else each for each in attributes[key]] for key in _LISTS if key in attributes
        }

    def _fifo_facts(self, op: ir.Operation) -> dict[str, Any] | str:
        end = self._fifos.end_of(op, self.tile)
        if end is None or self._fifos.is_linked(end) or "aie_stream" in self._fifos.fifos[end[0]].op.attributes:
            name = symbol_name(op.attributes.get("objFifo_name"))
            if end is None or self._fifos.is_linked(end):
                why = f"this core has no such end of @{name}, or that end is in a link"
                is_unread = f"@{name}" not in self._fifos.fifos and name in self._reading.device.all_symbols
                self._reading.fault(Fault.UNDECIDED if is_unread else Fault.MALFORMED, op.location, why)
                return why
            if self._fifos.fifos[end[0]].number("aie_stream") in (min(end[1], 1), 2):
                return f"this end of @{name} is a stream, and has no objects"
        if op.name.endswith("acquire"):
            self._fifos.note_acquire(end, op)
        return {"key": end, "size": acquired(op), "type": self._type(self._fifos.fifos[end[0]].ends[end[1]].memref)}


def _has_effects(op: ir.Operation) -> bool:
    return any(each.name.startswith(("aie", "func.call")) or _has_effects(each) for each in children(op))
