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

    def run(self, op: ir.Operation, design: Design) -> None:
        # Other passes start sooner without the engine.
        from aiefold.passes.rescheduling import pack_sequence
        from aiefold.passes.rescheduling.coalesce_sequence import coalesce_sequence
        from aiefold.passes.rescheduling.version import SequenceVersion

        sequences = sequences_in(op, design)
        asked = [label for label in self.weights.split(",") if label]
        chosen = pack_sequence.chosen_arguments(design, [sequence for _, sequence in sequences], asked)
        options = pack_sequence.Options(self.keep_xclbin, self.allow_growth)
        for (device, op), arguments in zip(sequences, chosen, strict=True):
            sequence = SequenceVersion(design, device, op)
            if arguments:
                sequence = pack_sequence.pack(sequence, arguments, options, self.name)
            coalesce_sequence(sequence, Coalesce.name)
