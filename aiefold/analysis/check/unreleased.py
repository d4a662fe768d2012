"""An acquire whose release was forgotten. If its producer can wait for ever, nothing hangs."""

from collections.abc import Iterable, Iterator

from aiefold.model.core_code import Op, every_op, inner_ops
from aiefold.model.findings import Fault, Finding
from aiefold.model.machine import Machine
from aiefold.model.op_kinds import Kind


def unreleased(machine: Machine) -> Iterator[Finding]:
    """Not if only inner loops release: weights are often acquired once, before the loop that uses them."""
    for core in machine.cores:
        ops = list(every_op(core.code.ops))
        released = {op.facts["key"] for op in ops if op.kind is Kind.FIFO_RELEASE}
        for body in (inner_ops(op) for op in ops if op.kind in (Kind.FOR, Kind.WHILE)):
            for op in body if _releases(body) or not _releases(every_op(body)) else ():
                if op.kind is Kind.FIFO_ACQUIRE and op.facts["key"] not in released:
                    message = f"{core.name} never releases {op.facts['key'][0]}, so each turn gets the same object here"
                    yield Finding(Fault.UNDRAINED, message, machine.locate(op.origin), "remark")


def _releases(ops: Iterable[Op]) -> bool:
    return any(op.kind is Kind.FIFO_RELEASE for op in ops)
