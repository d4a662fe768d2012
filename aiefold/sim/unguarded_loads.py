"""The runtime parameters that a core may read before the sequence has written them."""

from collections.abc import Iterator

from aiefold.access.registers import WORD_BYTES
from aiefold.model.bd import Memory, Origin
from aiefold.model.core_code import Code
from aiefold.model.op_kinds import Kind, MemoryOp
from aiefold.sim.core_slice import EFFECTS, Slicer

#: The ops that may block, poll, or skip a load.
_MAY_WAIT = (*EFFECTS, Kind.CALL, Kind.WHILE, Kind.IF, Kind.SWITCH, Kind.BRANCH, Kind.CONDITIONAL_BRANCH)


def unguarded_loads(code: Code, slicer: Slicer) -> Iterator[tuple[tuple[Memory, int], Origin]]:
    """The words of buffers that a core loads before it has waited for anything, each by its byte offset."""
    definers = {result: op for op in slicer.ops for result in op.results}
    for op in slicer.ops:
        if op.kind in _MAY_WAIT:
            return
        if op.kind is MemoryOp.LOAD and len(op.operands) == 2:
            buffer, index = map(definers.get, op.operands)
            if buffer and buffer.kind is Kind.BUFFER and index and "value" in index.facts:
                byte = buffer.facts["offset"] + int(index.facts["value"]) * code.types[op.results[0]].element_bits // 8
                yield (buffer.facts["memory"], byte - byte % WORD_BYTES), op.origin
