"""Reads an op of a sequence that has no words yet as a term, which is equal in every copy of the design."""

from collections.abc import Hashable

from mlir import ir

from aiefold.access.registers import WORD_BYTES
from aiefold.dialect_ext.to_model.evaluator import PURE, Evaluator, View
from aiefold.dialect_ext.to_model.instructions import InstructionReader
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.errors import UndecidedError
from aiefold.model.sequence import BlockWrite, Opaque, TraceBuffer, Unplaced, Write, words_of

#: These write a buffer, a lock or a parameter, or test a scalar on the host.
_UNDERSTOOD = (
    *("aiex.npu.rtp_write", "aiex.set_lock", "aiex.sync_scratchpad_parameters_from_host"),
    *("aiex.npu.require", "cf.assert", "aiex.npu.assert_bd_"),
)
_WRITES = ("aiex.npu.rtp_write", "aiex.npu.write32", "aiex.npu.maskwrite32", "aiex.npu.blockwrite")
_TRACE_KEYS = ("buffer_size", "arg_idx", "egress_shim_col")
_MOST_OPS_IN_A_TERM = 256


def read_unplaced(evaluator: Evaluator, op: ir.Operation, why_unread: str) -> list[Opaque] | None:
    """The words that an op writes to a buffer or a lock without a place; None if it is no such op."""
    reader, is_lock = _InBuffer(evaluator), op.name == "aiex.set_lock"
    if not is_lock and ("buffer" not in op.attributes or not op.name.startswith(_WRITES)):
        return None
    try:
        events = list(reader.by_op[op.name](op))
    except UndecidedError:
        return None
    writes = []
    for event in events:
        assert isinstance(event, Write | BlockWrite)
        for offset, word, mask in words_of(event):
            place = f"{reader.name}" + ("" if is_lock else f"[{offset // WORD_BYTES}]")
            target = Unplaced(reader.name, None if is_lock else offset)
            writes.append(
                Opaque(op.location, target, (word & mask, mask), f"a write of {word} to {place}", why_unread=why_unread)
            )
    return writes


class _InBuffer(InstructionReader):
    """Its addresses count from the start of the buffer or the lock that it names."""

    name: Hashable = None

    def _in_buffer(self, op: ir.Operation, index: int) -> int:
        self.name = self._evaluator.name_of(self._symbol(op, "buffer", "aie.buffer"))
        return index * WORD_BYTES

    def _lock_write(self, op: ir.Operation, lock: ir.Operation | None, value: int) -> Write:
        if lock is None or lock.name != "aie.lock":
            raise self._evaluator.undecided(op, "its lock is not known")
        self.name = self._evaluator.name_of(lock)
        return Write(op.location, 0, value)


def read_opaque(evaluator: Evaluator, op: ir.Operation, why_unread: str | None) -> Opaque:
    """With no reason, the op is one that no stream holds."""
    name, attributes = op.name, dict(op.attributes.items())
    inner = op.get_asm(print_generic_op_form=True, use_local_scope=True) if len(op.regions) else None
    value: Hashable = (_texts(attributes), *(_Terms(evaluator).of(each) for each in op.operands), inner)
    if name == "aie.trace.host_config":
        value = _trace_buffer(op)
    is_understood = (
        not why_unread or name.startswith(_UNDERSTOOD) or (name.startswith(_WRITES) and "buffer" in attributes)
    )
    target = name, symbol_name(attributes.get("buffer"))
    return Opaque(op.location, target, value, name if is_understood else why_unread or name, is_understood, why_unread)


def _trace_buffer(op: ir.Operation) -> TraceBuffer:
    """1.3 says which argument takes it, -1 for the end of the last. Later it is that, or a new last one."""
    size_bytes, argument, column = (integer(op.attributes.get(key)) for key in _TRACE_KEYS)
    if argument is None:
        argument = -1 if str(op.attributes.get("reuse_output_buffer")) == "true" else len(op.block.arguments)
    return TraceBuffer(size_bytes or 0, None if argument < 0 else argument, column or 0)


def _texts(attributes: dict[str, ir.Attribute]) -> Hashable:
    return tuple((name, str(value)) for name, value in attributes.items())


class _Terms:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._ops_left = _MOST_OPS_IN_A_TERM

    def of(self, value: ir.Value) -> Hashable:
        """What cannot be said equals nothing else."""
        known, op = self._evaluator.get(value), defining_op(value)
        if isinstance(known, int | View):
            return known
        if op is None:
            is_argument = value.owner.owner.operation.name == "aie.runtime_sequence"
            return ("argument", value.arg_number, str(value.type)) if is_argument else object()
        if op.parent == self._evaluator.device.op and op.name not in PURE:
            return self._evaluator.name_of(op)
        self._ops_left -= 1
        if op.name not in PURE or self._ops_left < 0:
            return object()
        return op.name, str(value.type), _texts(dict(op.attributes.items())), *map(self.of, op.operands)
