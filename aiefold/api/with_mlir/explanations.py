"""`explain` from bytes to plain data."""

from aiefold.api.with_mlir.reading import design_in
from aiefold.dialect_ext.to_model.arguments import check_all_bind
from aiefold.dialect_ext.to_model.entry_points import only_sequence
from aiefold.dialect_ext.to_model.program import read_program
from aiefold.model.bd import Memory
from aiefold.model.lowering.program import lower_array
from aiefold.model.replay import replay
from aiefold.model.resources.build_findings import budgets_of
from aiefold.model.sequence import Task
from aiefold.report.connections import Overview
from aiefold.report.explanation import Explanation, NamedBuffer
from aiefold.report.tile_budgets import left_uncounted, tile_budgets
from aiefold.report.traffic import Traffic


def read(data: bytes, name: str, bindings: dict[str, int], wanted: str | None) -> Explanation:
    entry = only_sequence(design_in(data, name), wanted, to_run=True)
    design, device, op = entry
    check_all_bind([op] if op else [], bindings)
    program = read_program(entry, bindings)
    program.require_understood()
    assert program.device is not None
    overview = Overview(program.device, design.locate)
    buffers = {
        Memory("argument", each.number): NamedBuffer(each.label, each.type.element_bits, each.shape)
        for each in (program.surroundings.arguments if program.surroundings else ())
    }
    traffic = Traffic(design.locate, buffers, overview.names)
    for step in replay(program.sequence) if program.sequence else ():
        if isinstance(step, Task):
            traffic.add(step)
    channels = traffic.channels()
    budgets = budgets_of(lower_array(program, program.device, program.read_cores(), may_assume=True))
    return Explanation(
        file=name,
        device=device.model.name,
        sequence=entry.name if op else None,
        channels=tuple(channels),
        total=traffic.total(),
        advice=tuple(traffic.advice()),
        tiles=tuple(overview.tiles),
        budgets=tuple(tile_budgets(budgets)),
        connections=tuple(overview.connections(channels)),
        orders=(*traffic.orders(), *overview.orders),
        warnings=(*traffic.warnings(), *overview.warnings, *left_uncounted(budgets)),
    )
