"""What a loop accumulates, in a value that it carries or in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from aiefold.model.core_code import Op, every_op, inner_ops
from aiefold.model.op_kinds import FloatOp, IntegerOp, Kind, MemoryOp, OpKind
from aiefold.sim.memory import Array

_FOLDS: dict[OpKind, np.ufunc] = {
    **dict.fromkeys((IntegerOp.ADDI, FloatOp.ADDF), np.add),
    **dict.fromkeys((IntegerOp.MULI, FloatOp.MULF), np.multiply),
    **dict.fromkeys((IntegerOp.MAXSI, IntegerOp.MAXUI), np.maximum),
    **dict.fromkeys((IntegerOp.MINSI, IntegerOp.MINUI), np.minimum),
    IntegerOp.ANDI: np.bitwise_and,
    IntegerOp.ORI: np.bitwise_or,
    IntegerOp.XORI: np.bitwise_xor,
}
#: Good enough for a guess, which is checked.
_GUESSES: dict[OpKind, np.ufunc] = {
    **_FOLDS,
    **dict.fromkeys((IntegerOp.SUBI, FloatOp.SUBF), np.add),
    **dict.fromkeys((FloatOp.MAXIMUMF, FloatOp.MAXNUMF, FloatOp.CMPF, IntegerOp.CMPI), np.fmax),
    **dict.fromkeys((FloatOp.MINIMUMF, FloatOp.MINNUMF), np.fmin),
}
_UNSIGNED = (IntegerOp.MAXUI, IntegerOp.MINUI)


class Scan(NamedTuple):
    """Guesses a carried value in all turns, from what each turn yields when it is given `probe`."""

    #: The first op that combines the value with another. None if what a turn yields does not depend on it.
    kind: OpKind | None

    def probe(self, initial: Array) -> Array:
        identity = self.kind and _GUESSES[self.kind].identity
        return initial if identity is None else np.full_like(initial, identity)

    def guess(self, initial: Array, yielded: Array) -> Array:
        """A row for each run of the loop: the value before each turn, and after the last."""
        terms = np.concatenate([initial[:, None], yielded.reshape(len(initial), -1)], axis=1)
        if self.kind is None:
            return terms
        is_falling = self.kind in (IntegerOp.CMPI, FloatOp.CMPF) and (terms < terms[:, :1]).any()
        terms = _ordered(terms, self.kind)
        return (np.fmin if is_falling else _GUESSES[self.kind]).accumulate(terms, axis=1, dtype=terms.dtype)


def scans(loop: Op) -> Iterator[Scan]:
    [body] = loop.regions[0]
    for carried, yielded in zip(body.arguments[1:], body.ops[-1].operands, strict=True):
        derived, kinds = {carried}, []
        for op in every_op(body.ops):
            if not derived.isdisjoint(op.operands):
                derived.update(op.results, *(block.arguments for region in op.regions for block in region))
                kinds += [op.kind] * (op.kind in _GUESSES)
            elif op.kind is Kind.IF and any(carried in each.operands for each in every_op(inner_ops(op))):
                derived.update(op.results)
        yield Scan(kinds[0] if kinds and yielded in derived else None)


class Update(NamedTuple):
    """`m[i] = m[j] + term` or the like, where nothing else uses the old value or the new. Often `i` equals `j`."""

    load: Op
    kind: OpKind
    term: int

    def apply(self, elements: Array, places: Array, terms: Any) -> None:
        """In the order of the lanes, so that many may update one element."""
        _FOLDS[self.kind].at(_ordered(elements, self.kind), places, _ordered(terms, self.kind))


def updates(ops: Sequence[Op], uses: Counter[int]) -> dict[int, Update]:
    """By the `id` of their stores."""
    found: dict[int, Update] = {}
    since_a_store: dict[int, Op] = {}
    for op in ops:
        fold = since_a_store.get(op.operands[0]) if op.kind is MemoryOp.STORE else None
        if fold and fold.kind in _FOLDS and uses[op.operands[0]] == 1:
            for old, term in (fold.operands, fold.operands[::-1]):
                load = since_a_store.get(old)
                if load and load.kind is MemoryOp.LOAD and load.operands[0] == op.operands[1] and uses[old] == 1:
                    found[id(op)] = Update(load, fold.kind, term)
        if op.kind is MemoryOp.STORE or op.regions:
            since_a_store.clear()
        else:
            since_a_store.update(dict.fromkeys(op.results, op))
    return found


def _ordered(values: Array, kind: OpKind) -> Array:
    return values.view(f"u{values.itemsize}") if kind in _UNSIGNED else values
