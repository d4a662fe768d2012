"""The part of `verify` that takes two designs whole: all but their sequences, and whether they end."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from aiefold.analysis.verify.outline import first_departure
from aiefold.analysis.verify.verdict import Difference, Side
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.releases import TARGETS
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.outline import read_outline
from aiefold.dialect_ext.views.device import devices_at
from aiefold.errors import AiefoldError, Diagnostic
from aiefold.model.findings import Fault, Finding
from aiefold.model.program import Line
from aiefold.model.stages import HostSequence
from aiefold.passes.base import Pass, Schedule

#: Warnings that do not bear on timing, so that a design may have them if the one that it replaces has.
_HARMLESS = (Fault.OUTPUT_COVERAGE, Fault.OUT_OF_BOUNDS, Fault.NEWER_FORM, Fault.PLACEMENT)


def departure(
    designs: Sequence[Design], compared: Sequence[Sequence[EntryPoint]], *, literal: bool, with_fifos: bool = True
) -> Difference | Diagnostic | None:
    """Leaves out the sequences that each has had `compared`. With `literal`, also dimensions must be written alike."""
    locates = [design.locate for design in designs]
    # An attribute shows only the name of such a blob.
    if len({"".join(design.source.translated.partition("{-#")[2].split()) for design in designs}) > 1:
        return Diagnostic("cannot compare the designs: their resources are not written alike", locates[1](None))
    sides = list(zip(designs, compared, strict=True))
    if (found := first_departure([_outline(*side, literal, with_fifos) for side in sides], locates)) is None:
        return None
    from aiefold.passes.canonicalize import Canonicalize  # Equal designs need neither.
    from aiefold.passes.fold import Fold

    shared = designs[0].releases & designs[1].releases
    target = (
        None
        if shared
        else max((each for each in TARGETS if each in designs[0].releases | designs[1].releases), default=None)
    )
    try:
        second = _outline(_canonical(*sides[1], target, ()), (), literal, with_fifos)
        # Only the first is folded: that would also do away with what no BD holds in the second.
        for folds in ((), (Canonicalize(), Fold()), (Canonicalize(),), (Fold(),))[: None if literal else 1]:
            first = _outline(_canonical(*sides[0], target, folds), (), literal, with_fifos)
            if (found := first_departure([first, second], locates)) is None:
                break
    except AiefoldError:
        pass
    return found


def _outline(design: Design, compared: Sequence[EntryPoint], literal: bool, with_fifos: bool) -> list[Line]:
    devices = [device for device, _ in devices_at(design.module, design.releases)]
    left_out = {entry.op for entry in compared}
    for device in () if with_fifos else devices:
        fifos = {op for op in device.children if op.name in ("aie.objectfifo", "aie.objectfifo.link")}
        tiles = (op for op in device.children if op.name in ("aie.tile", "aie.logical_tile"))
        left_out |= fifos | {op for op in tiles if all(use.owner.operation in fifos for use in op.result.uses)}
    return read_outline(design.module, devices, left_out, literal=literal)


def _canonical(design: Design, compared: Sequence[EntryPoint], target: str | None, folds: Sequence[Pass]) -> Design:
    """A copy, as MLIR's canonicalizer and these passes of ours leave it. A plugin's patterns take no part."""
    from aiefold.dialect_ext.conversion.convert import convert  # Equal designs need neither.
    from aiefold.dialect_ext.conversion.symbols import as_values

    copy = replace(design, module=design.module.clone(ip=False).operation, remarks=[])
    left_out = {entry.op for entry in compared}
    pairs = zip(*(devices_at(each.module, design.releases) for each in (design, copy)), strict=True)
    for (original, _), (device, _) in list(pairs):
        for op, its_copy in zip(original.sequences, device.sequences, strict=True):
            if op in left_out:
                its_copy.erase()
    with design.context:
        as_values(copy)
    if target:
        convert(copy, target)
    schedule = Schedule(copy, copy.module.name)
    for _ in range(2):
        schedule.add_mlir_pass("cse")
        schedule.add_mlir_pass("canonicalize")
        for each in folds:
            each.add_to(schedule)
    with copy.collecting_diagnostics():
        schedule.run(copy.module)
    return copy


def difference_in_ending(pair: Sequence[EntryPoint], bindings: dict[str, int]) -> Difference | None:
    """Where `check` finds one sound, and an error in the other."""
    from aiefold.dialect_ext.to_model.stages import StageReader
    from aiefold.sim.host import simulate

    stages = (StageReader(entry.design, bindings).read(entry, follows_loads=False)[0] for entry in pair)
    reports = [simulate(stage.lowered()) for stage in stages]
    if sorted((bool(report), report.outcome == "faulty") for report in reports) != [(False, True), (True, False)]:
        return None
    errors = [next((each for each in report.findings if each.severity == "error"), None) for report in reports]
    sides = (
        Side(f"a fault: {error.message}", error.position)
        if error
        else Side("a run that ends", entry.design.locate(entry.op and entry.op.location))
        for error, entry in zip(errors, pair, strict=True)
    )
    return Difference("how the sequence ends", None, *sides)


def new_findings(pairs: Sequence[Sequence[EntryPoint]], bindings: dict[str, int]) -> Iterator[Diagnostic]:
    """What `check` holds against the second design, or against the first if that leaves its results to timing."""
    from aiefold.analysis.check.design import check_design
    from aiefold.dialect_ext.to_model.stages import StageReader
    from aiefold.dialect_ext.verifier.design import refusals

    def findings(side: int) -> list[Finding]:
        entries = [pair[side] for pair in pairs]
        reader = StageReader(entries[0].design, bindings)
        own = [
            HostSequence(each.name, each.op and each.op.location, reader.read(each), True, id(each.device))
            for each in entries
        ]
        own[0] = own[0]._replace(refusals=tuple(refusals(entries[0].design)))
        # What a core finds in an object that it has released depends on the depth, even if nothing races.
        return [each for each in check_design(own, None) if each.severity != "remark" or each.code is Fault.TILE_RACE]

    found = findings(1)
    known = (
        findings(0) if found or any(op.name == "aie.buffer" for pair in pairs for op in pair[0].device.children) else []
    )
    shared = {each.code for each in known if each.severity == "warning"}.intersection(_HARMLESS)
    for which, own in (("second", found), ("first", [each for each in known if each.code is Fault.TILE_RACE])):
        for each in (each for each in own if each.severity != "warning" or each.code not in shared):
            yield Diagnostic(
                f"`check` does not find the {which} design sound: {each.message} [{each.code}]", each.position
            )
