"""Races on tile memory: two uses of the same bytes, one of them a write, that no lock, stream or wait puts in order."""

from collections.abc import Callable, Iterator, Sequence

from aiefold.analysis.check.race_findings import (
    is_sure,
    late_use_finding,
    lock_findings,
    race_finding,
    wrong_turn_finding,
)
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Machine
from aiefold.sim.ordering.shared_buffers import SEQUENCE, SharedBuffer, shared_buffers
from aiefold.sim.races.exact_run import ExactRun, Race, sets_a_lock_twice
from aiefold.sim.races.quick_run import QuickRun


def tile_races(machine: Machine, launches: int) -> list[Finding]:
    """For a machine that runs so many launches. Each step costs more, and looks only at what the last leaves open."""
    buffers = [each for each in shared_buffers(machine) if each.may_race]
    late = [
        (use.op.origin, each) for each in buffers for use in each.uses if use.op and use.release and each.conflicts(use)
    ]
    if without_sequence := [each for each in buffers if SEQUENCE not in each.users]:
        quick = QuickRun(machine, without_sequence)
        if quick.play(launches) is None:
            buffers = [each for each in buffers if each not in quick.logs]
        late += [(site.origin, buffer) for site, buffer in quick.late_uses.items()]
    findings: list[Finding] = []
    if buffers or sets_a_lock_twice(machine):
        run, stop = _played(machine, buffers, launches, None)
        if suspects := run.suspects:
            run, later_stop = _played(machine, [each for each in buffers if each in suspects], launches, is_sure)
            stop = later_stop or stop
        findings += _findings(run, stop)
    remarks = {machine.locate(origin): late_use_finding(machine, origin, buffer) for origin, buffer in reversed(late)}
    return list(dict.fromkeys(findings or remarks.values()))


def _played(
    machine: Machine, buffers: Sequence[SharedBuffer], launches: int, is_sure: Callable[[Race], bool] | None
) -> tuple[ExactRun, Finding | None]:
    # The first launch's first writes may change nothing, where the second's do.
    launches = max(launches, 2 * any(SEQUENCE in each.users for each in buffers))
    stop = (run := ExactRun(machine, buffers, {}, is_sure)).play(launches)
    if foreseen := run.shared_releases:
        stop = (run := ExactRun(machine, buffers, foreseen, is_sure)).play(launches)
    return run, stop


def _findings(run: ExactRun, stop: Finding | None) -> Iterator[Finding]:
    yield from (wrong_turn_finding(run, *each) for each in run.wrong_turns)
    # One for each buffer, a sure one if there is any, and then one for each op.
    races = {race.buffer: race for race in sorted(run.races.values(), key=is_sure)}
    findings = (race_finding(run, race) for race in races.values())
    yield from {(each.position, each.severity): each for each in findings}.values()
    yield from lock_findings(run)
    if stop and stop.code in (Fault.UNDECIDED, Fault.OUT_OF_BOUNDS, Fault.MALFORMED):
        yield undecided(f"races on tile memory cannot be ruled out: {stop.message}", stop.position)
