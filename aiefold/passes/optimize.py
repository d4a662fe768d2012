"""`--aiefold-optimize`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.sequences import sequence_name
from aiefold.errors import Diagnostic, UndecidedError
from aiefold.passes.base import Pass, Schedule
from aiefold.passes.canonicalize import Canonicalize
from aiefold.passes.coalesce import Coalesce
from aiefold.passes.fold import Fold
from aiefold.passes.legalize import Legalize
from aiefold.passes.rescheduling.budgets import sequences_in
from aiefold.passes.rescheduling.version import SequenceVersion
from aiefold.wording import microseconds

#: As the remark shows them, by their names.
_Measures = dict[str, str]


@dataclass(frozen=True)
class Optimize(Pass):
    """The default pipeline: canonicalize, fold, legalize and coalesce. It prints a before and after."""

    name = "aiefold-optimize"

    def add_to(self, schedule: Schedule) -> None:
        design, before, after = schedule.design, dict[int, _Measures](), dict[int, _Measures]()

        def reschedule(op: ir.Operation) -> None:
            for index, sequence in _sequences(op, design):
                if cost := _cost(sequence):
                    before.setdefault(index, cost)
                if cost := _cost(_rescheduled(sequence)):
                    after[index] = cost

        def count(costs: dict[int, _Measures]) -> None:
            """Our own folds change no count, but a plugin's pattern may."""

            def run(op: ir.Operation) -> None:
                costs.clear()
                costs.update((index, cost) for index, each in _sequences(op, design) if (cost := _cost(each)))

            if schedule.plugin_patterns:
                schedule.add_function(run, self.name)

        def report(op: ir.Operation) -> None:
            sequences = sequences_in(op, design)
            for index, cost in after.items():
                old = before.get(index, cost)
                changes = ", ".join(f"{name} {old.get(name, 'none')} -> {new}" for name, new in cost.items())
                sequence = sequences[index][1]
                design.remarks.append(
                    Diagnostic(f"@{sequence_name(sequence)}: {changes}", design.locate(sequence.location), "remark")
                )

        count(before)
        Canonicalize().add_to(schedule)
        Fold().add_to(schedule)
        Legalize().add_static_part_to(schedule)
        schedule.add_function(reschedule, self.name)
        # Again, so that a second run has nothing to do.
        Canonicalize().add_to(schedule)
        Fold().add_to(schedule)
        count(after)
        schedule.add_function(report, self.name)


def _sequences(op: ir.Operation, design: Design) -> Iterator[tuple[int, SequenceVersion]]:
    return enumerate(SequenceVersion(design, *each) for each in sequences_in(op, design))


def _rescheduled(sequence: SequenceVersion) -> SequenceVersion:
    # Other passes start sooner without the engine.
    from aiefold.passes.rescheduling.coalesce_sequence import coalesce_sequence
    from aiefold.passes.rescheduling.legalize_sequence import legalize_sequence

    # Coalescing first may spare legalizing its waits.
    coalesced = coalesce_sequence(sequence, Coalesce.name, may_slow=False)
    legalized = legalize_sequence(coalesced, Legalize.name, grows_for_warnings=False)
    return coalesce_sequence(legalized, Coalesce.name, may_slow=False) if legalized else coalesced


def _cost(sequence: SequenceVersion) -> _Measures:
    measures = {}
    with suppress(UndecidedError):
        cost = sequence.read.cost
        counts = {"BDs": cost.bds, "pushes": cost.pushes, "waits": cost.waits, "stream bytes": cost.stream_bytes}
        measures = {name: f"{count:,}" for name, count in counts.items()}
        if sequence.time_us is not None:
            measures["predicted time"] = microseconds(sequence.time_us)
    return measures
