"""Running a design without data. Importing this loads no MLIR."""

import os
import pickle

from aiefold.analysis.check.design import check_design
from aiefold.api.isolation import call_with_mlir, collector_paused, is_in_process
from aiefold.api.sources import Bindings, Source, by_label, contents
from aiefold.errors import AiefoldError, Position, UsageError
from aiefold.lower.stream.container import is_stream
from aiefold.model.findings import Report
from aiefold.model.machine import Machine
from aiefold.model.stages import HostSequence
from aiefold.runtime.compiled.opening import bytes_and_name, is_compiled
from aiefold.sim.host import Watcher


def check(
    design: Source,
    *,
    bind: Bindings | None = None,
    sequence: str | None = None,
    insts: str | os.PathLike[str] | bytes | None = None,
    entry: str | None = None,
    strict: bool = False,
    watcher: Watcher | None = None,
) -> Report:
    """The faults and hangs of each runtime sequence, or of one.

    The design may be aiecc's project folder, an xclbin with its `insts`, or a full ELF, where `entry` picks a kernel.

    The report is true if the design is sound, or has only warnings and `strict` is off. `watcher` is given a function
    that tells, from any thread, which share of a sequence is done.
    """
    file = contents(design)
    if not wants_device(file, insts=insts, entry=entry):
        with collector_paused():
            return Report(check_design(sequences_of(file, bind, sequence), watcher), strict)
    refuse_options("is for a design, as a stream is already one sequence without scalars", bind=bind, sequence=sequence)
    from aiefold.runtime.compiled_check import check_compiled  # A design's check starts sooner without it.

    return Report(
        check_compiled(file, None if insts is None else bytes_and_name(insts, "<insts>"), entry, watcher), strict
    )


def wants_device(file: tuple[bytes, str], **only_then: object) -> bool:
    """Whether this is an xclbin or an ELF, and no design."""
    if is_compiled(*file):
        return True
    if file[0].strip() and is_stream(file[0]):
        message = "this is no design, xclbin or ELF; give an instruction stream to --insts, with its xclbin"
        raise AiefoldError(message, Position(file[1]))
    refuse_options("is for an xclbin or an ELF", **only_then)
    return False


def refuse_options(why: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value != {}:
            raise UsageError(f"--{name} {why}")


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
