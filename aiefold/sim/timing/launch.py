"""The predicted time of one launch, which may go through several stages."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from aiefold.model.findings import Finding
from aiefold.model.lowering.program import lower
from aiefold.model.machine import Machine
from aiefold.model.program import Program
from aiefold.sim.timing.clocking import total_time
from aiefold.sim.timing.costs import cost, costs
from aiefold.sim.timing.event_log import SEQUENCE, WORK, EventLog
from aiefold.sim.timing.profile import Profile, default_profile
from aiefold.sim.timing.recording import record
from aiefold.sim.timing.work import Dispatch, Instruction

#: A guess at a core's program in a PDI: 4 KB, in writes of the size of a BD.
_WRITES_PER_CORE = 128


@dataclass(eq=False)
class TimedStage:
    machine: Machine
    log: EventLog
    costs: list[float]
    #: Whether its `Dispatch` stands for the load of its PDI.
    is_loaded: bool = False


def predicted_time(
    design: Program | Machine | Sequence[Machine],
    profile: Profile | None = None,
    kernel_cycles: Mapping[str, float] = {},
) -> float | Finding:
    """In microseconds, or why there is none. Several machines are the stages of one sequence."""
    if isinstance(design, Program):
        design = lower(design, may_assume=True)
    machines = [design] if isinstance(design, Machine) else design
    stages = timed_stages(machines, profile or default_profile(machines[0].device), kernel_cycles)
    if isinstance(stages, Finding):
        return stages
    times = {stage: total_time(stage.log, stage.costs) for stage in set(stages)}
    return float(sum(times[stage] for stage in stages))


def timed_stages(
    machines: Sequence[Machine], profile: Profile, kernel_cycles: Mapping[str, float]
) -> list[TimedStage] | Finding:
    """Their times add up. Those that do the same are one object."""
    known: dict[Hashable, TimedStage] = {}
    stages, is_alone = [], len(machines) == 1
    for machine in machines:
        if machine.findings or (key := is_alone or machine.outline) not in known:
            if isinstance(log := record(machine), Finding):
                return log
            known[key] = TimedStage(machine, log, costs(log, profile, kernel_cycles))
        stages.append(known[key])
    if is_alone:
        return stages
    first = stages[0]
    only_dispatch = EventLog(first.log.tracks[:1], [], [Dispatch()], [(WORK, SEQUENCE, 0, 0)])
    loaded = {stage: _opened_by(stage, _load_us(stage.machine, profile)) for stage in known.values()}
    # The firmware skips the PDI that the launch before has left.
    has_it = machines[0].load is None or machines[0].configuration == machines[-1].configuration
    return [
        TimedStage(first.machine, only_dispatch, costs(only_dispatch, profile)),
        _opened_by(first, 0) if has_it else loaded[first],
        *(loaded[each] for each in stages[1:]),
    ]


def _opened_by(stage: TimedStage, load_us: float) -> TimedStage:
    own = zip(stage.log.works, stage.costs, strict=True)
    return TimedStage(stage.machine, stage.log, [load_us if work == Dispatch() else us for work, us in own], True)


def _load_us(machine: Machine, profile: Profile) -> float:
    """No measurement is published, so this counts the writes that configure the array."""
    writes = sum(each.descriptors for each in machine.dmas) + len(machine.locks) + len(machine.routes)
    return (writes + _WRITES_PER_CORE * len(machine.cores)) * cost(Instruction("bd"), profile)
