"""MLIR's integer operations on known values. A value is held signed, whatever its type."""

import operator
from collections.abc import Callable

from aiefold.model.op_kinds import IntegerOp

INDEX_BITS = 64


def signed(value: int, width: int) -> int:
    half = 1 << width - 1
    return (value + half) % (2 * half) - half


def _divide(a: int, b: int) -> int:
    return a // b + ((a % b != 0) & (a ^ b < 0))


def _ceil_divide(a: int, b: int) -> int:
    return a // b + (a % b != 0)


def _same(a: int) -> int:
    return a


def _shift_left(a: int, b: int) -> int:
    if b >= INDEX_BITS:
        raise ValueError("the shift is too long")
    return a << b


#: All but the minima, maxima and `_shift_left` also take arrays of 64-bit integers.
_ON_SIGNED: dict[IntegerOp, Callable[..., int]] = {
    IntegerOp.ADDI: operator.add,
    IntegerOp.SUBI: operator.sub,
    IntegerOp.MULI: operator.mul,
    IntegerOp.DIVSI: _divide,
    IntegerOp.REMSI: lambda a, b: a - b * _divide(a, b),
    IntegerOp.CEILDIVSI: _ceil_divide,
    IntegerOp.FLOORDIVSI: operator.floordiv,
    IntegerOp.ANDI: operator.and_,
    IntegerOp.ORI: operator.or_,
    IntegerOp.XORI: operator.xor,
    IntegerOp.SHLI: _shift_left,
    IntegerOp.SHRSI: operator.rshift,
    IntegerOp.MINSI: min,
    IntegerOp.MAXSI: max,
    IntegerOp.INDEX_CAST: _same,
    IntegerOp.EXTSI: _same,
    IntegerOp.TRUNCI: _same,
}
_ON_UNSIGNED: dict[IntegerOp, Callable[..., int]] = {
    IntegerOp.DIVUI: operator.floordiv,
    IntegerOp.REMUI: operator.mod,
    IntegerOp.CEILDIVUI: _ceil_divide,
    IntegerOp.SHRUI: operator.rshift,
    IntegerOp.MINUI: min,
    IntegerOp.MAXUI: max,
    IntegerOp.INDEX_CASTUI: _same,
    IntegerOp.EXTUI: _same,
}
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
#: By CMPI's predicate: eq, ne, the signed orders, and the unsigned ones.
_PREDICATES = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)
_FIRST_UNSIGNED = 6


def unbounded(kind: IntegerOp, predicate: int = 0) -> tuple[Callable[..., int], bool]:
    """The operation before its result wraps, and whether it takes its operands as unsigned."""
    function = _PREDICATES[predicate] if kind is IntegerOp.CMPI else _ON_SIGNED.get(kind) or _ON_UNSIGNED[kind]
    return function, kind in _ON_UNSIGNED or predicate >= _FIRST_UNSIGNED


def operation(kind: IntegerOp, width: int, result_width: int, predicate: int = 0) -> Callable[..., int]:
    """It raises ZeroDivisionError or ValueError where its result is not defined."""
    function, is_unsigned = unbounded(kind, predicate)
    if is_unsigned:
        return lambda *operands: signed(function(*(operand % (1 << width) for operand in operands)), result_width)
    return lambda *operands: signed(function(*operands), result_width)
