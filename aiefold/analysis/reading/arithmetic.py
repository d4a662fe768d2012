"""MLIR's integer operations on known values. A value is held signed, whatever its type."""

import operator
from collections.abc import Callable

from mlir import ir

_INDEX_BITS = 64


def width_of(type_: ir.Type) -> int | None:
    if isinstance(type_, ir.IndexType):
        return _INDEX_BITS
    return int(type_.width) if isinstance(type_, ir.IntegerType) and type_.width else None


def signed(value: int, width: int) -> int:
    half = 1 << width - 1
    return (value + half) % (2 * half) - half


def _divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _ceil_divide(a: int, b: int) -> int:
    return -(-a // b)


def _same(a: int) -> int:
    return a


def _shift_left(a: int, b: int) -> int:
    if b >= _INDEX_BITS:
        raise ValueError("the shift is too long")
    return a << b


_ON_SIGNED: dict[str, Callable[..., int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": _divide,
    "remsi": lambda a, b: a - b * _divide(a, b),
    "ceildivsi": _ceil_divide,
    "floordivsi": operator.floordiv,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": _shift_left,
    "shrsi": operator.rshift,
    "minsi": min,
    "maxsi": max,
    "index_cast": _same,
    "extsi": _same,
    "trunci": _same,
}
_ON_UNSIGNED: dict[str, Callable[..., int]] = {
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": _ceil_divide,
    "shrui": operator.rshift,
    "minui": min,
    "maxui": max,
    "index_castui": _same,
    "extui": _same,
}
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
#: By `arith.cmpi`'s number: eq, ne, the signed orders, and from 6 on the unsigned ones.
_PREDICATES = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)

OPS = frozenset(f"arith.{name}" for name in (*_ON_SIGNED, *_ON_UNSIGNED, "cmpi"))


def compute(op: ir.Operation, operands: tuple[int, ...]) -> int | None:
    """None where the result is not defined, as for a division by zero."""
    name = op.name.removeprefix("arith.")
    width, result_width = width_of(op.operands[0].type), width_of(op.result.type)
    if width is None or result_width is None:
        return None
    unsigned = [operand % (1 << width) for operand in operands]
    try:
        if name == "cmpi":
            predicate = op.attributes["predicate"].value
            result = int(_PREDICATES[predicate](*(unsigned if predicate >= 6 else operands)))
        else:
            result = _ON_SIGNED[name](*operands) if name in _ON_SIGNED else _ON_UNSIGNED[name](*unsigned)
    except (ZeroDivisionError, ValueError):
        return None
    return signed(result, result_width)
