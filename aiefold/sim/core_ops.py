"""What the ops of a core compute. An integer is a Python int; a float, a vector and a memref are numpy's."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from aiefold.model import integers
from aiefold.model.core_code import Op, ValueType
from aiefold.model.op_kinds import FloatOp, IntegerOp, Kind, MathOp, MemoryOp, OpKind, VectorOp
from aiefold.sim.memory import Array

Function = Callable[..., Any]


def _unsigned(value: Any) -> Any:
    return value.view(f"u{value.itemsize}") if value.dtype.kind == "i" else value


def _first_nan(function: Function) -> Function:
    """Which of two NaNs numpy passes on depends on the length of the arrays."""
    return lambda a, b: function(a, np.where(a != a, a, b) if a.ndim else a if a != a else b)


def _extreme(function: Function, *, is_maximum: bool) -> Function:
    """MLIR puts -0 below +0. Of two zeros or two NaNs, numpy takes either."""
    return lambda a, b: np.where(
        (a == b) | ((a != a) & (b != b)), np.where(np.signbit(a) == is_maximum, b, a), function(a, b)
    )


def _in_float32(function: Function) -> Function:
    """Or wider. numpy's float16 functions round one value otherwise than many."""
    return lambda a: function(a.astype(np.float32) if a.itemsize == 2 else a)


_add, _multiply = _first_nan(operator.add), _first_nan(operator.mul)
_ORDERED = (operator.eq, operator.gt, operator.ge, operator.lt, operator.le, lambda a, b: (a < b) | (a > b))
#: By CMPF's predicate. Each predicate has its opposite in the other half.
_FLOAT_PREDICATES: list[Function] = [lambda a, b: a < a, *_ORDERED, lambda a, b: (a == a) & (b == b)]
_OPPOSITES = {8: 6, 9: 5, 10: 4, 11: 3, 12: 2, 13: 1, 14: 7, 15: 0}
#: The result is then converted to its type.
_ELEMENT_WISE: dict[OpKind, Function] = {
    FloatOp.ADDF: _add,
    FloatOp.SUBF: operator.sub,
    FloatOp.MULF: _multiply,
    FloatOp.DIVF: operator.truediv,
    FloatOp.REMF: np.fmod,
    FloatOp.NEGF: operator.neg,
    FloatOp.MAXIMUMF: _extreme(np.maximum, is_maximum=True),
    FloatOp.MINIMUMF: _extreme(np.minimum, is_maximum=False),
    FloatOp.MAXNUMF: _extreme(np.fmax, is_maximum=True),
    FloatOp.MINNUMF: _extreme(np.fmin, is_maximum=False),
    Kind.SELECT: np.where,
    FloatOp.UITOFP: _unsigned,
    FloatOp.FPTOUI: lambda a: a.astype(np.uint64),
    **dict.fromkeys((FloatOp.EXTF, FloatOp.TRUNCF, FloatOp.SITOFP, FloatOp.FPTOSI), np.asarray),
    **dict.fromkeys((MathOp.ABSF, MathOp.ABSI), np.abs),
    MathOp.FMA: lambda a, b, c: _add(_multiply(a.astype(np.float64), b), c),
    **{
        MathOp[f.__name__.upper()]: _in_float32(f)
        for f in (np.exp, np.exp2, np.log, np.log2, np.sqrt, np.tanh, np.sin, np.cos)
    },
    MathOp.FLOOR: np.floor,
    MathOp.CEIL: np.ceil,
    MathOp.RSQRT: lambda a: 1 / np.sqrt(a.astype(np.float64)),
    # np.power has short cuts for a single exponent, which round otherwise.
    MathOp.POWF: np.float_power,
}
#: On numpy's scalars these need no conversion, which would take most of the time.
_KEEP_THE_TYPE = (FloatOp.ADDF, FloatOp.SUBF, FloatOp.MULF, FloatOp.DIVF)
_WRAPPING = {IntegerOp.ADDI: np.add, IntegerOp.SUBI: np.subtract, IntegerOp.MULI: np.multiply}
_SIGNED = {8: np.int8, 16: np.int16, 32: np.int32, 64: np.int64}
_LANE_FORMS: dict[Function, Function] = {min: np.minimum, max: np.maximum}
_REDUCTIONS: dict[str, Function] = {
    "add": np.add,
    "mul": np.multiply,
    "maxsi": np.maximum,
    "minsi": np.minimum,
    **{name: _ELEMENT_WISE[FloatOp[name.upper()]] for name in ("maximumf", "minimumf", "maxnumf", "minnumf")},
}


def function_of(op: Op, types: Sequence[ValueType]) -> Function | None:
    """From the op's operands to its result, if it has one. None for an op that has no model."""
    kind, facts = op.kind, op.facts
    given, result = [types[each] for each in op.operands], types[op.results[0]] if op.results else ValueType("other")
    if any(each.element_bits in (2, 4) and each.kind != "scalar" for each in (*given, result)):
        return None
    if isinstance(kind, IntegerOp):
        exact = integers.operation(kind, given[0].element_bits, result.element_bits, facts.get("predicate", 0))
        if result.kind == "scalar":
            return exact
        each = np.frompyfunc(exact, len(given), 1)
        return _WRAPPING.get(kind) or (lambda *vectors: each(*map(_as_signed, vectors)).astype(result.element))
    if kind is Kind.ALLOC or isinstance(kind, MemoryOp):
        return _on_memory(op, given, result)
    function = _on_values(op, result)
    if kind in _KEEP_THE_TYPE and result.kind == "scalar" and result.dtype:
        return function
    return function and (lambda *values: as_core_value(function(*map(_typed, values, given)), result))


def lane_function_of(op: Op, types: Sequence[ValueType]) -> Function | None:
    """For a scalar op of which some operand is an array, with a value for each lane. Integers are int64 there.

    It raises ArithmeticError if a lane's result may not be defined.
    """
    given, result = [types[each] for each in op.operands], types[op.results[0]]
    if any(each.kind != "scalar" for each in (*given, result)):
        return None
    if isinstance(op.kind, IntegerOp):
        return _on_integer_lanes(op.kind, op.facts.get("predicate", 0), given[0].element_bits, result.element_bits)
    if op.kind is Kind.SELECT:
        return np.where
    if (function := _on_values(op, result)) is None:
        return None

    def converted(*values: Any) -> Array:
        lanes: Array = np.asarray(function(*map(_typed, values, given))).astype(result.element, copy=False)
        return wrapped(lanes, result.element_bits) if result.is_integer else lanes

    return converted


def wrapped(lanes: Array, width: int) -> Array:
    """As signed integers of this width, held in int64."""
    if width == 1:
        return -(lanes.astype(np.int64, copy=False) & 1)
    return lanes.astype(_SIGNED[width], copy=False).astype(np.int64, copy=False)


def _on_integer_lanes(kind: IntegerOp, predicate: int, width: int, result_width: int) -> Function:
    exact, is_unsigned = integers.unbounded(kind, predicate)
    function: Function = np.left_shift if kind is IntegerOp.SHLI else _LANE_FORMS.get(exact, exact)
    divides, shifts, mask = "DIV" in kind.name or "REM" in kind.name, "SH" in kind.name, np.uint64(2**width - 1)

    def on_lanes(*values: Any) -> Array:
        lanes = [np.asarray(each).view(np.uint64) & mask for each in values] if is_unsigned else values
        if divides and not np.asarray(values[1]).all():
            raise ZeroDivisionError
        if shifts and np.asarray(values[1] & -integers.INDEX_BITS).any():
            raise OverflowError
        return wrapped(function(*lanes), result_width)

    return on_lanes


def as_core_value(value: Any, type_: ValueType) -> Any:
    """Converts a value to this type, as a Python int if that is a scalar integer."""
    array = np.asarray(value).astype(type_.element)
    if type_.kind != "scalar":
        return array
    return integers.signed(int(array), type_.element_bits) if type_.is_integer else array[()]


def as_bytes(value: Any, type_: ValueType) -> bytes:
    if isinstance(value, int):
        return (value % (1 << type_.element_bits)).to_bytes(type_.element_bits // 8, "little")
    return bytes(value.tobytes())


def from_bytes(data: bytes, type_: ValueType) -> Any:
    if type_.kind == "scalar" and type_.is_integer:
        return int.from_bytes(data, "little", signed=True)
    return np.frombuffer(data, type_.element).reshape(type_.shape)[()]


def _typed(value: Any, type_: ValueType) -> Array:
    return np.asarray(value).astype(type_.element)


def _as_signed(vector: Array) -> Array:
    return -vector.astype(np.int64) if vector.dtype == bool else vector.astype(np.int64)


def _on_values(op: Op, result: ValueType) -> Function | None:
    facts = op.facts
    match op.kind:
        case FloatOp.CMPF if facts["predicate"] in _OPPOSITES:
            return lambda a, b: ~_FLOAT_PREDICATES[_OPPOSITES[facts["predicate"]]](a, b)
        case FloatOp.CMPF:
            return _FLOAT_PREDICATES[int(facts["predicate"])]
        case FloatOp.BITCAST:
            return lambda a: a.view(result.element)
        case VectorOp.BROADCAST:
            return lambda a: np.broadcast_to(a, result.shape)
        case VectorOp.SHAPE_CAST:
            return lambda a: a.reshape(result.shape)
        case VectorOp.EXTRACT:
            return lambda a, *indices: a[_filled(facts["static_position"], indices)]
        case VectorOp.INSERT:
            return lambda part, whole, *indices: _inserted(part, whole, _filled(facts["static_position"], indices))
        case VectorOp.REDUCTION if facts["kind"] in _REDUCTIONS:
            return lambda a, *start: reduce(_REDUCTIONS[facts["kind"]], (*start, *a))
    return _ELEMENT_WISE.get(op.kind)


def _on_memory(op: Op, given: list[ValueType], result: ValueType) -> Function | None:
    facts = op.facts
    match op.kind:
        case MemoryOp.CAST:
            return lambda memref: memref
        case Kind.ALLOC if -1 not in result.shape:
            return lambda: np.zeros(result.shape, result.element)
        case MemoryOp.DEALLOC:
            return lambda _: None
        case MemoryOp.DIM:
            return lambda memref, axis: memref.shape[axis]
        case MemoryOp.COPY:
            return lambda source, target: np.copyto(target, source)
        case MemoryOp.RESHAPE:
            return lambda memref, *_: _reshaped(memref, result.shape)
        case MemoryOp.BYTE_VIEW if -1 not in result.shape:
            return lambda memref, shift: np.ndarray(result.shape, result.element, memref, shift)
        case MemoryOp.SUBVIEW | MemoryOp.REINTERPRET:
            return lambda memref, *values: _strided(op, memref, values, result)
        case MemoryOp.VECTOR_LOAD if facts.get("is_plain", True):
            rank = len(given[0].shape)
            return lambda memref, *at: _window(memref, at[:rank], result.shape).copy()
        case MemoryOp.VECTOR_STORE if facts.get("is_plain", True):
            return lambda vector, memref, *at: np.copyto(_window(memref, at, vector.shape), vector)
    return None


def _filled(entries: Sequence[int | None], values: Any) -> tuple[int, ...]:
    remaining = iter(values)
    return tuple(int(next(remaining)) if entry is None else entry for entry in entries)


def _inserted(part: Array, whole: Array, position: tuple[int, ...]) -> Array:
    whole[position] = part
    return whole


def _reshaped(memref: Array, shape: tuple[int, ...]) -> Array:
    view = memref.reshape(shape)
    if not np.may_share_memory(view, memref):
        raise IndexError("its source is not contiguous")
    return view


def _window(memref: Array, start: Sequence[int], shape: tuple[int, ...]) -> Array:
    sides = (1,) * (memref.ndim - len(shape)) + shape
    window = memref[tuple(slice(first, first + side) for first, side in zip(start, sides, strict=True))]
    if min(start, default=0) < 0 or window.shape != sides:
        raise IndexError(f"{list(sides)} elements from {list(start)} do not lie in {list(memref.shape)}")
    return window.reshape(shape)


def _strided(op: Op, memref: Array, values: tuple[int, ...], result: ValueType) -> Array:
    remaining = iter(values)
    offsets, sizes, strides = (_filled(op.facts[f"static_{key}"], remaining) for key in ("offsets", "sizes", "strides"))
    if op.kind is MemoryOp.REINTERPRET:
        size = memref.itemsize
        return np.ndarray(sizes, memref.dtype, memref, offsets[0] * size, [stride * size for stride in strides])
    view = memref[tuple(slice(at, at + n * step, step) for at, n, step in zip(offsets, sizes, strides, strict=True))]
    if min(offsets, default=0) < 0 or view.shape != sizes:
        raise IndexError(f"{list(sizes)} elements from {list(offsets)} do not lie in {list(memref.shape)}")
    return view if len(sizes) == len(result.shape) else view.reshape(result.shape)
