"""Plays the sequences that share a device. The design does not say in which order a host launches them."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from aiefold.analysis.check.launches import Relaunches, relaunch
from aiefold.model.findings import HANGS, Fault, Finding, is_fatal
from aiefold.model.stages import HostSequence
from aiefold.sim.configurations import ConfiguredArray, Machines
from aiefold.sim.host import Watcher


class Played(NamedTuple):
    findings: list[Finding]
    #: How many launches in a row have ended well.
    launches: int = 0
    #: The stages of the sequences that were launched before it.
    prelude: Machines = ()


class LaunchOrder:
    def __init__(
        self, sequences: Sequence[HostSequence], machines: Sequence[Machines], watcher: Watcher | None
    ) -> None:
        """Each sequence goes by its index."""
        self._sequences, self._machines, self._watcher = sequences, machines, watcher
        self._runnable = [at for at, stages in enumerate(machines) if not any(each.findings for each in stages)]
        self._first = cache(lambda at: self._launched((at,)))
        self._alone = cache(lambda at: self._again(self._first(at)[0], (at,), self._first(at)[1]))
        self._prelude = cache(self._prelude_of)

    def played(self, at: int) -> Played:
        if at not in self._runnable:
            return Played([])
        findings = self._first(at)[1]
        if prelude := self._prelude(at):
            return Played(self._after(prelude, at), 1, [stage for each in prelude for stage in self._machines[each]])
        if any(map(is_fatal, findings)):
            return Played(findings)
        # A sequence that prepares another need not bear being launched twice.
        if any(at in self._prelude(other) for other in self._runnable):
            return Played(findings, 1)
        again = self._alone(at)
        return Played([*findings, *again.findings, *(() if again.findings else self._after_others(at))], again.launches)

    def _launched(self, order: Sequence[int]) -> tuple[ConfiguredArray, list[Finding]]:
        """With the findings of the last, or of the first that fails."""
        device, findings = ConfiguredArray([self._machines[at] for at in order]), list[Finding]()
        for at in order:
            if not any(map(is_fatal, findings)):
                findings = device.launch(self._machines[at], self._watcher)
        return device, findings

    def _again(
        self, device: ConfiguredArray, turn: Sequence[int], findings: list[Finding], *, is_fresh: bool = True
    ) -> Relaunches:
        # These already say what is left in the way.
        if any(each.code in (*HANGS, Fault.LOCK_RANGE) for each in findings):
            return Relaunches([], 1)
        said = {each.code for own in (findings, *(self._first(at)[1] for at in turn[:-1])) for each in own}
        return relaunch(device, [self._machines[at] for at in turn], said.difference(HANGS), is_fresh=is_fresh)

    def _prelude_of(self, at: int) -> tuple[int, ...]:
        """The others after which a sequence works, if it hangs alone: one, or all that stand before it."""
        if not any(each.severity == "error" and each.code in HANGS for each in self._first(at)[1]):
            return ()
        others = [each for each in self._runnable if each != at and not any(map(is_fatal, self._first(each)[1]))]
        earlier = tuple(each for each in self._runnable if each < at)
        orders = dict.fromkeys([*((each,) for each in others), earlier])
        return next((each for each in orders if each and not any(map(is_fatal, self._launched((*each, at))[1]))), ())

    def _after(self, prelude: tuple[int, ...], at: int) -> list[Finding]:
        device, findings = self._launched((*prelude, at))
        again, how = self._again(device, (at,), findings, is_fresh=False), "once"
        if any(each.severity != "remark" for each in again.findings):
            in_turn = self._again(self._launched((*prelude, at))[0], (*prelude, at), findings)
            again, how = in_turn, "each time"
        names = " and ".join(f"@{self._sequences[each].name}" for each in prelude)
        message = f"@{self._sequences[at].name} hangs on a fresh array: launch {names} before it, {how}"
        return [self._finding(at, message, "remark"), *findings, *again.findings]

    def _after_others(self, at: int) -> Iterator[Finding]:
        for other in (each for each in self._runnable if each != at and not self._first(each)[1]):
            if self._alone(other) == ([], 1):
                continue  # It leaves the array as it found it.
            if failure := next(filter(is_fatal, self._launched((other, at))[1]), None):
                this, that = (self._sequences[each].name for each in (at, other))
                message = f"@{this} works on a fresh array, but not after @{that}: {failure.message}"
                severity = "warning" if failure.severity == "error" else failure.severity
                yield Finding(Fault.LAUNCH_ORDER, message, failure.position, severity, failure.notes)
                return

    def _finding(self, at: int, message: str, severity: str) -> Finding:
        return Finding(Fault.LAUNCH_ORDER, message, self._machines[at][0].locate(self._sequences[at].origin), severity)
