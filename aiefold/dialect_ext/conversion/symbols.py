"""Buffers and locks that are only symbols become values again."""

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.op_syntax import ONLY_SYMBOL
from aiefold.dialect_ext.value_names import location_naming
from aiefold.dialect_ext.views.device import BY_SYMBOL, is_device
from aiefold.dialect_ext.views.values import symbol_name


def as_values(design: Design) -> None:
    ops: list[ir.Operation] = []

    def collect(op: ir.Operation) -> ir.WalkResult:
        if ONLY_SYMBOL in op.attributes or (op.name in BY_SYMBOL and BY_SYMBOL[op.name] in op.attributes):
            ops.append(op)
        return ir.WalkResult.ADVANCE

    if ONLY_SYMBOL in design.source.translated:
        design.module.walk(collect)
    declared: dict[tuple[ir.Operation, str | None], ir.Operation] = {}
    for op in (each for each in ops if ONLY_SYMBOL in each.attributes):
        name = symbol_name(op.attributes["sym_name"])
        declared[op.parent, name] = op
        del op.attributes[ONLY_SYMBOL]
        op.location = location_naming(op, [name or ""])
    for op in [each for each in ops if each.name in BY_SYMBOL]:
        holder, key = op.parent, BY_SYMBOL[op.name]
        while holder.parent is not None and not is_device(holder) and holder.name != "func.func":
            holder = holder.parent
        if (found := declared.get((holder, symbol_name(op.attributes[key])))) is None:
            raise design.error(op.location, f"as a value, {op.attributes[key]} could not be seen from here")
        if len(op.results):
            op.result.replace_all_uses_with(found.result)
        else:
            attributes = {name: value for name, value in op.attributes.items() if name != key}
            operands, before = [found.result, *op.operands], ir.InsertionPoint(op)
            ir.Operation.create(op.name, [], operands, attributes, loc=op.location, ip=before)
        op.erase()
