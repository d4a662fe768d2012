"""Tunes each device of a design: searches, proves the result, puts it in place, and reports."""

from collections.abc import Mapping
from dataclasses import dataclass

from mlir import ir

from aiefold.analysis.check.design import check_design
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.callers import is_called
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.sequences import sequence_name
from aiefold.dialect_ext.to_model.stages import StageReader
from aiefold.dialect_ext.verifier.design import refusals
from aiefold.dialect_ext.views.device import DeviceView, children
from aiefold.errors import Diagnostic, UndecidedError
from aiefold.lower.tuning.screening import host_walks
from aiefold.model.findings import Finding
from aiefold.model.stages import HostSequence
from aiefold.passes.design_proof import compare_designs
from aiefold.passes.rescheduling.budgets import sequences_in
from aiefold.passes.rescheduling.version import SequenceVersion
from aiefold.passes.tuning.search import Search
from aiefold.passes.tuning.trial import Trial, timed
from aiefold.sim.timing.given import check_kernels, profile_for
from aiefold.sim.timing.profile import Profile
from aiefold.wording import microseconds


@dataclass(frozen=True)
class Tuner:
    design: Design
    profile: Profile | None
    kernel_cycles: Mapping[str, float]
    least_gain: float
    pass_name: str

    def tune(self, op: ir.Operation) -> None:
        sequences = sequences_in(op, self.design)
        starts = [self._start(SequenceVersion(self.design, *each)) for each in sequences]
        if all(isinstance(each, Trial) for each in starts):
            check_kernels((each.stage.machine for each in starts if isinstance(each, Trial)), self.kernel_cycles)
        for (device, sequence), start in zip(sequences, starts, strict=True):
            if isinstance(start, Trial):
                self._tune(start, device)
            else:
                self._say(sequence, f"left as it is: {start.message}", "warning", start)

    def _start(self, sequence: SequenceVersion) -> Trial | Diagnostic:
        entry, here = _entry(sequence), self.design.locate(sequence.op.location)
        if len(sequence.device.sequences) > 1:
            return Diagnostic("other sequences use the same ObjectFifos", here)
        stages = StageReader(self.design, {}).read(entry)
        if is_called(entry) or len(stages) > 1 or stages[0].device != entry.device.name:
            return Diagnostic("it is part of a launch that goes through several devices", here)
        try:
            start = stages[0].unread or timed(sequence, self.profile, self.kernel_cycles)
        except UndecidedError as error:
            return Diagnostic(error.message, error.position)
        if isinstance(start, Finding):
            return Diagnostic(f"it has no predicted time, since {start.message}", start.position)
        return start

    def _tune(self, start: Trial, device: DeviceView) -> None:
        best = self._fastest_proved(start)
        if best.time_us < self._most_us(start):
            self._report(start, best)
            _take_body(device.op, best.sequence.device.op)
            return
        why = "no proved change is predicted to gain more than the model's error"
        if best is not start:
            saved, error = (microseconds(start.time_us - each) for each in (best.time_us, self._most_us(start)))
            why = f"the best changes would save {saved}, which is within the model's error of {error}"
        self._say(start.sequence.op, f"left as it is, at a predicted {microseconds(start.time_us)}: {why}")

    def _most_us(self, start: Trial) -> float:
        """The launch is the same in both designs, so its error cancels. Its jitter would still hide a small gain."""
        launch_us = profile_for(start.stage.machine, self.profile).parameters.dispatch_us
        return start.time_us - self.least_gain * max(start.time_us - launch_us, start.time_us / 2)

    def _fastest_proved(self, start: Trial) -> Trial:
        """One that gains too little to be used is not proved. After a change that fails, the search goes on without."""
        search = Search(profile_for(start.stage.machine, self.profile), self.kernel_cycles, self.pass_name)
        proved, first_step = start, 0
        while path := search.path(proved, first_step):
            if path[-1][1].time_us >= self._most_us(start):
                return path[-1][1]
            failure = None
            for at, trial in reversed(path):
                if (objection := self._objection(start, trial)) is None:
                    proved = trial
                    break
                first_step, failure = at + 1, (trial, objection)
            if failure is None:
                break
            trial, objection = failure
            changes = "; ".join(each.tweak.summary for each in trial.savings[len(proved.savings) :])
            self._say(
                start.sequence.op, f"not proved, and so left out: {changes}\n  {objection.message}", cause=objection
            )
        return proved

    def _objection(self, start: Trial, trial: Trial) -> Diagnostic | None:
        entry = _entry(trial.sequence)
        verdict = compare_designs(self.design, entry.design, {}, entry.name)
        found = [*(each.diagnostics()[0] for each in verdict.differences), *verdict.undecided]
        # `verify` runs `check` itself only if fifos differ.
        if not found and trial.stage.machine.pools == start.stage.machine.pools:
            stages = StageReader(entry.design, {}).read(entry)
            launched = HostSequence(entry.name, trial.sequence.op.location, stages, refusals=(*refusals(entry.design),))
            found += (each.diagnostics[0] for each in check_design([launched], None) if each.severity != "remark")
        return next(iter(found), None)

    def _report(self, start: Trial, tuned: Trial) -> None:
        times = " -> ".join(microseconds(each.time_us) for each in (start, tuned))
        moved = " -> ".join(f"{_host_bytes(each):,}" for each in (start, tuned))
        gain = f"{start.time_us / tuned.time_us:.2f} times as fast"
        self._say(start.sequence.op, f"predicted time {times} ({gain}), host bytes {moved}; proved the same, and sound")
        for (summary, iron, origin), saved_us in tuned.savings:
            effect = f"predicted to {'save' if saved_us >= 0 else 'cost'} {microseconds(abs(saved_us))}"
            lines = f"{effect}: {summary}", *(f"  in IRON, {line}" for line in iron)
            self.design.remarks.append(Diagnostic("\n".join(lines), self.design.locate(origin), "remark"))

    def _say(self, op: ir.Operation, message: str, severity: str = "remark", cause: Diagnostic | None = None) -> None:
        position = (
            cause.position if cause and cause.position and cause.position.line else self.design.locate(op.location)
        )
        self.design.remarks.append(Diagnostic(f"@{sequence_name(op)}: {message}", position, severity))


def _entry(sequence: SequenceVersion) -> EntryPoint:
    return EntryPoint(sequence.design, sequence.device.afresh(), sequence.op)


def _host_bytes(trial: Trial) -> int:
    return sum(each.total() for each in host_walks(trial.program, trial.stage).values())


def _take_body(device: ir.Operation, tuned: ir.Operation) -> None:
    """The old ops refer to each other, so they go together, into the copy that is dropped."""
    old, new = children(device), children(tuned)
    for ops, holder in ((old, tuned), (new, device)):
        for op in ops:
            holder.regions[0].blocks[0].append(op)
