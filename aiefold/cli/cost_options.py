"""The options that say what things cost, for `explain` and `pack --tune`."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any


def add_costs(add: Callable[..., object]) -> None:
    add("--profile", metavar="PROFILE", type=Path, help="predict with what `aiefold calibrate` wrote")
    help_ = "the cycles of one call, in place of an estimate"
    add("--kernel-cycles", metavar="KERNEL=CYCLES", action="append", default=[], help=help_)


def costs(arguments: argparse.Namespace) -> dict[str, Any]:
    from aiefold.sim.timing.given import parse_kernel_cycles  # Other commands start sooner without it.

    return {"profile": arguments.profile, "kernel_cycles": dict(map(parse_kernel_cycles, arguments.kernel_cycles))}
