"""Plays launch after launch until the array's state repeats, and finds one that fails or returns stale data."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from aiefold.analysis.check.loop_drift import loop_drift
from aiefold.model.findings import HANGS, Fault, Finding, StopError, is_fatal, undecided
from aiefold.model.machine import Machine, Port
from aiefold.model.sequence import pushed_tasks
from aiefold.sim.array_state import ArrayState, awaited_by
from aiefold.sim.configurations import ConfiguredArray, Machines
from aiefold.sim.core import CoreProcess
from aiefold.sim.core_state import Countdown
from aiefold.sim.hang_causes import stall_at
from aiefold.sim.tile_array import TileArray
from aiefold.wording import counted

#: A loop that lasts for more launches counts as endless.
ENDLESS_LAUNCHES = 1_000_000
#: So many launches are played at any size, and more while they come to few releases in all.
_LEAST_LAUNCHES, MOST_LAUNCHES, _MOST_RELEASES = 24, 256, 500_000


class Relaunches(NamedTuple):
    findings: list[Finding]
    #: How many went well, the first included.
    launches: int


def relaunch(
    device: ConfiguredArray, turn: Sequence[Machines], said: Container[Fault], *, is_fresh: bool
) -> Relaunches:
    """Plays on after `turn`, which has run on a fresh array if `is_fresh`, with warnings of the `said` kinds."""
    first, last = turn[0][0], turn[-1][-1]
    if first.load is not None and first.configuration != last.configuration:
        return Relaunches([], 1)
    launches = 1
    try:
        before = device.initial_state()
        states = [before] if is_fresh and all(len(stages) == 1 for stages in turn) else []
        while True:
            state = device.settled_state()
            if stale := _stale_output(device.array, turn, state.backed_up - before.backed_up, launches):
                return Relaunches([stale], launches)
            for period, earlier in enumerate(reversed(states), 1):
                if state.repeats(earlier) and (ending := _ending(last, state, earlier, launches, period)) is not None:
                    # A ring that stands elsewhere, beside cores that do not, may be out of step in one more.
                    return Relaunches(ending, launches + (state.phases != earlier.phases))
            states.append(state)
            if drift := loop_drift(device.array, states, _LEAST_LAUNCHES):
                return Relaunches([drift], launches)
            if launches >= MOST_LAUNCHES or (launches >= _LEAST_LAUNCHES and device.array.activity > _MOST_RELEASES):
                message = f"{launches} launches end well, but the array's state has not repeated, so a later may not"
                return Relaunches([undecided(message, last.locate(None))], launches)
            for stages in turn:
                found = [each for each in device.launch(stages) if is_fatal(each) or each.code not in said]
                if failure := _failure(device, found, launches):
                    return Relaunches([failure], launches)
            launches += 1
    except StopError as stop:
        return Relaunches([_after(stop.finding, launches)], launches)


def _stale_output(
    array: TileArray, turn: Sequence[Machines], backed_up: frozenset[Port], launches: int
) -> Finding | None:
    """What waits at a shim was computed without the next launch's input. A design may also start out that way."""
    machine = array.machine
    loaded = (each for stages in turn for each in stages if backed_up and each.configuration == machine.configuration)
    for task, channel in pushed_tasks([step for each in loaded for step in each.steps]):
        if (port := Port.of(channel)) in backed_up:
            message = (
                f"launch {launches + 1} gets stale data here: {machine.port_name(port)} "
                f"still holds results after launch {launches}, as the sequence fetches less than the design makes"
            )
            cores = sorted(array.cores, key=lambda core: array.channel(port) not in awaited_by([core]))
            stall = stall_at(array, task.origin)._replace(parts=tuple(core.origin for core in cores))
            return Finding(Fault.NEXT_LAUNCH, message, machine.locate(task.origin), "warning", stall=stall)
    return None


def _ending(
    machine: Machine, state: ArrayState, earlier: ArrayState, launches: int, period: int
) -> list[Finding] | None:
    """The launches repeat until a countdown ends. None if more may follow that, which only playing on can tell."""
    lasting: list[tuple[int, Countdown]] = [
        (launches + now.left * period // (then.left - now.left), now)
        for now, then in zip(state.countdowns, earlier.countdowns, strict=True)
        if now.left < then.left
    ]
    if not (lasting := [each for each in lasting if each[0] < ENDLESS_LAUNCHES]):
        return []
    count, soonest = min(lasting, key=lambda each: (each[0], not each[1].is_core))
    # An end that is near may still lie behind what the buffers hold, so it is played.
    if count < _LEAST_LAUNCHES or not all(each.is_last for _, each in lasting):
        return None
    message = f"{soonest.name} ends after about {counted(count, 'launch', 'launches')}, and the next then hangs"
    severity = "remark" if soonest.is_core else "warning"
    return [Finding(Fault.NEXT_LAUNCH, message, machine.locate(soonest.origin), severity)]


def _failure(device: ConfiguredArray, findings: list[Finding], launches: int) -> Finding | None:
    warnings = (each for each in findings if each.severity == "warning")
    failure = next((each for each in findings if is_fatal(each) or each.code in HANGS), None) or next(warnings, None)
    if failure is None:
        return None
    stalled = awaited_by(each for port, each in device.array.channels.items() if not port.tile[1] and each.open_tasks)
    core = next((each for each in stalled if isinstance(each, CoreProcess) and each.waiting is None), None)
    if core is None or failure.severity == "undecided":
        return _after(failure, launches)
    message = f"{core.name} ends, and does not start again: launch {launches + 1} fails unless the array is reset"
    return Finding(Fault.NEXT_LAUNCH, message, device.array.locate(core.origin), "remark")


def _after(finding: Finding, launches: int) -> Finding:
    if finding.severity == "undecided":
        return finding._replace(message=f"launch {launches + 1} cannot be followed: {finding.message}")
    fails = "fails" if is_fatal(finding) or finding.code in HANGS else "may fail"
    later = Finding(Fault.NEXT_LAUNCH, f"launch {launches + 1} {fails}: {finding.message}", finding.position, "warning")
    why = "cores, locks and DMAs stay as the launch before has left them"
    return later._replace(notes=finding.notes, stall=finding.stall).with_note(why)
