"""`--aiefold-coalesce`."""

from dataclasses import dataclass

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.passes.base import Pass, Schedule
from aiefold.passes.rescheduling.budgets import prepare_trials, sequences_in


@dataclass(frozen=True)
class Coalesce(Pass):
    """Joins runs of transfers, and loops of them, into fewer descriptors, and drops waits that protect nothing."""

    name = "aiefold-coalesce"

    def add_to(self, schedule: Schedule) -> None:
        prepare_trials(schedule)
        super().add_to(schedule)

    def run(self, op: ir.Operation, design: Design) -> None:
        # Other passes start sooner without the engine.
        from aiefold.passes.rescheduling.coalesce_sequence import coalesce_sequence
        from aiefold.passes.rescheduling.version import SequenceVersion

        for device, sequence in sequences_in(op, design):
            coalesce_sequence(SequenceVersion(design, device, sequence), self.name)
