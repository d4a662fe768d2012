"""The error of predicted times on the corpus's measured ones. With --ship, it writes the default profiles instead.

Each fit starts from the published constants, since the default profiles have seen every row. Predictions are clocked
from the design's log, as those of `explain` are.
"""

import argparse
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from harness import CORPUS

import aiefold
from aiefold.api.calibrating import launch_of, samples_of
from aiefold.api.isolation import stay_in_process
from aiefold.api.sources import contents
from aiefold.sim.timing.calibration import Sample, cycles_in, fitted_to, held_out, prediction_of, range_error
from aiefold.sim.timing.clocking import total_time
from aiefold.sim.timing.costs import costs
from aiefold.sim.timing.profile import UNFITTED, Parameters, Profile
from aiefold.sim.timing.time_table import Measurement, read_measurements
from aiefold.wording import aligned, listed

TABLE = CORPUS / "timed" / "measured.tsv"
#: At the median and the 90th percentile. For the last three, the errors of a fitted roofline.
TARGETS = {
    "ignite-phoenix": (0.10, 0.25),
    "iron-krackan": (0.10, 0.25),
    "iron-phoenix": (0.11, 0.35),
    "aie-ci-krackan": (0.04, 0.09),
    "aie-ci-phoenix": (0.13, 0.67),
}
#: The parameters that say what a design computes, and not how.
WORK = ("M", "K", "N", "batches", "length", "kernel", "size", "calls", "dtype", "dtype_in", "dtype_out", "epilogue")


def work_of(row: Measurement) -> list[str]:
    return [row.cells["family"], *(each for each in row.cells["params"].split() if each.partition("=")[0] in WORK)]


def predictions(rows: list[Measurement]) -> tuple[list[float], list[float]]:
    """With each row's design left out, and with its family."""
    samples, start = samples_of(rows, UNFITTED[rows[0].cells["device"]])
    by_design = held_out(samples, [row.design for row in rows], start.parameters)
    by_family = held_out(samples, [row.cells["family"] for row in rows], start.parameters)
    times: tuple[list[float], list[float]] = [], []
    for row, sample, *fits in zip(rows, samples, by_design, by_family, strict=True):
        _, log = launch_of(row, contents(TABLE.parent / row.design))
        for column, fit in zip(times, fits, strict=True):
            column.append(total_time(log, costs(log, replace(start, parameters=fit), sample.kernel_cycles)))
    return times


def report(measurements: list[Measurement]) -> bool:
    lines = [("machine", "design left out", "target", "family left out", "pairs ranked right")]
    ranked: list[bool] = []
    is_met = True
    for machine, target in TARGETS.items():
        rows = [row for row in measurements if row.cells["machine"] == machine]
        times = predictions(rows)
        errors = np.percentile(abs(np.array(times) / [row.time_us for row in rows] - 1), [50, 90], axis=1).T
        is_met &= all(errors[0] <= target)
        in_order = sorted(zip(rows, times[0], strict=True), key=lambda each: each[0].time_us)
        pairs = [
            (fast.design, slow.design, first < second)
            for (fast, first), (slow, second) in combinations(in_order, 2)
            if work_of(fast) == work_of(slow) and slow.time_us > 1.2 * fast.time_us
        ]
        for faster, slower, _ in (each for each in pairs if not each[2]):
            print(f"{machine}: {faster} is faster than {slower}, and not predicted so")
        ranked += (right := [each[2] for each in pairs])
        figures = ("{:.1%} {:.1%}".format(*each) for each in (errors[0], target, errors[1]))
        lines.append((machine, *figures, f"{sum(right)} of {len(right)}"))  # type: ignore[arg-type]
    print(aligned(lines))
    print(f"pairs ranked right: {sum(ranked)} of {len(ranked)}, {np.mean(ranked):.1%}; the target is 95%")
    return is_met and sum(ranked) >= 0.95 * len(ranked)


def ship(measurements: list[Measurement]) -> None:
    """One fit to all machines would explain their differences by their designs, so each has a fit of its own."""
    for device, start in UNFITTED.items():
        rows = [row for row in measurements if row.cells["device"] == device]
        samples, _ = samples_of(rows, start)
        machines: dict[str, list[Sample]] = {row.cells["machine"]: [] for row in rows}
        for sample in samples:
            machines[sample.measurement.cells["machine"]].append(sample)
        fits = np.array([fitted_to(each, start.parameters) for each in machines.values()])
        determined = [each[each != old] for old, each in zip(start.parameters, fits.T, strict=True)]
        typical = [
            np.exp(np.median(np.log(each))) if len(each) else old
            for old, each in zip(start.parameters, determined, strict=True)
        ]
        parameters = Parameters(*(float(f"{each:.3g}") for each in typical))
        predictions = [prediction_of(each, parameters) for each in samples]
        source = f"{len(rows)} times published by {listed(sorted({row.cells['source_repo'] for row in rows}))}"
        profile = Profile(device, parameters, range_error(predictions), source, cycles_in(samples))
        profile.save(Path(aiefold.__file__).parent / "sim" / "timing" / "profiles" / f"{device}.json")
        for machine, own in machines.items():
            errors = [prediction_of(each, parameters).error for each in own]
            print(machine, "is off by {:+.0%} to {:+.0%}, tails apart".format(*np.percentile(errors, [10, 90])))
        print(fits, parameters, profile.error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ship", action="store_true", help="write the default profiles")
    stay_in_process()
    if parser.parse_args().ship:
        ship(read_measurements(TABLE))
    else:
        raise SystemExit(not report(read_measurements(TABLE)))
