"""`--aiefold-tune`."""

from dataclasses import dataclass
from pathlib import Path

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.passes.base import Pass, Schedule
from aiefold.passes.rescheduling.budgets import prepare_trials


@dataclass(frozen=True)
class Tune(Pass):
    """Changes fifos and transfers for a shorter predicted time, and proves the result. It changes the xclbin."""

    name = "aiefold-tune"
    #: What `aiefold calibrate` has written.
    profile: Path | None = None
    #: Each is KERNEL=CYCLES.
    kernel_cycles: tuple[str, ...] = ()
    #: The share of the time that all changes together must save. The default is the model's median error on a machine
    #: that it is fitted to. A profile's own range is wider, but is mostly what both designs have in common.
    least_gain: float = 0.05

    def __post_init__(self) -> None:
        if not 0 <= self.least_gain < 1:
            raise ValueError(f"least-gain is a share of the time, such as 0.05, and not {self.least_gain}")

    def add_to(self, schedule: Schedule) -> None:
        prepare_trials(schedule)
        super().add_to(schedule)

    def run(self, op: ir.Operation, design: Design) -> None:
        # Other passes start sooner without the engine.
        from aiefold.passes.tuning.tuner import Tuner
        from aiefold.sim.timing.given import cycles_by_name, parse_kernel_cycles
        from aiefold.sim.timing.profile import read_profile

        profile = read_profile(self.profile) if self.profile else None
        cycles = cycles_by_name(dict(map(parse_kernel_cycles, self.kernel_cycles)))
        Tuner(design, profile, cycles, self.least_gain, self.name).tune(op)
