"""Making a design faster, by predicted time. Importing this loads no MLIR."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, overload

from aiefold.api.iron.designs import IronDesign
from aiefold.api.pipelines import Module, run_pipeline
from aiefold.sim.timing.given import cycles_by_name
from aiefold.sim.timing.profile import Profile

ProfileSource = Profile | str | os.PathLike[str] | None
Cycles = Mapping[str, float] | None


@overload
def tune(
    source: str | os.PathLike[str] | IronDesign,
    *,
    profile: ProfileSource = None,
    kernel_cycles: Cycles = None,
    least_gain: float | None = None,
    syntax: str | None = None,
) -> str: ...


@overload
def tune(
    source: Module,
    *,
    profile: ProfileSource = None,
    kernel_cycles: Cycles = None,
    least_gain: float | None = None,
    syntax: str | None = None,
) -> Module: ...


def tune(
    source: Any,
    *,
    profile: ProfileSource = None,
    kernel_cycles: Cycles = None,
    least_gain: float | None = None,
    syntax: str | None = None,
) -> Any:
    """Runs `--aiefold-tune`, and prints each change with its predicted gain on standard error. It changes the xclbin.

    `profile` and `kernel_cycles` are as for `explain`. The design stays as it is unless the changes are predicted to
    save the share `least_gain` of its time, by default the model's error.
    """
    with tuning_options(profile, kernel_cycles, least_gain) as options:
        return run_pipeline(source, f"--aiefold-tune={shlex.quote(options)}", syntax=syntax)


@contextmanager
def tuning_options(
    profile: ProfileSource = None, kernel_cycles: Cycles = None, least_gain: float | None = None
) -> Iterator[str]:
    """As the pass takes them. It reads its profile from a file, which lasts as long as this context."""
    with TemporaryDirectory() as folder:
        if isinstance(profile, Profile):
            profile.save(path := Path(folder, "profile.json"))
            profile = path
        cycles = ",".join(f"{name}={count}" for name, count in cycles_by_name(kernel_cycles).items())
        options = {"profile": profile and os.fspath(profile), "kernel-cycles": cycles, "least-gain": least_gain}
        yield shlex.join(f"{key}={value}" for key, value in options.items() if value is not None)
