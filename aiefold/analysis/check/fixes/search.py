"""Tries changes along a hang's chain of causes, and offers those with which the whole check passes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from aiefold.analysis.check.fixes.in_cores import CoreSettings
from aiefold.analysis.check.fixes.in_device import DeviceSettings
from aiefold.analysis.check.fixes.in_sequence import SequenceSettings
from aiefold.analysis.check.fixes.in_transfers import TransferSettings
from aiefold.analysis.check.fixes.setting import Setting
from aiefold.errors import Diagnostic
from aiefold.model.core_code import every_op
from aiefold.model.findings import Fault, Finding, is_fatal
from aiefold.model.program import Program
from aiefold.model.stages import Check, HostSequence, Stage, with_stages
from aiefold.model.stall import Stall

_MOST_HANGS = 2
_MOST_OFFERED = 3
_MOST_TRIALS = 48
#: Work is counted in releases, and not in seconds, so that the answer is the same on every machine.
_RELEASES_PER_OP = 30
#: The search ends when it has done the work of so many runs, or for a small design that of about a second.
_MOST_RUNS, _LEAST_WORK = 3, 500_000
#: A change that leaves a warning of one of these kinds has only moved the fault.
_MOVED = (Fault.OUT_OF_BOUNDS, Fault.STREAM_BUFFERING, Fault.NEXT_LAUNCH, Fault.LOCK_RANGE)
_SHORTAGES = (Fault.OUT_OF_MEMORY, Fault.OUT_OF_BDS)
_BEFORE_A_RUN = (Fault.FIELD_RANGE, Fault.MALFORMED)
_SOUND = "the design is then sound"


class _FixTrial(NamedTuple):
    setting: Setting
    value: int
    everywhere: bool
    #: The warnings that are left. None unless it mends the design.
    left: list[Finding] | None
    stall: Stall | None
    #: What it does not fit, if that is all that is wrong.
    shortage: Finding | None

    @property
    def is_likely(self) -> bool:
        return self.value in self.setting.likely

    @property
    def shows_cause(self) -> bool:
        return self.is_likely or self.setting.is_evidence

    @property
    def is_too_small(self) -> bool:
        needed = self.setting.needed
        return bool(self.stall and needed and needed in (*self.stall.locks, self.stall.cause))

    @property
    def offer(self) -> str:
        if self.shortage and self.left is None:
            return f"that much does not fit: {self.shortage.message.splitlines()[0].rstrip(':')}"
        others = f", and do the same {self.setting.alike}" if self.everywhere else ""
        others += "" if self.shows_cause else ", if that is what is meant"
        codes = ", ".join(dict.fromkeys(each.code for each in self.left or ()))
        outcome = f"that leaves only {codes}" if codes else _SOUND
        return f"fix: {self.setting.fix(self.value)}{others}; {outcome}"


class _OutOfWorkError(Exception):
    pass


def with_fixes(sequences: Sequence[HostSequence], findings: list[Finding], check: Check) -> list[Finding]:
    """`findings` are what `check` says of the sequences."""
    worst = "error" if any(each.severity == "error" for each in findings) else "warning"
    chosen = {each.position: each for each in reversed(findings) if each.stall and each.severity == worst}
    fixed: dict[Finding, Finding] = {}
    for hang in [*chosen.values()][::-1][:_MOST_HANGS]:
        fixed[hang] = _FixSearch(sequences, findings, hang, check).finding()
        if any(note.message.endswith(_SOUND) for note in fixed[hang].notes):
            break
    return list(dict.fromkeys(fixed.get(each, each)._replace(stall=None) for each in findings))


class _FixSearch:
    def __init__(
        self, sequences: Sequence[HostSequence], findings: Sequence[Finding], hang: Finding, check: Check
    ) -> None:
        assert hang.stall
        self._sequences, self._hang, self._stall, self._check = sequences, hang, hang.stall, check
        self._others = {_identity(each) for each in findings if each.position != hang.position}
        stages = [stage for each in sequences for stage in each.stages]
        on_device = [each for each in stages if each.device == hang.stall.configuration and each.program.sequence]
        own = [each for each in on_device if any(event.origin == hang.stall.wait for event in each.program.events)]
        self._stage = [*own, *on_device][0]
        #: Whether the ops of its sequence are in no other stage, so that a change there is that of the text.
        self._has_own_ops = len(own) == 1
        cores = (core for each in stages for core in each.program.read_cores())
        ops = sum(1 for core in cores for _ in every_op(core.code.ops)) + sum(
            len(each.program.events) for each in stages
        )
        self._tried: dict[object, _FixTrial] = {}
        self._setup_work = _RELEASES_PER_OP * ops
        self._whole_work = self._setup_work + hang.stall.whole_activity
        self._work_left, self._trials_left = max(_LEAST_WORK, _MOST_RUNS * self._whole_work), _MOST_TRIALS

    def finding(self) -> Finding:
        hang, locate = self._hang, self._stage.program.locate
        found: list[_FixTrial] = []
        with suppress(_OutOfWorkError):
            self._search(found)
        found.sort(key=lambda each: (each.left is None, not each.shows_cause))
        found = [each for each in found if each.left == []][:_MOST_OFFERED] or found[:1]
        for best in (each for each in found[:1] if each.shows_cause):
            position, cause = locate(best.setting.origin), best.setting.cause(best.value)
            if cause and (position != hang.position or best.setting.kind in ("depth", "DMA")):
                symptom = [Diagnostic(hang.message, hang.position, "note")] * (cause != hang.message)
                hang = hang._replace(message=cause, position=position, notes=(*symptom, *hang.notes))
        offers = (Diagnostic(each.offer, locate(each.setting.origin), "note") for each in found)
        return hang._replace(notes=(*hang.notes, *dict.fromkeys(offers)))

    def _search(self, found: list[_FixTrial]) -> None:
        """What the design suggests comes first, then each setting's best guess, and so on."""
        locate = self._stage.program.locate
        settings = sorted(
            self._settings(), key=lambda each: each.kind != "DMA" and locate(each.origin) != self._hang.position
        )
        guesses = ([(each, value) for value in each.possible if value not in each.likely] for each in settings)
        rounds = [[(each, value) for each in settings for value in each.likely], *zip_longest(*guesses)]
        for number, candidates in enumerate(rounds):
            for setting, value in filter(None, candidates):
                clean = [each for each in found if each.left == []]
                if number > 1 and any(each.shows_cause for each in clean):
                    return
                # Beside a likely fix, only one that leaves the data as it is deserves a place.
                is_settled = number and setting.kind != "depth" and any(each.is_likely for each in clean)
                if not is_settled and all(each.setting.kind != setting.kind for each in clean):
                    trial = self._least(setting, value) if setting.needed else self._try(setting, value)
                    found += [trial] if trial.left is not None or trial.shortage else []

    def _settings(self) -> Iterator[Setting]:
        program, stall = self._stage.program, self._stall
        assert program.device and program.sequence
        sequence = program if self._has_own_ops else program.with_events([])
        in_transfers = TransferSettings(sequence, stall)
        in_device = DeviceSettings(program, program.device, self._stage.lowered(), stall)
        # Where more goes in than comes out, deeper ObjectFifos would only hold the rest.
        depths = list(in_device.depths()) if self._hang.code in (Fault.DEADLOCK, Fault.STREAM_BUFFERING) else []
        yield from (each for each in depths if each.likely)
        yield from SequenceSettings(sequence, stall)
        yield from in_transfers.lengths(stall.last, grows=True)
        yield from (each for each in depths if not each.likely)
        yield from CoreSettings(program, stall)
        yield from in_device.counts()
        yield from in_transfers.lengths(stall.awaited, grows=False) if not stall.lacks_token else ()

    def _least(self, setting: Setting, value: int) -> _FixTrial:
        """The least value that is not too small: doubles the increase, then bisects."""
        too_small, step = value - 1, 1
        while (trial := self._try(setting, value)).is_too_small:
            if value >= setting.most:
                return trial
            too_small, value, step = value, min(value + step, setting.most), 2 * step
        while trial.value - too_small > 1:
            middle = self._try(setting, (too_small + trial.value) // 2)
            too_small, trial = (middle.value, trial) if middle.is_too_small else (too_small, middle)
        return trial

    def _try(self, setting: Setting, value: int) -> _FixTrial:
        trial = self._run(setting, value, everywhere=False)
        old, new = self._stall, trial.stall
        # It has helped if the design now stops somewhere else.
        if setting.alike and new and (new.wait, new.parts) != (old.wait, old.parts) and not trial.is_too_small:
            return self._run(setting, value, everywhere=True)
        return trial

    def _run(self, setting: Setting, value: int, *, everywhere: bool) -> _FixTrial:
        key = setting.origin, setting.fix(value), everywhere and setting.alike
        if key in self._tried:
            return self._tried[key]._replace(setting=setting)
        if self._work_left <= 0 or not self._trials_left:
            raise _OutOfWorkError
        findings = self._check(self._with(setting.changed(value, everywhere)))
        stall = next((each.stall for each in findings if each.stall), None)
        left = [each for each in findings if each.severity != "remark"]
        new = [each for each in left if _identity(each) not in self._others]
        mends = not any(is_fatal(each) or each.stall or each.code in _MOVED for each in new)
        shortage = new[0] if new and all(each.code in _SHORTAGES for each in new) else None
        self._trials_left -= 1
        if stall or any(each.code in _BEFORE_A_RUN for each in new):
            self._work_left -= self._setup_work + (stall.activity if stall else 0)
        else:
            # A doubt may come only after many launches.
            is_in_doubt = any(each.code is Fault.UNDECIDED for each in new)
            self._work_left -= self._whole_work * (_MOST_RUNS if is_in_doubt else 1)
        return self._tried.setdefault(
            key, _FixTrial(setting, value, everywhere, left if mends else None, stall, shortage)
        )

    def _with(self, program: Program) -> list[HostSequence]:
        def changed(stage: Stage) -> Stage:
            if stage.device != self._stage.device:
                return stage
            shared = stage.program._replace(device=program.device, read_cores=program.read_cores)
            return stage._replace(program=program if stage is self._stage else shared)

        return with_stages(self._sequences, changed)


def _identity(finding: Finding) -> object:
    return finding.code, finding.severity, finding.position
