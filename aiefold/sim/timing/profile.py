"""What things cost on one machine, and the file that holds it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from aiefold import files
from aiefold.access.devices import Device

FORMAT = 1


class Parameters(NamedTuple):
    dispatch_us: float
    instruction_us: float
    clock_ghz: float
    stream_bytes_per_cycle: float
    dram_gb_per_s: float
    dram_run_ns: float
    call_cycles: float
    macs_per_cycle: float
    vector_bytes_per_cycle: float


@dataclass(frozen=True)
class Profile:
    #: "npu1" or "npu2".
    device: str
    parameters: Parameters
    #: Nine in ten designs that were left out of the fit came within this share of their measured time.
    error: float
    #: What it was fitted to.
    source: str = ""
    #: The cycles of one call, by the kernel's name.
    kernel_cycles: Mapping[str, float] = field(default_factory=dict)

    def range_of(self, time_us: float) -> tuple[float, float]:
        return time_us / (1 + self.error), time_us * (1 + self.error)


def generation_of(device: Device) -> str:
    """The device whose default profile is nearest."""
    return "npu2" if device.is_aie2p or not device.has_registers else "npu1"


def default_profile(device: Device) -> Profile:
    return _shipped(generation_of(device))


@cache
def _shipped(generation: str) -> Profile:
    return read_profile(Path(__file__).with_name("profiles") / f"{generation}.json")


def read_profile(path: Path) -> Profile:
    stored = json.loads(files.read_text(path))
    return Profile(stored["device"], Parameters(**stored["parameters"]), stored["error"], stored["source"])
