"""Puts each op of a design to its rule."""

from collections.abc import Iterator

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.releases import TARGETS
from aiefold.dialect_ext.verifier import declarations, traces, transfers
from aiefold.dialect_ext.verifier.rule import Refusal
from aiefold.dialect_ext.views.device import DeviceView, devices_at
from aiefold.model.findings import Fault, Finding

_RULES = declarations.RULES | traces.RULES | transfers.RULES


def refusals(design: Design) -> Iterator[Finding]:
    """An error where every release that the text suits refuses an op, and a warning where only some do."""
    suited = design.releases & set(TARGETS) or design.releases
    for op, reasons in _refused(design):
        why, releases = max(reasons, key=lambda each: len(each.releases & suited))
        if names := sorted(releases & suited):
            is_certain = suited <= releases
            who = "mlir-aie" if is_certain else f"mlir-aie {' and '.join(names)}"
            message = f"{who} will not build this: {why}"
            yield Finding(Fault.REFUSED, message, design.locate(op.location), "error" if is_certain else "warning")


def _refused(design: Design) -> Iterator[tuple[ir.Operation, list[Refusal]]]:
    names = set[str]()
    for device, _ in devices_at(design.module, design.releases, to_run=True):
        if device.name in names:
            yield device.op, [Refusal(f"another device is called @{device.name} too")]
        names.add(device.name)
        yield from ((op, reasons) for op in _ops_with_rules(device) if (reasons := list(_RULES[op.name](op, device))))


def _ops_with_rules(device: DeviceView) -> list[ir.Operation]:
    ops = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if op.name in _RULES:
            ops.append(op)
        return ir.WalkResult.ADVANCE

    device.op.walk(visit, ir.WalkOrder.PRE_ORDER)
    return ops
