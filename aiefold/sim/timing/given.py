"""The profile and the kernels' cycles that a user gives, held against the design."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf

from aiefold.errors import AiefoldError, UsageError
from aiefold.model.machine import Machine
from aiefold.sim.timing.profile import Profile, default_profile, generation_of
from aiefold.wording import listed


def parse_kernel_cycles(text: str) -> tuple[str, float]:
    name, _, cycles = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name.strip(), float(cycles)
    raise UsageError(f"'{text}' is not KERNEL=CYCLES, such as matmul=2400")


def cycles_by_name(kernel_cycles: Mapping[str, float] | None) -> dict[str, float]:
    cycles = {name.removeprefix("@"): count for name, count in (kernel_cycles or {}).items()}
    for name, count in cycles.items():
        if not 0 <= count < inf:
            raise UsageError(f"a call of {name} cannot take {count} cycles")
    return cycles


def profile_for(machine: Machine, profile: Profile | None) -> Profile:
    if profile and profile.device != generation_of(machine.device):
        message = f"this design is for {machine.device.name}, and the profile for {profile.device}"
        raise AiefoldError(message, machine.locate(None))
    return profile or default_profile(machine.device)


def check_kernels(machines: Iterable[Machine], kernel_cycles: Mapping[str, float]) -> None:
    known = sorted({each.name for machine in machines for each in machine.kernels.values()})
    if unknown := [name for name in kernel_cycles if name not in known]:
        raise UsageError(f"the design has no kernel {listed(unknown)}; it has {listed(known) if known else 'none'}")
