"""Running a design without data. Importing this loads no MLIR."""

import pickle

from aiefold.analysis.check.design import check_design
from aiefold.api.isolation import call_with_mlir, is_in_process
from aiefold.api.sources import Bindings, Source, by_label, contents
from aiefold.model.findings import Report
from aiefold.model.machine import Machine
from aiefold.model.stages import HostSequence
from aiefold.sim.host import Watcher


def check(
    design: Source,
    *,
    bind: Bindings | None = None,
    sequence: str | None = None,
    strict: bool = False,
    watcher: Watcher | None = None,
) -> Report:
    """The faults and hangs of each runtime sequence, or of one.

    The report is true if the design is sound, or has only warnings and `strict` is off. `watcher` is given a function
    that tells, from any thread, which share of a sequence is done.
    """
    return Report(check_design(sequences_of(contents(design), bind, sequence), watcher), strict)


def sequences_of(
    design: tuple[bytes, str],
    bind: Bindings | None,
    wanted: str | None,
    *,
    just_one: bool = False,
    follows_loads: bool = True,
) -> list[HostSequence]:
    arguments = (*design, by_label(bind), wanted, just_one, follows_loads)
    if is_in_process():
        return list(call_with_mlir("host_sequences:read", *arguments))
    return list(pickle.loads(call_with_mlir("host_sequences:read_pickled", *arguments)))


def machine_of(design: tuple[bytes, str], bind: Bindings | None, wanted: str | None) -> Machine:
    """One sequence on its own device, as an xclbin holds that."""
    return sequences_of(design, bind, wanted, just_one=True, follows_loads=False)[0].stages[0].lowered()
