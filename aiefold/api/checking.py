"""Running a design without data. Importing this loads no MLIR."""

import pickle

from aiefold.api.isolation import call_with_mlir, is_in_process
from aiefold.api.sources import Bindings, Source, by_label, contents
from aiefold.model.findings import Report
from aiefold.model.machine import Machine
from aiefold.sim.host import Watcher, simulate


def check(
    design: Source,
    *,
    bind: Bindings | None = None,
    sequence: str | None = None,
    watcher: Watcher | None = None,
) -> Report:
    """The faults and hangs of each runtime sequence, or of one. The report is true only if the design is sound.

    `watcher` is given a function that tells, from any thread, which share of a sequence is done.
    """
    machines = machines_of(contents(design), bind, sequence, just_one=False)
    reports = (simulate(machine, watcher=watcher) for machine in machines)
    return Report(list(dict.fromkeys(finding for report in reports for finding in report.findings)))


def machines_of(
    design: tuple[bytes, str], bind: Bindings | None, wanted: str | None, *, just_one: bool
) -> list[Machine]:
    arguments = (*design, by_label(bind), wanted, just_one)
    if is_in_process():
        return list(call_with_mlir("machines:read", *arguments))
    return list(map(pickle.loads, call_with_mlir("machines:read_pickled", *arguments)))
