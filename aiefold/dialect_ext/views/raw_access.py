"""Which descriptors a sequence reaches by their registers, behind the back of memcpys and tasks."""

from collections.abc import Iterable

from mlir import ir

from aiefold.access import Device
from aiefold.access.registers import REGISTERS, split_address
from aiefold.dialect_ext.views.values import constant, integer

_WRITES = ("aiex.npu.write32", "aiex.npu.maskwrite32", "aiex.npu.blockwrite", "aiex.npu.blockwrite_values")


def raw_descriptor_ids(sequences: Iterable[ir.Operation], model: Device) -> frozenset[int | None]:
    """The ids that are pushed or written to. None stands for one that is only known at run time."""
    ids: set[int | None] = set()

    def number(op: ir.Operation, name: str, operand: int) -> int | None:
        if name in op.attributes or len(op.operands) <= operand:
            return integer(op.attributes.get(name))
        return constant(op.operands[operand])

    def visit(op: ir.Operation) -> ir.WalkResult:
        name = op.name
        if name == "aiex.npu.push_queue":
            ids.add(number(op, "bd_id", 1))
        elif name in _WRITES and "buffer" not in op.attributes:
            if (address := number(op, "address", 0)) is None:
                ids.add(None)
                return ir.WalkResult.ADVANCE
            _, row, offset = split_address(address % 2**32)
            registers = REGISTERS[model.kind_of_row(integer(op.attributes.get("row")) or row)]
            if place := registers.descriptor_word(offset):
                ids.add(place[0])
            elif (channel := registers.channel_register(offset)) and channel[2]:
                value = number(op, "value", 1)
                ids.add(None if value is None else registers.queue.fields["bd_id"].of([value]))
        return ir.WalkResult.ADVANCE

    for sequence in sequences:
        sequence.walk(visit)
    return frozenset(ids)
