"""Fitting a profile to a table of measured times. Importing this loads no MLIR."""

import os
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path

from aiefold.api.checking import machine_of
from aiefold.api.isolation import collector_paused
from aiefold.api.sources import contents
from aiefold.errors import AiefoldError, Diagnostic, Position, UsageError
from aiefold.model.findings import Finding
from aiefold.model.machine import Machine
from aiefold.passes.bindings import parse_bindings
from aiefold.sim.timing.calibration import Calibration, Sample, calibrated, sample_of
from aiefold.sim.timing.event_log import EventLog
from aiefold.sim.timing.profile import Profile, default_profile, generation_of
from aiefold.sim.timing.recording import record
from aiefold.sim.timing.time_table import Measurement, read_measurements
from aiefold.wording import counted, listed, printable


def calibrate(
    table: str | os.PathLike[str], *, machine: str | Collection[str] = (), start: Profile | None = None
) -> Calibration:
    """Fits a profile to a table with the columns `design` and `time_us`, and cross-validates it.

    `machine` picks rows by that column. What the table does not determine stays as in `start`, which is the device's
    default profile unless it is given.
    """
    path = Path(table)
    rows = _rows_of(read_measurements(path), [machine] if isinstance(machine, str) else machine, Position(str(path)))
    samples, start = samples_of(rows, start)
    machines = listed(dict.fromkeys(row.cells.get("machine", "") for row in rows))
    return calibrated(samples, start, f"{counted(len(rows), 'time')} of {machines or path.name}")


def _rows_of(rows: list[Measurement], wanted: Collection[str], table: Position) -> list[Measurement]:
    machines = dict.fromkeys(filter(None, (row.cells.get("machine") for row in rows)))
    named = listed(map(printable, machines), 12) if machines else ""
    for name in (each for each in wanted if each not in machines):
        raise UsageError(f"the table has no machine {printable(name)}" + (f", only {named}" if named else ""), table)
    if len(machines) > 1 and not wanted:
        raise UsageError(f"a profile is for one machine, and the table has {named}; pick one with --machine", table)
    return [row for row in rows if not wanted or row.cells["machine"] in wanted]


def samples_of(rows: Sequence[Measurement], start: Profile | None) -> tuple[list[Sample], Profile]:
    """Each design runs once, however many rows it has."""
    samples: list[Sample] = []
    known: dict[Hashable, Sample] = {}
    designs: dict[str, tuple[bytes, str]] = {}
    for row in (each for each in rows if each.design not in designs):  # A wrong path shows before any design runs.
        designs[row.design] = _design_of(row)
    for row in rows:
        key = row.design, row.cells.get("sequence"), row.cells.get("bind"), *row.kernel_cycles.items()
        if key not in known:
            with collector_paused():
                machine, log = launch_of(row, designs[row.design])
                start = start or default_profile(machine.device)
                if generation_of(machine.device) != start.device:
                    message = f"this design is for {machine.device.name}, and the profile for {start.device}"
                    raise AiefoldError(f"{message}; give each device a table of its own", row.position)
                known[key] = sample_of(row, log, start)
        samples.append(known[key]._replace(measurement=row))
    assert start
    return samples, start


def _design_of(row: Measurement) -> tuple[bytes, str]:
    beside = Path(row.position.file).parent / row.design
    for path in filter(os.path.exists, (beside, Path(row.design))):
        return contents(path)
    raise AiefoldError(f"there is no design {printable(str(beside))}", row.position)


def launch_of(row: Measurement, design: tuple[bytes, str]) -> tuple[Machine, EventLog]:
    try:
        machine = machine_of(
            design, parse_bindings(row.cells.get("bind", "").split()), row.cells.get("sequence") or None
        )
        log = record(machine)
    except AiefoldError as error:
        raise AiefoldError.listing([_untimed(row), *error.diagnostics]) from None
    if isinstance(log, Finding):
        raise AiefoldError.listing([_untimed(row), *log.diagnostics])
    return machine, log


def _untimed(row: Measurement) -> Diagnostic:
    return Diagnostic(f"cannot time {printable(row.design)}", row.position)
