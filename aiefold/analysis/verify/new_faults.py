"""What keeps a design from replacing another although both move the same data, and shows without a run."""

from collections.abc import Iterator
from itertools import zip_longest

from aiefold.errors import Diagnostic
from aiefold.model.device import DeviceModel
from aiefold.model.findings import Finding
from aiefold.model.program import Program


def new_faults(first: Program, second: Program) -> Iterator[Diagnostic]:
    if first.surroundings and second.surroundings:
        for old, new in zip_longest(first.surroundings.arguments, second.surroundings.arguments):
            # A packed weight has a type of its own.
            if not (old and new and (old.type == new.type or old.packing or new.packing)):
                had, has = (f"{each.label} of {each.type}" if each else "no such buffer" for each in (old, new))
                message = f"the host must pass other buffers: the first takes {had}, and the second {has}"
                yield Diagnostic(message, second.locate(None))
    if first.device and second.device and _dimensions(first.device) != _dimensions(second.device):
        found = _faults_of_device(second)
        known = {each.code for each in _faults_of_device(first)} if found else ()
        yield from (Diagnostic(each.message, each.position) for each in found if each.code not in known)


def _dimensions(device: DeviceModel) -> list[object]:
    of_fifos = (end.dims for fifo in device.fifos.values() for end in fifo.ends)
    return [*of_fifos, *(bd.shape for dma in device.dmas for bd in dma.task.bds)]


def _faults_of_device(program: Program) -> list[Finding]:
    from aiefold.model.lowering.program import lower  # Most comparisons start sooner without it.

    findings = lower(program._replace(sequence=None, read_cores=list)).findings
    return [each for each in findings if each.severity == "error"]
