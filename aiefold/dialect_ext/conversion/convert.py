"""Converts each op that the target release spells otherwise, and refuses what it cannot say."""

from mlir import ir

from aiefold.dialect_ext.conversion import migrations, symbols
from aiefold.dialect_ext.conversion.fifos import check_fifos, respell_transport
from aiefold.dialect_ext.conversion.migrations import CannotSayError
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.elements import MisfitError, OpText, write_all
from aiefold.dialect_ext.syntax.generic import GenericOp
from aiefold.dialect_ext.syntax.op_syntax import OpSyntax
from aiefold.dialect_ext.syntax.releases import since
from aiefold.dialect_ext.syntax.spelling import Spelling
from aiefold.dialect_ext.syntax.stand_ins import DEVICE
from aiefold.dialect_ext.syntax.table import BY_HELD_NAME
from aiefold.dialect_ext.to_model.evaluator import AIR_TASK_ID
from aiefold.dialect_ext.views import fifo
from aiefold.dialect_ext.views.device import is_device

#: An older release ignores an attribute that it does not know, and these would then move other data.
_MOVES_DATA = ("aie.dma", "aie.objectfifo", "aie.shim_dma_allocation", "aiex.dma_", "aiex.npu.")
_IN_SEQUENCE_ITSELF_UNTIL_1_3 = (
    "aiex.dma_configure_task",
    "aiex.dma_configure_task_for",
    "aiex.dma_start_task",
    "aiex.dma_await_task",
    "aiex.dma_free_task",
)


def convert(design: Design, target: str) -> None:
    ops: list[ir.Operation] = []

    def collect(op: ir.Operation) -> ir.WalkResult:
        if op.name.startswith(("aie.", "aiex.")) or is_device(op):
            ops.append(op)
        return ir.WalkResult.ADVANCE

    if target not in since("1.4.5"):
        with design.context:
            symbols.as_values(design)
    design.module.walk(collect)
    changes_release = target not in design.spelling.releases
    with design.context:
        _ = design.context.dialects["arith"]  # Loads it, for the constants that take the place of attributes.
        # An acquire's accesses go away with it.
        for op in [op for op in ops if op.name != migrations.ACCESS]:
            name, location = DEVICE if is_device(op) else op.name, op.location
            try:
                with location:
                    _convert_op(op, design.spelling, target, changes_release=changes_release)
            except CannotSayError as error:
                raise design.error(location, f"mlir-aie {target} cannot say this {name}: {error}") from None
        check_fifos(design, target)
    design.spelling = design.spelling.within(target)


def _convert_op(op: ir.Operation, spelling: Spelling, target: str, *, changes_release: bool) -> None:
    if is_device(op):
        migrations.migrate_device(op, target)
        return
    migrations.rename_control_ports(op)
    if op.name == fifo.NAME:
        respell_transport(op, target)
    fitted = _fit(op, spelling.choices(op.name))
    if fitted is None:
        if changes_release:
            raise CannotSayError("aiefold does not know it in this form")
        return
    row, text = fitted
    target_rows = [each for each in BY_HELD_NAME[op.name] if target in each.releases]
    if not target_rows:
        raise CannotSayError("it has no such op")
    if target == "1.3" and op.name in _IN_SEQUENCE_ITSELF_UNTIL_1_3 and op.parent.name != "aie.runtime_sequence":
        raise CannotSayError(f"it must stand in the runtime sequence itself, not in {op.parent.name}")
    if target == "1.3" and op.name == "aiex.npu.dma_memcpy_nd":
        migrations.require_constants(op)
    if row not in target_rows:
        migrated = migrations.migrate(op, row, text, target_rows[0], target)
        if (fitted := _fit(migrated, target_rows)) is None:
            raise CannotSayError("it has no such form of the op")
        op, text = migrated, fitted[1]
    _check_parts(op, row, fitted[0], text, target, changes_release=changes_release)


def _check_parts(
    op: ir.Operation, old: OpSyntax, new: OpSyntax, text: OpText, target: str, *, changes_release: bool
) -> None:
    for spec in new.operands:
        types = text.types.get(spec.name, [])
        if types and spec not in new.layouts[target]:
            raise CannotSayError(f"it has no operand '{spec.name}'")
        if target not in since("1.4.4") and spec.usual_type and any(type_ != spec.usual_type for type_ in types):
            raise CannotSayError(f"'{spec.name}' must be of type {spec.usual_type}")
    for name, value in text.attributes.items():
        if name in new.attributes and target in new.attributes[name].releases:
            continue
        if name in old.attributes:
            if value != old.attributes[name].default:
                raise CannotSayError(f"it has no attribute '{name}'")
            del op.attributes[name]
        elif changes_release and "." not in name and name != AIR_TASK_ID and op.name.startswith(_MOVES_DATA):
            raise CannotSayError(f"aiefold does not know whether the attribute '{name}' means the same there")


def _fit(op: ir.Operation, rows: list[OpSyntax]) -> tuple[OpSyntax, OpText] | None:
    """The first row that can print the op. Its operands are named by their position."""
    held = GenericOp(
        operands=[str(index) for index in range(len(op.operands))],
        successors=["^"] * len(op.successors),
        attributes={
            name: "" if isinstance(value, ir.UnitAttr) else str(value) for name, value in op.attributes.items()
        },
        operand_types=[str(value.type) for value in op.operands],
        result_types=[str(value.type) for value in op.results],
    )
    for row in rows:
        try:
            text = row.bind(held)
            write_all(row.head + row.tail, text)
        except MisfitError:
            continue
        return row, text
    return None
