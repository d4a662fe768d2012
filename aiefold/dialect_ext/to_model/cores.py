"""Reads a core's program into plain data. Functions that have a body are put in the place of their calls."""

import re
from itertools import islice
from typing import Any

from mlir import ir, passmanager

from aiefold.dialect_ext.syntax.directives import DYNAMIC
from aiefold.dialect_ext.syntax.op_syntax import SEGMENTS
from aiefold.dialect_ext.to_model.device import DeviceReader
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.op_kinds import kind_of
from aiefold.dialect_ext.to_model.value_types import type_of
from aiefold.dialect_ext.views.device import children, enum_case
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.model.core_code import Block, Code, CoreProgram, Op, Signature, ValueType
from aiefold.model.integers import signed
from aiefold.model.op_kinds import STRUCTURED, FloatOp, IntegerOp, Kind, MemoryOp, OpKind, VectorOp
from aiefold.model.structuring import structured

#: The most ops of one core once its calls are replaced, which recursion would soon pass.
MAX_OPS, _MAX_CALL_DEPTH = 200_000, 16

_WITHOUT_EFFECT = ("aie.event", "aie.debug", "cf.assert")
#: An op of another dialect, such as a call or an intrinsic of LLVM's, may use a cascade, a stream or a lock.
_ONLY_COMPUTE = ("arith.", "math.", "vector.", "index.", "complex.", "ub.", "aievec.", "builtin.")
_LOWERED_BY = {"linalg.": "convert-linalg-to-loops", "affine.": "lower-affine"}
_QUEUE_OPS = ("aie.dma_push_queue", "aie.dma_poll_for_queue_space")
_QUEUE_FIELDS = ("channel_dir", "channel_index", "bd_id", "repeat_count")
_VIEWS = (MemoryOp.CAST, MemoryOp.RESHAPE, MemoryOp.SUBVIEW, MemoryOp.REINTERPRET)
_LISTS = ("static_offsets", "static_sizes", "static_strides", "static_position")


def with_plain_loops(entry: EntryPoint) -> EntryPoint:
    """If it has linalg or affine ops, a copy in which MLIR's own passes have made loops, loads and stores of them."""
    design = entry.design
    if not any(prefix in design.source.translated for prefix in _LOWERED_BY):
        return entry
    copy = entry.copy()
    with design.context, design.collecting_diagnostics():
        passmanager.PassManager.parse(f"builtin.module({','.join(_LOWERED_BY.values())})").run(copy.device.op)
    return copy._replace(device=copy.device.afresh())


def read_cores(entry: EntryPoint, device: DeviceReader) -> list[CoreProgram]:
    if (plain := with_plain_loops(entry._replace(op=None))).device is not entry.device:
        device = DeviceReader(plain.design, plain.device)
    cores = []
    for op in device.ops["aie.core"]:
        reader = _CoreReader(device, _linked_objects(op))
        body = Op(Kind.REGION, op.name, op.location, (), (), {}, reader.regions(op)[:1])
        code = structured(Code((*reader.outside, body), tuple(reader.types)))
        is_external = "elf_file" in op.attributes and len(children(op)) < 2
        cores.append(CoreProgram(op.location, device.tile_of(op), code, reader.kernels, is_external))
    return cores


def _unknown(op: ir.Operation, results: tuple[int, ...], why: str) -> Op:
    return Op(Kind.UNKNOWN_EFFECT, op.name, op.location, (), results, {"why": why})


def _linked_objects(op: ir.Operation) -> tuple[str, ...]:
    """Of a function's declaration, or of a core."""
    names = [*(op.attributes.get("link_files") or ()), op.attributes.get("link_with")]
    return tuple(each.value for each in names if isinstance(each, ir.StringAttr))


class _CoreReader:
    def __init__(self, device: DeviceReader, objects: tuple[str, ...]) -> None:
        self._device, self._objects = device, objects
        self.kernels: dict[str, Signature] = {}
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
        if (declared := self._device.view.declaration(op)) is None:
            return _unknown(op, results, "the device declares no such buffer or lock")
        if kind in (Kind.BUFFER, Kind.LOCK):
            return self._declared(declared, results)
        given = op.operands
        operands = tuple([self._use(given[index]) for index in range(len(given))])
        if kind is Kind.USE_LOCK and declared is not op:
            operands = (self._use(declared.result), *operands)
        if kind is Kind.CALL:
            return self._call(op, operands, results)
        if kind is MemoryOp.REINTERPRET:
            # Its offset counts from the start of the allocation, not from that of the view that it is given.
            whole = _allocation_of(given[0])
            kind, operands = (MemoryOp.OTHER, operands) if whole is None else (kind, (self._use(whole), *operands[1:]))
        facts = self._facts(op, kind, operands, results, blocks)
        if isinstance(facts, str):
            return _unknown(op, results, facts)
        return Op(kind, name, op.location, operands, results, facts, self.regions(op) if kind in STRUCTURED else ())

    def _declared(self, op: ir.Operation, results: tuple[int, ...]) -> Op:
        if op.name != "memref.get_global":
            kind, key = (Kind.LOCK, "lock") if op.name == "aie.lock" else (Kind.BUFFER, "buffer")
            return Op(kind, op.name, op.location, (), results, {key: self._device.evaluator.name_of(op)})
        name = symbol_name(op.attributes["name"]) or ""
        declared = self._device.view.all_symbols.get(name)
        if declared is not None and declared.name == "aie.buffer":
            return self._declared(declared, results)
        value = None if declared is None else declared.attributes.get("initial_value")
        initial = None if value is None or isinstance(value, ir.UnitAttr) else str(value)
        return Op(Kind.BUFFER, op.name, op.location, (), results, {"global": name, "initial": initial})

    def _call(self, op: ir.Operation, operands: tuple[int, ...], results: tuple[int, ...]) -> Op:
        name = symbol_name(op.attributes["callee"]) or ""
        callee = self._device.view.all_symbols.get(name)
        if callee is None or not len(callee.regions[0].blocks):
            types = (tuple(self.types[each] for each in values) for values in (operands, results))
            self.kernels.setdefault(name, Signature(name, *types))
            objects = (() if callee is None else _linked_objects(callee)) or self._objects
            return Op(Kind.CALL, op.name, op.location, operands, results, {"callee": name, "objects": objects})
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
                data = _bytes_of(value, type_)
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
                size = integer(attributes.get("size"))
                return {
                    "fifo": f"@{symbol_name(attributes.get('objFifo_name'))}",
                    "port": integer(attributes.get("port")),
                    "size": len(results) if size is None else size,
                }
            case Kind.FIFO_OBJECT:
                return {"index": integer(attributes.get("index")) or 0}
            case IntegerOp.CMPI | FloatOp.CMPF:
                return {"predicate": attributes["predicate"].value}
            case Kind.FOR:
                return {"unsigned": "unsignedCmp" in attributes}
            case Kind.SWITCH:
                return {"cases": list(attributes["cases"])}
            case Kind.BRANCH | Kind.CONDITIONAL_BRANCH:
                values = iter(operands[kind is Kind.CONDITIONAL_BRANCH :])
                edges = [(blocks[each], tuple(islice(values, len(each.arguments)))) for each in op.successors]
                if op.name != "cf.switch":
                    return {"successors": edges}
                cases, bits = attributes.get("case_values"), self.types[operands[0]].element_bits
                if cases is not None and bits not in (8, 16, 32, 64):
                    return f"aiefold cannot read the cases of an integer of {bits} bits"
                # The default comes last, as the else of a condition does.
                return {"successors": [*edges[1:], edges[0]], "cases": [signed(each, bits) for each in cases or ()]}
            case VectorOp.REDUCTION:
                return {"kind": re.sub(r".*<|>", "", str(attributes["kind"]))}
            case MemoryOp.VECTOR_LOAD | MemoryOp.VECTOR_STORE if "permutation_map" in attributes:
                order = attributes["permutation_map"].value
                is_minor = order == ir.AffineMap.get_minor_identity(order.n_dims, len(order.results), op.context)
                return {
                    "is_plain": is_minor and not attributes[SEGMENTS][3] and "false" not in str(attributes["in_bounds"])
                }
        if op.name in _QUEUE_OPS:
            sends, channel, bd_id, repeats = (integer(attributes.get(key)) or 0 for key in _QUEUE_FIELDS)
            return {"queue": (bool(sends), channel, bd_id, repeats + 1)}
        is_opaque = kind not in STRUCTURED and len(op.regions)
        if kind is Kind.UNKNOWN_EFFECT or (is_opaque and _has_effects(op)):
            return f"aiefold does not know what {op.name} does in a core"
        if is_opaque or (kind is Kind.OTHER and not op.name.startswith(_ONLY_COMPUTE)):
            return {"is_opaque": True}
        return {
            key: [None if each == DYNAMIC else each for each in attributes[key]] for key in _LISTS if key in attributes
        }


def _bytes_of(value: ir.Attribute, type_: ValueType) -> bytes | None:
    from aiefold.model.constants import bytes_of  # Folding starts sooner without numpy.

    return bytes_of(f"dense<{value.value!r}> : " if isinstance(value, ir.FloatAttr) else str(value), type_)


def _allocation_of(view: ir.Value) -> ir.Value | None:
    """The memref that this is a view of. None if that may itself start anywhere, as a strided argument may."""
    while (op := defining_op(view)) is not None and kind_of(op.name) in _VIEWS:
        view = op.operands[0]
    return view if isinstance(view.type, ir.MemRefType) and view.type.get_strides_and_offset()[1] == 0 else None


def _has_effects(op: ir.Operation) -> bool:
    return any(each.name.startswith(("aie", "func.call")) or _has_effects(each) for each in children(op))
