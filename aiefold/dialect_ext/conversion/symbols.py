"""Buffers and locks that are only symbols become values again."""

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.op_syntax import ONLY_SYMBOL
from aiefold.dialect_ext.value_names import location_naming
from aiefold.dialect_ext.views.device import BY_SYMBOL, is_device
from aiefold.dialect_ext.views.values import symbol_name


def as_values(design: Design, ops: list[ir.Operation], target: str) -> list[ir.Operation]:
    """Takes the aie ops of a design, and returns those that it has afterwards."""
    declared: dict[tuple[ir.Operation, str | None], ir.Operation] = {}
    for op in (each for each in ops if ONLY_SYMBOL in each.attributes):
        name = symbol_name(op.attributes["sym_name"])
        declared[op.parent, name] = op
        del op.attributes[ONLY_SYMBOL]
        op.location = location_naming(op, [name or ""])
    left = []
    for op in ops:
        if (key := BY_SYMBOL.get(op.name)) is None or key not in op.attributes:
            left.append(op)
            continue
        holder = op.parent
        while holder.parent is not None and not is_device(holder) and holder.name != "func.func":
            holder = holder.parent
        if (found := declared.get((holder, symbol_name(op.attributes[key])))) is None:
            why = f"the value of {op.attributes[key]} cannot be seen from here"
            raise design.error(op.location, f"mlir-aie {target} cannot say this {op.name}: {why}")
        if len(op.results):
            op.result.replace_all_uses_with(found.result)
        else:
            attributes = {name: value for name, value in op.attributes.items() if name != key}
            operands, before = [found.result, *op.operands], ir.InsertionPoint(op)
            left.append(ir.Operation.create(op.name, [], operands, attributes, loc=op.location, ip=before).operation)
        op.erase()
    return left
