"""How much a core's control can tell of a loop's counter. Turns that it cannot tell apart may be skipped."""

from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from math import lcm
from typing import Any, NamedTuple

from aiefold.model.core_code import Op
from aiefold.model.op_kinds import IntegerOp
from aiefold.sim.core import CoreProcess

_UNSIGNED_CASTS = (IntegerOp.INDEX_CASTUI, IntegerOp.EXTUI)
_CASTS = (IntegerOp.INDEX_CAST, IntegerOp.EXTSI, IntegerOp.TRUNCI, *_UNSIGNED_CASTS)


class _Affine(NamedTuple):
    """A value that is, or is compared with, a loop's counter times a factor plus an offset."""

    value: int
    factor: int
    offset: int


class CounterUses(NamedTuple):
    """All that a core can tell of a loop's counter: its remainder, and on which side of some limits it is."""

    derived: list[_Affine]
    period: int
    #: The loop does not change them.
    limits: list[_Affine]
    #: No derived value wraps while the counter is nearer to 0 than this.
    reach: int

    def reduced_to(self, value: Hashable) -> dict[str, Hashable]:
        return {f"v{each.value}": value for each in self.derived}

    def turning_points(self, constants: dict[int, Any], known: Mapping[str, Any]) -> list[int]:
        """The counters at which, or right after which, a comparison or a sign may change."""
        values = ChainMap(constants, {each.value: known.get(f"v{each.value}") for each in self.limits})
        signs = ((-1 - offset) // factor for _, factor, offset in self.derived)
        return [*signs, *((values[limit] - offset) // factor for limit, factor, offset in self.limits)]


def counter_uses(
    loop: Op, core: CoreProcess, users: Mapping[int, Sequence[Op]], constants: Mapping[int, Any]
) -> CounterUses | None:
    """`users` has the ops that use each value. None if they can tell more of its counter."""
    period, limits, derived = 1, [], [_Affine(induction_of(loop), 1, 0)]
    types = core.description.code.types
    for value, factor, offset in derived:
        for op in users[value]:
            other = constants.get(op.operands[-1]) if op.operands[0] == value else None
            if op.kind in _CASTS and (bits := types[op.results[0]].element_bits) < 32:
                period = lcm(period, 1 << bits)
            elif op.kind in _CASTS:
                derived.append(_Affine(op.results[0], factor, offset))
                if op.kind in _UNSIGNED_CASTS and (width := types[value].element_bits) < bits:
                    # What it is while its operand is negative.
                    derived.append(_Affine(op.results[0], factor, offset + 2**width))
            elif op.kind is IntegerOp.CMPI:
                definer = core.slicer.definer(limit := op.operands[op.operands[0] == value])
                if limit not in constants and any(each is loop for each in (definer, *core.slicer.around(definer))):
                    return None
                limits.append(_Affine(limit, factor, offset))
            elif not isinstance(other, int):
                return None
            elif op.kind in (IntegerOp.ADDI, IntegerOp.SUBI):
                derived.append(_Affine(op.results[0], factor, offset + other * (-1) ** (op.kind is IntegerOp.SUBI)))
            elif op.kind is IntegerOp.MULI and other:
                derived.append(_Affine(op.results[0], factor * other, offset * other))
            elif op.kind in (IntegerOp.REMSI, IntegerOp.REMUI, IntegerOp.ANDI) and other >= 0:
                period = lcm(period, 1 << other.bit_length() if op.kind is IntegerOp.ANDI else other or 1)
            else:
                return None
    reach = min(((1 << types[each.value].element_bits - 1) - abs(each.offset)) // abs(each.factor) for each in derived)
    return CounterUses(derived, period, limits, reach)


def induction_of(loop: Op) -> int:
    return loop.regions[0][0].arguments[0]
