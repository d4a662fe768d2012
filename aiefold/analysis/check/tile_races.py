"""Races on tile memory: two uses of the same bytes, one of them a write, that no lock, stream or wait puts in order."""

from collections.abc import Iterator, Sequence
from functools import partial

from aiefold.analysis.check.race_findings import is_sure, lock_findings, race_finding, wrong_turn_finding
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Machine
from aiefold.sim.race_runs import ExactRun, QuickRun, sets_a_lock_twice
from aiefold.sim.shared_buffers import SEQUENCE, SharedBuffer, shared_buffers


def tile_races(machine: Machine, launches: int) -> list[Finding]:
    """For a machine that runs so many launches. Each step looks only at the buffers that the one before leaves open."""
    buffers = [each for each in shared_buffers(machine) if each.may_race]
    if without_sequence := [each for each in buffers if SEQUENCE not in each.users]:
        quick = QuickRun(machine, without_sequence)
        if quick.play(launches) is None:
            buffers = [each for each in buffers if each not in quick.logs]
    return (
        list(dict.fromkeys(_exact_findings(machine, buffers, launches)))
        if buffers or sets_a_lock_twice(machine)
        else []
    )


def _exact_findings(machine: Machine, buffers: Sequence[SharedBuffer], launches: int) -> Iterator[Finding]:
    # The first launch's first writes may change nothing, where the second's do.
    play = partial(ExactRun.play, launches=max(launches, 2 * any(SEQUENCE in each.users for each in buffers)))
    stop = play(run := ExactRun(machine, buffers, is_sure, {}))
    if foreseen := run.shared_releases:
        stop = play(run := ExactRun(machine, buffers, is_sure, foreseen))
    yield from (wrong_turn_finding(run, *each) for each in run.wrong_turns)
    # One for each buffer: the last is the one that has settled it.
    races = {race.buffer: race for race in sorted(run.races.values(), key=is_sure)}
    findings = (race_finding(run, race) for race in races.values())
    yield from {(each.position, each.severity): each for each in reversed(list(findings))}.values()
    yield from lock_findings(run)
    if stop and stop.code is Fault.UNDECIDED:
        yield undecided(f"races on tile memory cannot be ruled out: {stop.message}", stop.position)
