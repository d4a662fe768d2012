"""The ops with which a core can tell where its buffers and objects lie. Other ObjectFifos put them elsewhere."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from math import prod
from operator import add, mul, sub

from aiefold.model.core_code import Code, Op, ValueType, every_op
from aiefold.model.op_kinds import IntegerOp, Kind, MemoryOp, OpKind

#: The least and the most that an integer is. None if constants and loop counters do not show that.
Bounds = tuple[int, int] | None

_ARITHMETIC: dict[OpKind, Callable[[int, int], int]] = {IntegerOp.ADDI: add, IntegerOp.SUBI: sub, IntegerOp.MULI: mul}


def stray_accesses(code: Code) -> Iterator[Op]:
    """A kernel, and an index that has no bounds, are taken to stay within their memrefs."""
    known: dict[int, Bounds] = {}
    for op in every_op(code.ops):
        bounds = [known.get(each) for each in op.operands]
        if op.kind is Kind.CONSTANT and isinstance(value := op.facts["value"], int):
            known[op.results[0]] = value, value
        elif op.kind in (IntegerOp.INDEX_CAST, IntegerOp.INDEX_CASTUI):
            known[op.results[0]] = bounds[0]
        elif op.kind in _ARITHMETIC:
            known[op.results[0]] = _combined(_ARITHMETIC[op.kind], *bounds)
        elif op.kind is Kind.FOR:
            known[op.regions[0][0].arguments[0]] = _counted(*bounds[:3])
        elif op.kind is MemoryOp.OTHER or (isinstance(op.kind, MemoryOp) and _leaves(op, code.types, bounds)):
            yield op


def _combined(operator: Callable[[int, int], int], left: Bounds, right: Bounds) -> Bounds:
    corners = [operator(*pair) for pair in product(left or (), right or ())]
    return (min(corners), max(corners)) if corners else None


def _counted(start: Bounds, end: Bounds, step: Bounds) -> Bounds:
    if not (start and end and step) or start[0] >= end[1] or step[0] < 1:
        return None
    is_even = start[0] == start[1] and step[0] == step[1]
    return start[0], range(start[0], end[1], step[0] if is_even else 1)[-1]


def _leaves(op: Op, types: Sequence[ValueType], bounds: Sequence[Bounds]) -> bool:
    """Whether an access or a view may pass an end of the memref that it is given."""
    at = int(op.kind in (MemoryOp.STORE, MemoryOp.VECTOR_STORE))
    memref, given, own = types[op.operands[at]], iter(bounds[at + 1 :]), types[(*op.results, *op.operands)[0]]
    room = memref.shape
    match op.kind:
        case MemoryOp.LOAD | MemoryOp.STORE | MemoryOp.VECTOR_LOAD | MemoryOp.VECTOR_STORE:
            # A masked transfer stays inside.
            sizes = (*(1,) * len(room), *own.shape)[len(own.shape) :] if op.facts.get("is_plain", True) else ()
            spans = [_combined(add, start, (0, size - 1)) for start, size in zip(given, sizes, strict=False)]
        case MemoryOp.BYTE_VIEW:
            spans = [_combined(add, next(given), (0, max(own.size_bytes, 1) - 1))]
        case MemoryOp.SUBVIEW | MemoryOp.REINTERPRET:
            starts, counts, strides = (
                [next(given) if each is None else (each, each) for each in op.facts[f"static_{key}"]]
                for key in ("offsets", "sizes", "strides")
            )
            steps = (count and (0, count[1] - 1) for count in counts)
            spans = [_combined(mul, *each) for each in zip(steps, strides, strict=True)]
            if op.kind is MemoryOp.REINTERPRET:
                room = (-1 if -1 in room else prod(room),)
                spans = [reduce(partial(_combined, add), spans or [(0, 0)])]
            spans = [_combined(add, *each) for each in zip(starts, spans, strict=True)]
        case _:
            return False
    return any(span and (span[0] < 0 or 0 <= size <= span[1]) for span, size in zip(spans, room, strict=False))
