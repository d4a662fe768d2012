"""From a program to its machine."""

from aiefold.model.findings import Fault, Finding
from aiefold.model.lowering import physical
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.lowering.cores import lower_core
from aiefold.model.lowering.fifos import FifoLowering
from aiefold.model.lowering.sequence import add_sequence
from aiefold.model.machine import Machine
from aiefold.model.program import Program


def lower(program: Program, *, unlimited: bool = False, unread: Finding | None = None) -> Machine:
    """With `unlimited`, transfers need no BD ids and fit whatever they are. `unread` says why there is no sequence."""
    assert program.device is not None
    builder = MachineBuilder(program.device, program.locate)
    physical.add_buffers_and_locks(builder)
    physical.add_routes(builder)
    for dma in program.device.dmas:
        physical.add_dma(builder, dma)
    fifos = FifoLowering(builder)
    builder.machine.cores = [lower_core(builder, fifos, core) for core in program.read_cores()]
    fifos.lower()
    for each in program.device.unread:
        if each.obstacle:
            builder.fault(Fault.UNDECIDED, each.origin, each.obstacle)
    if program.sequence and program.surroundings:
        add_sequence(builder, program.sequence, program.surroundings, unlimited=unlimited)
    elif unread:
        builder.machine.findings.append(unread)
    else:
        builder.fault(Fault.UNDECIDED, None, "the design has no runtime sequence, so nothing shows what it must do")
    return builder.machine
