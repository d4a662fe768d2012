"""Runs a sequence's loops and branches, and hands on each op that has an effect."""

from collections.abc import Callable

from mlir import ir

from aiefold.dialect_ext.to_model.arithmetic import width_of
from aiefold.dialect_ext.to_model.evaluator import PURE, Evaluator
from aiefold.dialect_ext.views.device import children
from aiefold.model.integers import signed

#: The most ops that loops may run. Beyond it no instruction buffer would hold the result.
MAX_UNROLLED_OPS = 4_000_000

_TERMINATORS = ("scf.yield", "scf.condition", "aie.end")


class Unroller:
    def __init__(self, evaluator: Evaluator, effect: Callable[[ir.Operation, str], None]) -> None:
        self._evaluator = evaluator
        self._effect = effect
        self._budget = MAX_UNROLLED_OPS
        self._bodies: dict[tuple[ir.Operation, int], tuple[list[ir.Value], list[ir.Operation]]] = {}
        self._structured: dict[str, Callable[[ir.Operation], list[object]]] = {
            "scf.for": self._for,
            "scf.while": self._while,
            "scf.if": self._if,
            "scf.index_switch": self._switch,
            "scf.execute_region": lambda op: self._region(op, 0, []),
        }

    def run(self, ops: list[ir.Operation]) -> list[object]:
        """Runs a block, and gives what its terminator yields."""
        evaluator = self._evaluator
        for op in ops:
            name = op.name
            if name in PURE:
                evaluator.values[op.result] = evaluator.evaluate(op, op.result)
            elif name in _TERMINATORS:
                return [evaluator.get(value) for value in op.operands]
            elif name in self._structured:
                evaluator.values.update(zip(op.results, self._structured[name](op), strict=True))
            else:
                self._effect(op, name)
        return []

    def visit_each_once(self, ops: list[ir.Operation]) -> None:
        """Goes into every region once, whatever the conditions. What a loop carries is then unknown."""
        for op in ops:
            name = op.name
            if name.startswith("aie"):
                self._effect(op, name)
            if name not in PURE and not name.startswith("aiex.dma_") and len(op.regions):
                self.visit_each_once(children(op))

    def _region(self, op: ir.Operation, index: int, arguments: list[object]) -> list[object]:
        if (op, index) not in self._bodies:
            blocks = list(op.regions[index].blocks)
            if len(blocks) > 1:
                raise self._evaluator.undecided(op, "it branches between blocks")
            body = [each.operation for block in blocks for each in block.operations]
            self._bodies[op, index] = [value for block in blocks for value in block.arguments], body
        parameters, body = self._bodies[op, index]
        self._spend(op, len(body))
        self._evaluator.values.update(zip(parameters, arguments, strict=True))
        return self.run(body)

    def _spend(self, op: ir.Operation, ops: int) -> None:
        self._budget -= ops
        if self._budget < 0:
            raise self._evaluator.undecided(op, f"unrolled, the sequence runs over {MAX_UNROLLED_OPS:,} ops")

    def _for(self, op: ir.Operation) -> list[object]:
        operands = list(op.operands)
        names = ("its start", "its end", "its step")
        start, end, step = (
            self._evaluator.number(op, value, name) for value, name in zip(operands, names, strict=False)
        )
        width = width_of(operands[0].type) or 64
        if "unsignedCmp" in op.attributes:
            start, end = start % 2**width, end % 2**width
        if step < 1:
            raise self._evaluator.undecided(op, f"its step is {step}")
        if (at_least := max(0, -((start - end) // step)) * len(children(op))) > self._budget:
            self._spend(op, at_least)
        carried = [self._evaluator.get(value) for value in operands[3:]]
        for turn in range(start, end, step):
            carried = self._region(op, 0, [signed(turn, width), *carried])
        return carried

    def _while(self, op: ir.Operation) -> list[object]:
        carried = [self._evaluator.get(value) for value in op.operands]
        while True:
            _, *carried = self._region(op, 0, carried)
            if not self._evaluator.number(op, self._bodies[op, 0][1][-1].operands[0], "its condition"):
                return carried
            carried = self._region(op, 1, carried)

    def _if(self, op: ir.Operation) -> list[object]:
        return self._region(op, 0 if self._evaluator.number(op, op.operands[0], "its condition") else 1, [])

    def _switch(self, op: ir.Operation) -> list[object]:
        value, cases = self._evaluator.number(op, op.operands[0], "its selector"), list(op.attributes["cases"])
        return self._region(op, cases.index(value) + 1 if value in cases else 0, [])
