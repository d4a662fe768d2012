"""`--aiefold-optimize`."""

from contextlib import suppress
from dataclasses import dataclass

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.sequences import sequence_name
from aiefold.errors import Diagnostic, UndecidedError
from aiefold.lower.schedule.items import Cost
from aiefold.passes.base import Pass, Schedule
from aiefold.passes.canonicalize import Canonicalize
from aiefold.passes.coalesce import Coalesce
from aiefold.passes.fold import Fold
from aiefold.passes.legalize import Legalize
from aiefold.passes.rescheduling.budgets import sequences_in
from aiefold.passes.rescheduling.read_items import read_items


@dataclass(frozen=True)
class Optimize(Pass):
    """The default pipeline: canonicalize, fold, legalize and coalesce. It prints a before and after."""

    name = "aiefold-optimize"

    def add_to(self, schedule: Schedule) -> None:
        design, before = schedule.design, dict[int, Cost]()

        def report(op: ir.Operation) -> None:
            sequences = sequences_in(op, design)
            for index, after in _costs(op, design).items():
                pairs = zip(
                    ("BDs", "pushes", "waits", "stream bytes"),
                    _shown(before.get(index, after)),
                    _shown(after),
                    strict=True,
                )
                changes = ", ".join(f"{name} {old:,} -> {new:,}" for name, old, new in pairs)
                sequence = sequences[index][1]
                design.remarks.append(
                    Diagnostic(f"@{sequence_name(sequence)}: {changes}", design.locate(sequence.location), "remark")
                )

        schedule.add_function(lambda op: before.update(_costs(op, design)), self.name)
        Canonicalize().add_to(schedule)
        Fold().add_to(schedule)
        Legalize().add_static_part_to(schedule)
        schedule.add_function(lambda op: _reschedule(op, design), self.name)
        # Again, so that a second run has nothing to do.
        Canonicalize().add_to(schedule)
        Fold().add_to(schedule)
        schedule.add_function(report, self.name)


def _reschedule(op: ir.Operation, design: Design) -> None:
    # Other passes start sooner without the engine.
    from aiefold.passes.rescheduling.coalesce_sequence import coalesce_sequence
    from aiefold.passes.rescheduling.legalize_sequence import legalize_sequence

    for device, sequence in sequences_in(op, design):
        # Coalescing first may spare legalizing its waits.
        coalesced = coalesce_sequence(design, device, sequence, Coalesce.name)
        if legalized := legalize_sequence(design, device.afresh(), coalesced, Legalize.name, grows_for_warnings=False):
            coalesce_sequence(design, device, legalized, Coalesce.name)


def _costs(op: ir.Operation, design: Design) -> dict[int, Cost]:
    costs = {}
    for index, (device, sequence) in enumerate(sequences_in(op, design)):
        with suppress(UndecidedError):
            costs[index] = read_items(design, device, sequence).cost
    return costs


def _shown(cost: Cost) -> tuple[int, ...]:
    return cost.bds, cost.pushes, cost.waits, cost.stream_bytes
