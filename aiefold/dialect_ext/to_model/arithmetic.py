"""Evaluates an integer op of MLIR's."""

from mlir import ir

from aiefold.dialect_ext.to_model.op_kinds import INTEGER_OPS
from aiefold.model.integers import INDEX_BITS, operation


def width_of(type_: ir.Type) -> int | None:
    if isinstance(type_, ir.IndexType):
        return INDEX_BITS
    return int(type_.width) if isinstance(type_, ir.IntegerType) and type_.width else None


def compute(op: ir.Operation, operands: tuple[int, ...]) -> int | None:
    """None where the result is not defined, as for a division by zero."""
    width, result_width = width_of(op.operands[0].type), width_of(op.result.type)
    if width is None or result_width is None:
        return None
    predicate = op.attributes["predicate"].value if op.name == "arith.cmpi" else 0
    try:
        return operation(INTEGER_OPS[op.name], width, result_width, predicate)(*operands)
    except (ZeroDivisionError, ValueError):
        return None
