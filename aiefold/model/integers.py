"""MLIR's integer operations on known values. A value is held signed, whatever its type."""

import operator
from collections.abc import Callable

INDEX_BITS = 64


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
    if b >= INDEX_BITS:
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
#: By `arith.cmpi`'s number: eq, ne, the signed orders, and the unsigned ones.
_PREDICATES = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)
_FIRST_UNSIGNED = 6

OPS = frozenset(f"arith.{name}" for name in (*_ON_SIGNED, *_ON_UNSIGNED, "cmpi"))


def operation(name: str, width: int, result_width: int, predicate: int = 0) -> Callable[..., int]:
    """It raises ZeroDivisionError or ValueError where its result is not defined."""
    name = name.removeprefix("arith.")
    function = _PREDICATES[predicate] if name == "cmpi" else _ON_SIGNED.get(name) or _ON_UNSIGNED[name]
    if name in _ON_UNSIGNED or predicate >= _FIRST_UNSIGNED:
        return lambda *operands: signed(function(*(operand % (1 << width) for operand in operands)), result_width)
    return lambda *operands: signed(function(*operands), result_width)
