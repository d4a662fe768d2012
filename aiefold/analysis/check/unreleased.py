"""An acquire whose release was forgotten. If its producer can wait for ever, nothing hangs."""

from collections.abc import Iterator

from aiefold.model.core_code import every_op, inner_ops
from aiefold.model.findings import Fault, Finding
from aiefold.model.machine import Machine
from aiefold.model.op_kinds import Kind


def unreleased(machine: Machine) -> Iterator[Finding]:
    """Only in a loop that releases others: weights are often acquired once, before the loop that uses them."""
    for core in machine.cores:
        ops = list(every_op(core.code.ops))
        released = {op.facts["key"] for op in ops if op.kind is Kind.FIFO_RELEASE}
        for body in (inner_ops(op) for op in ops if op.kind in (Kind.FOR, Kind.WHILE)):
            for op in body if any(each.kind is Kind.FIFO_RELEASE for each in body) else ():
                if op.kind is Kind.FIFO_ACQUIRE and op.facts["key"] not in released:
                    message = f"{core.name} never releases {op.facts['key'][0]}, so each turn gets the same object here"
                    yield Finding(Fault.UNDRAINED, message, machine.locate(op.origin), "remark")
