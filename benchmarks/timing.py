"""The error of predicted times on the corpus's measured ones. With --ship, it writes the default profiles instead.

Each fit starts from the published constants, since the default profiles have seen every row. Predictions are clocked
from the design's log, as those of `explain` are.
"""

import argparse
from dataclasses import replace
from itertools import permutations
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
from aiefold.sim.timing.fitting import Floats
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


def machine_figures(rows: list[Measurement]) -> tuple[Floats, Floats]:
    """The errors with a design and with a family left out, and whether each pair is ranked right, in three ways."""
    samples, start = samples_of(rows, UNFITTED[rows[0].cells["device"]])
    by_design = held_out(samples, [row.design for row in rows], start.parameters)
    by_family = held_out(samples, [row.cells["family"] for row in rows], start.parameters)
    whole = fitted_to(samples, start.parameters)
    pairs = {
        (i, j): fitted_to(
            [each for each in samples if each.measurement.design not in (a.design, b.design)], start.parameters
        )
        for (i, a), (j, b) in permutations(enumerate(rows), 2)
        if work_of(a) == work_of(b) and b.time_us > 1.2 * a.time_us
    }
    times = []
    for at, sample in enumerate(samples):
        _, log = launch_of(rows[at], contents(TABLE.parent / rows[at].design))
        fits = list({whole, by_design[at], by_family[at], *(fit for pair, fit in pairs.items() if at in pair)})
        variants = [costs(log, replace(start, parameters=fit), sample.kernel_cycles) for fit in fits]
        times.append(dict(zip(fits, total_time(log, list(np.array(variants).T)), strict=True)))
    errors = [[times[at][fits[at]] / row.time_us - 1 for at, row in enumerate(rows)] for fits in (by_design, by_family)]
    ranked = [
        [times[i][a] < times[j][b] for a, b in ((whole, whole), (neither, neither), (by_design[i], by_design[j]))]
        for (i, j), neither in pairs.items()
    ]
    return np.percentile(np.abs(errors), [50, 90], axis=1).T, np.reshape(ranked, (-1, 3))


def report(measurements: list[Measurement]) -> None:
    lines = [["median and p90", "design left out", "target", "family left out"]]
    ranked = []
    for machine, target in TARGETS.items():
        errors, pairs = machine_figures([row for row in measurements if row.cells["machine"] == machine])
        lines.append([machine, *("{:.1%} {:.1%}".format(*each) for each in (errors[0], target, errors[1]))])
        ranked += list(pairs)
    print(aligned(lines))
    print(f"of {len(ranked)} pairs that do the same work and differ by over 20%, ranked right (the target is 95%):")
    ways = "by the machine's profile", "by a fit that has seen neither", "each by the fit that leaves it out"
    print(
        aligned(
            ("", way, f"{right:.0f}", f"{right / len(ranked):.1%}")
            for way, right in zip(ways, np.sum(ranked, axis=0), strict=True)
        )
    )


def ship(measurements: list[Measurement]) -> None:
    """One fit to all machines would explain their differences by their designs, so each has a fit of its own."""
    for device, start in UNFITTED.items():
        rows = [row for row in measurements if row.cells["device"] == device]
        samples, _ = samples_of(rows, start)
        machines: dict[str, list[Sample]] = {row.cells["machine"]: [] for row in rows}
        for sample in samples:
            machines[sample.measurement.cells["machine"]].append(sample)
        fits = np.array([fitted_to(each, start.parameters) for each in machines.values()])
        parameters = Parameters(*(float(f"{each:.3g}") for each in np.exp(np.log(fits).mean(axis=0))))
        predictions = [prediction_of(each, parameters) for each in samples]
        source = f"{len(rows)} times published by {listed(sorted({row.cells['source_repo'] for row in rows}))}"
        profile = Profile(device, parameters, range_error(predictions), source, cycles_in(samples))
        profile.save(Path(aiefold.__file__).parent / "sim" / "timing" / "profiles" / f"{device}.json")
        for machine, own in machines.items():
            errors = [prediction_of(each, parameters).error for each in own]
            print(machine, "is off by {:+.0%} to {:+.0%}, tails apart".format(*np.percentile(errors, [10, 90])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ship", action="store_true", help="write the default profiles")
    stay_in_process()
    arguments = parser.parse_args()
    if not TABLE.is_file():
        print("skipped: set AIEFOLD_CORPUS to the corpus's folder")
    elif arguments.ship:
        ship(read_measurements(TABLE))
    else:
        report(read_measurements(TABLE))
