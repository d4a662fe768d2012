"""What things cost on one machine, and the file that holds it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from aiefold import files
from aiefold.access.devices import Device
from aiefold.errors import AiefoldError, Position

FORMAT = 1
#: No machine's figure is outside these, and within them no time overflows.
_LEAST, _MOST = 1e-9, 1e12


class Parameters(NamedTuple):
    """docs/timing.md says what each stands for."""

    dispatch_us: float
    push_us: float
    clock_ghz: float
    stream_bytes_per_cycle: float
    shim_run_ns: float
    page_miss_ns: float
    dram_gb_per_s: float
    dram_conflict_ns: float
    call_cycles: float
    int8_macs_per_cycle: float
    bf16_macs_per_cycle: float
    vector_bytes_per_cycle: float


@dataclass(frozen=True)
class Profile:
    #: "npu1" or "npu2".
    device: str
    parameters: Parameters
    #: Nine in ten designs that were left out of the fit came within a factor of 1 + `error` of their measured time.
    error: float
    #: What it was fitted to.
    source: str = ""
    #: The cycles of one call, by a kernel's name, or by its name and argument types.
    kernel_cycles: Mapping[str, float] = field(default_factory=dict)

    def range_of(self, time_us: float) -> tuple[float, float]:
        return time_us / (1 + self.error), time_us * (1 + self.error)

    def save(self, path: str | PathLike[str]) -> None:
        stored = {"format": FORMAT, **asdict(self), "parameters": self.parameters._asdict()}
        with files.replacing(Path(path)) as stream:
            stream.write(f"{json.dumps(stored, indent=2)}\n".encode())


#: Where the default profiles' fits start. The costs of a run, a page miss and a conflict are round guesses.
UNFITTED = {
    "npu1": Profile("npu1", Parameters(150, 0.15, 1.8, 3.85, 4, 4, 27, 4, 100, 135, 107, 32), 1, "published constants"),
    "npu2": Profile("npu2", Parameters(150, 0.15, 1.8, 7.7, 4, 4, 57, 4, 100, 270, 26, 64), 1, "published constants"),
}


def generation_of(device: Device) -> str:
    """The device whose default profile is nearest."""
    return "npu2" if device.is_aie2p or not device.has_registers else "npu1"


def default_profile(device: Device) -> Profile:
    return _shipped(generation_of(device))


@cache
def _shipped(generation: str) -> Profile:
    return read_profile(Path(__file__).with_name("profiles") / f"{generation}.json")


def read_profile(path: str | PathLike[str]) -> Profile:
    """What `aiefold calibrate` has written."""
    try:
        return _profile_of(json.loads(files.read_text(Path(path))))
    except json.JSONDecodeError as error:
        message = f"this is no profile, as it is not JSON ({error.msg}); `aiefold calibrate` makes one from a table"
        raise AiefoldError(message, Position(str(path), error.lineno, error.colno)) from None
    except (ValueError, RecursionError) as error:
        raise AiefoldError(str(error), Position(str(path))) from None


def _profile_of(stored: Any) -> Profile:
    if not isinstance(stored, dict) or "format" not in stored:
        raise ValueError('this is no profile, as it has no "format"; `aiefold calibrate` makes one')
    if stored["format"] != FORMAT:
        raise ValueError(f"this profile has format {stored['format']!r}, and this release reads format {FORMAT}")
    if stored.get("device") not in list(UNFITTED):
        raise ValueError('"device" must be "npu1" or "npu2"')
    parameters = _figures(stored, "parameters", _LEAST)
    if missing := [name for name in Parameters._fields if name not in parameters]:
        raise ValueError(f'"parameters" lacks "{missing[0]}"')
    if unknown := [name for name in parameters if name not in Parameters._fields]:
        raise ValueError(f'"parameters" has {json.dumps(unknown[0])}, which is no parameter')
    error, source = _figure(stored, "error", 0), str(stored.get("source", ""))
    return Profile(stored["device"], Parameters(**parameters), error, source, _figures(stored, "kernel_cycles", 0))


def _figures(stored: dict[str, Any], key: str, least: float) -> dict[str, float]:
    if not isinstance(figures := stored.get(key, {}), dict):
        raise ValueError(f'"{key}" must be an object of names and numbers')
    return {name: _figure(figures, name, least) for name in figures}


def _figure(stored: dict[str, Any], key: str, least: float) -> float:
    value: Any = stored.get(key)
    if type(value) not in (int, float) or not least <= value <= _MOST:
        raise ValueError(f"{json.dumps(key)} is {json.dumps(value)}, and must be a number from {least:g} to {_MOST:g}")
    return float(value)
