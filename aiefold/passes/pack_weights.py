"""`--aiefold-pack-weights`."""

from dataclasses import dataclass

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.passes.base import Pass, Schedule
from aiefold.passes.coalesce import Coalesce
from aiefold.passes.rescheduling.budgets import prepare_trials, sequences_in


@dataclass(frozen=True)
class PackWeights(Pass):
    """Has the design read its weights in the order in which they are consumed: --aiefold-pack-weights=weights=b."""

    name = "aiefold-pack-weights"
    #: Indices or names, with commas. They add to those in the sequence's `aiefold.weights`.
    weights: str = ""
    keep_xclbin: bool = False
    allow_growth: bool = False

    def add_to(self, schedule: Schedule) -> None:
        prepare_trials(schedule)
        super().add_to(schedule)
        Coalesce().add_to(schedule)

    def run(self, op: ir.Operation, design: Design) -> None:
        from aiefold.passes.rescheduling import pack_sequence  # Other passes start sooner without the engine.

        sequences = sequences_in(op, design)
        asked = [label for label in self.weights.split(",") if label]
        chosen = pack_sequence.chosen_arguments(design, [sequence for _, sequence in sequences], asked)
        for (device, sequence), arguments in zip(sequences, chosen, strict=True):
            if arguments:
                options = pack_sequence.Options(self.keep_xclbin, self.allow_growth)
                pack_sequence.pack(design, device.afresh(), sequence, arguments, options, self.name)
