"""Running a design without an NPU, with data or without. Importing this loads no MLIR."""

import os
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from aiefold.analysis.dataflow.findings import Report
from aiefold.analysis.dataflow.host import Watcher, simulate
from aiefold.analysis.dataflow.machine import Machine
from aiefold.api.isolation import call_with_mlir, is_in_process
from aiefold.api.sources import Source, by_label, contents

if TYPE_CHECKING:
    from aiefold.runtime.simulator import Simulator


def check(
    design: Source,
    *,
    bind: Mapping[str | int, int] | None = None,
    sequence: str | None = None,
    watcher: Watcher | None = None,
) -> Report:
    """The faults and hangs of each runtime sequence, or of one. The report is true only if the design is sound.

    `watcher` is given a function that tells, from any thread, which share of a sequence is done.
    """
    reports = (simulate(machine, watcher=watcher) for machine in _machines(design, bind, sequence, just_one=False))
    return Report(list(dict.fromkeys(finding for report in reports for finding in report.findings)))


def load(
    design: Source,
    *,
    kernels: Mapping[str, Callable[..., object]] | None = None,
    bind: Mapping[str | int, int] | None = None,
    sequence: str | None = None,
    cast: bool = False,
    weights: str | os.PathLike[str] | None = None,
    layer: int | None = None,
) -> "Simulator":
    """A callable that takes the design's inputs as arrays, and returns its outputs.

    `kernels` adds to the stock models of external kernels, or overrides them. With `cast`, inputs are converted.
    For a packed design give its folder, or its file of `weights`, and the `layer` if there are several.
    """
    # `check` starts sooner without the tensor readers.
    from aiefold.lower.packed.weights_file import DESIGN_FILE, WEIGHTS_FILE
    from aiefold.runtime.simulator import Simulator

    if isinstance(design, str | os.PathLike) and os.path.isdir(design):  # noqa: PTH112 - Path.is_dir raises on a design's text
        design, weights = Path(design, DESIGN_FILE), weights or Path(design, WEIGHTS_FILE)
    [machine] = _machines(design, bind, sequence, just_one=True)
    return Simulator(machine, kernels or {}, cast=cast, weights=None if weights is None else Path(weights), layer=layer)


def _machines(
    design: Source, bind: Mapping[str | int, int] | None, wanted: str | None, just_one: bool
) -> list[Machine]:
    arguments = (*contents(design), by_label(bind), wanted, just_one)
    if is_in_process():
        return list(call_with_mlir("aiefold.api.machines:read", *arguments))
    return list(map(pickle.loads, call_with_mlir("aiefold.api.machines:read_pickled", *arguments)))
