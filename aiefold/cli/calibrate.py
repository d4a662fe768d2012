"""Fits a profile for `explain --profile` to a table of measured times, and reports its cross-validated error."""

import argparse
import json
from pathlib import Path

from aiefold import Calibration, calibrate
from aiefold.api.isolation import stay_in_process
from aiefold.sim.timing.calibration import ENOUGH_DESIGNS
from aiefold.wording import aligned, counted, figure, printable

_WORST = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="with the columns design, time_us and, if known, kernel_cycles")
    parser.add_argument("-o", "--output", metavar="PROFILE", type=Path, help="the file that the profile goes to")
    parser.add_argument(
        "--machine", metavar="NAME", action="append", default=[], help="take the rows with this in the column machine"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    stay_in_process()
    calibration = calibrate(arguments.table, machine=arguments.machine)
    if arguments.output:
        calibration.profile.save(arguments.output)
    if arguments.json:
        print(json.dumps(_as_json(calibration), indent=2))
    else:
        print(_as_text(calibration))
        print(f"written to {arguments.output}" if arguments.output else "save it with -o PROFILE")
    return 0


def _as_text(calibration: Calibration) -> str:
    profile = calibration.profile
    parameters = (
        ("", name, figure(value), "fitted" if name in calibration.fitted else "default")
        for name, value in profile.parameters._asdict().items()
    )
    worst = (
        ("", printable(each.design), f"{each.error:+.0%}", f"{each.predicted_us:,.0f} us for {each.measured_us:,.0f}")
        for each in sorted(calibration.predictions, key=lambda each: -abs(each.error))[:_WORST]
    )
    too_few = (
        f"fewer than {ENOUGH_DESIGNS} designs say little about the error, so ranges are no narrower than by default"
    )
    lines = [
        f"{profile.device}, from {profile.source}, {counted(calibration.designs, 'design')}:",
        aligned(parameters, right=[2]),
        f"cross-validated error: {calibration.error_at(50):.1%} at the median, "
        f"{calibration.error_at(90):.1%} at the 90th percentile; the largest:",
        aligned(worst, right=[2]),
    ]
    return "\n".join(lines + [too_few] * (calibration.designs < ENOUGH_DESIGNS))


def _as_json(calibration: Calibration) -> dict[str, object]:
    return {
        "device": calibration.profile.device,
        "parameters": calibration.profile.parameters._asdict(),
        "fitted": calibration.fitted,
        "median_error": calibration.error_at(50),
        "p90_error": calibration.error_at(90),
        "predictions": [each._asdict() | {"error": each.error} for each in calibration.predictions],
    }
