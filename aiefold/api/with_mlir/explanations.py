"""`explain` from bytes to plain data."""

from collections.abc import Iterable
from dataclasses import replace

from aiefold.api.with_mlir.reading import design_in
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.arguments import check_all_bind, parameter_names
from aiefold.dialect_ext.to_model.callers import is_called
from aiefold.dialect_ext.to_model.entry_points import EntryPoint, entries_of, only_one
from aiefold.dialect_ext.to_model.program import read_program
from aiefold.dialect_ext.to_model.stages import StageReader
from aiefold.errors import Diagnostic
from aiefold.model.bd import Memory
from aiefold.model.findings import Finding
from aiefold.model.lowering.program import Arrays
from aiefold.model.program import Program
from aiefold.model.replay import replay
from aiefold.model.resources.build_findings import budgets_of
from aiefold.model.sequence import Task
from aiefold.report.advice import answered
from aiefold.report.connections import Overview
from aiefold.report.explanation import Explanation, NamedBuffer
from aiefold.report.predicting import predict
from aiefold.report.tile_budgets import left_uncounted, tile_budgets
from aiefold.report.traffic import Traffic
from aiefold.sim.timing.given import check_kernels, profile_for
from aiefold.sim.timing.profile import Profile


def read(
    data: bytes,
    name: str,
    bindings: dict[str, int],
    wanted: str | None,
    profile: Profile | None,
    kernel_cycles: dict[str, float],
    with_activities: bool,
) -> Explanation:
    design = design_in(data, name)
    entry = _launched(design, wanted)
    check_all_bind([entry.op] if entry.op else [], bindings, parameter_names(design))
    stages = StageReader(design, bindings).read(entry)
    # Read by itself, a sequence that cannot be followed raises its own error, or still has its transfers.
    programs = [read_program(entry, bindings) if each.unread else each.program for each in stages]
    for program in programs:
        program.require_understood()
    arrays: Arrays = {}
    machines = [each._replace(may_assume=True).lowered(arrays=arrays) for each in stages]
    check_kernels(machines, kernel_cycles)
    predicted = predict(
        programs, machines, profile_for(machines[0], profile), kernel_cycles, with_activities=with_activities
    )
    shown = stages[0].device if isinstance(predicted, Finding) else predicted.slowest
    devices = {stage.device: stage.program.device for stage in stages if stage.program.device}
    overviews = {key: Overview(device, design.locate) for key, device in devices.items()}
    overview, traffic = overviews[shown], _traffic(programs, overviews.values())
    channels = traffic.channels()
    budgets = budgets_of(next(each for each, _ in arrays.values() if each.builder.device is devices[shown]))
    warnings = [*traffic.warnings(), *overview.warnings, *left_uncounted(budgets)]
    if len(devices) > 1:
        message = f"the connections and tiles are those of @{shown}; --sequence shows those of another device"
        warnings.append(Diagnostic(message, design.locate(None), "note"))
    found = Explanation(
        file=name,
        device=entry.device.model.name,
        sequence=entry.name if entry.op else None,
        channels=tuple(channels),
        total=traffic.total(),
        advice=tuple(traffic.advice()),
        tiles=tuple(overview.tiles),
        budgets=tuple(tile_budgets(budgets)),
        connections=tuple(overview.connections(channels)),
        orders=(*traffic.orders(), *overview.orders),
        warnings=tuple(warnings),
    )
    if isinstance(predicted, Finding):
        return replace(found, untimed=Diagnostic(predicted.message, predicted.position, "note"))
    prediction, gain_us, _ = predicted
    advice = tuple(answered(each, gain_us, prediction.time_us) for each in found.advice)
    return replace(found, prediction=prediction, advice=advice)


def _launched(design: Design, wanted: str | None) -> EntryPoint:
    """Of several sequences, one that no other calls is the host's."""
    entries = entries_of(design, wanted, to_run=True)
    sequences = [each for each in entries if each.op is not None] or entries[:1]
    return only_one(design, [each for each in sequences if len(sequences) > 1 and not is_called(each)] or sequences)


def _traffic(programs: list[Program], overviews: Iterable[Overview]) -> Traffic:
    first, every = programs[0], [each.names for each in overviews]
    buffers = {
        Memory("argument", each.number): NamedBuffer(each.label, each.type.element_bits, each.shape)
        for each in (first.surroundings.arguments if first.surroundings else ())
    }
    # A channel that two devices name differently goes by its place.
    names = {key: name for own in every for key, name in own.items() if all(n.get(key, name) == name for n in every)}
    traffic = Traffic(first.locate, buffers, names)
    for step in (step for each in programs if each.sequence for step in replay(each.sequence)):
        if isinstance(step, Task):
            traffic.add(step)
    return traffic
