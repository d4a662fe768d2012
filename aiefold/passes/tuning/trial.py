"""A design as the search tries it: a copy with some changes, and its predicted time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from aiefold.dialect_ext.views.device import devices_at
from aiefold.model.bd import Origin
from aiefold.model.findings import Finding
from aiefold.model.lowering.program import lower
from aiefold.model.program import Program
from aiefold.passes.rescheduling.version import SequenceVersion
from aiefold.sim.timing.clocking import total_time
from aiefold.sim.timing.given import profile_for
from aiefold.sim.timing.launch import TimedStage, timed_stages
from aiefold.sim.timing.profile import Profile


class Tweak(NamedTuple):
    """One change, as the report tells it."""

    summary: str
    #: What to write in an IRON script, a line each.
    iron: tuple[str, ...]
    origin: Origin


class Saving(NamedTuple):
    tweak: Tweak
    time_us: float


@dataclass(frozen=True)
class Trial:
    sequence: SequenceVersion
    #: That of the sequence, with its cores read once.
    program: Program
    stage: TimedStage
    time_us: float
    #: What has led to it from the design as it came.
    savings: tuple[Saving, ...] = ()

    def copy(self) -> SequenceVersion:
        """Its sequence in a copy of the module, to be changed."""
        old = self.sequence
        design = replace(old.design, module=old.design.module.clone(ip=False).operation, remarks=[])
        devices = ([device for device, _ in devices_at(each.module, each.releases)] for each in (old.design, design))
        device = next(new for own, new in zip(*devices, strict=True) if own.op == old.device.op)
        return SequenceVersion(design, device, device.sequences[0])


def timed(sequence: SequenceVersion, profile: Profile | None, kernel_cycles: Mapping[str, float]) -> Trial | Finding:
    """A finding says why it has no time."""
    program = sequence.program._replace(read_cores=cache(sequence.program.read_cores))
    machine = lower(program, may_assume=True)
    stages = timed_stages([machine], profile_for(machine, profile), kernel_cycles)
    if isinstance(stages, Finding):
        return stages
    return Trial(sequence, program, stages[0], float(total_time(stages[0].log, stages[0].costs)))
