"""What a core computes between its waits. Loops with constant bounds are counted, and not run."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from math import ceil

from aiefold.access.registers import WORD_BYTES
from aiefold.model.core_code import Code, Op, every_op, inner_ops
from aiefold.model.op_kinds import Kind, MemoryOp
from aiefold.sim.core_slice import EFFECTS, Slicer, Watch

#: The calls of each kernel, and under None the core's own ops.
Computing = Counter[str | None]
_ACCESSES = (MemoryOp.LOAD, MemoryOp.STORE, MemoryOp.VECTOR_LOAD, MemoryOp.VECTOR_STORE, Kind.OTHER)


class CoreWork:
    def __init__(self, code: Code, slicer: Slicer, needs_data: Callable[[Sequence[Watch]], bool]) -> None:
        self._types, self._slicer, self._needs_data = code.types, slicer, needs_data
        self._waiting = {id(each) for op in slicer.ops if op.kind in EFFECTS for each in (op, *slicer.around(op))}
        #: The loops and choices that data decides. They count as one turn, and as their longest branch.
        self.guessed: list[Op] = []

    def stretches(self, ops: Sequence[Op]) -> Iterator[tuple[Op, Computing]]:
        """The first op of each stretch that a run need not enter, with all that the stretch computes."""
        for must_run, group in groupby(ops, self._must_run):
            stretch = list(group)
            if must_run:
                blocks = (block for op in stretch for region in op.regions for block in region)
                yield from (each for block in blocks for each in self.stretches(block.ops))
            elif computing := self._count(stretch):
                yield stretch[0], computing

    def _must_run(self, op: Op) -> bool:
        if id(op) in self._waiting:
            return True
        if not (inner := inner_ops(op)):
            return False
        # A choice between a few ops is not worth a run through the loops around it.
        is_open = self._turns(op) is None and _may_take_long(op)
        return (is_open and not self._needs_data([Watch(inner[0], bool, ())])) or (
            any(map(self._must_run, inner)) and not is_open
        )

    def _turns(self, op: Op) -> int | None:
        if op.kind is Kind.REGION:
            return 1
        bounds = [self._slicer.definer(each) for each in op.operands[:3]] if op.kind is Kind.FOR else []
        if not bounds or any(each.kind is not Kind.CONSTANT for each in bounds):
            return None
        start, end, step = (int(each.facts["value"]) for each in bounds)
        return max(0, -((start - end) // max(1, step)))

    def _count(self, ops: Sequence[Op]) -> Computing:
        total = Computing()
        for op in ops:
            if op.kind is Kind.CALL:
                total[op.facts["callee"]] += 1
            elif op.kind is MemoryOp.COPY:
                total[None] += ceil(abs(self._types[op.operands[0]].size_bytes) / WORD_BYTES)
            elif not op.regions:
                total[None] += op.kind in _ACCESSES or not isinstance(op.kind, Kind | MemoryOp)
            elif op.kind in (Kind.IF, Kind.SWITCH):
                branches = [self._count(block.ops) for region in op.regions for block in region]
                total += max(branches, key=lambda each: (each.total() - each[None], each[None]))
                self.guessed += [op] * _may_take_long(op)
            else:
                turns = self._turns(op)
                self.guessed += [op] * (turns is None)
                total.update(
                    {key: count * (1 if turns is None else turns) for key, count in self._count(inner_ops(op)).items()}
                )
        return +total


def _may_take_long(op: Op) -> bool:
    return any(each.kind in (Kind.CALL, Kind.FOR, Kind.WHILE, MemoryOp.COPY) for each in every_op([op]))
