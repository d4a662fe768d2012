"""From a program to its machine."""

from collections.abc import Hashable, Sequence
from functools import partial

from aiefold.model.core_code import CoreProgram
from aiefold.model.device import DeviceModel
from aiefold.model.findings import Fault, Finding
from aiefold.model.lowering import physical
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.lowering.cores import lower_core
from aiefold.model.lowering.fifos import FifoLowering
from aiefold.model.lowering.sequence import add_sequence
from aiefold.model.machine import Machine
from aiefold.model.program import Program
from aiefold.model.resources.allocation import TileAllocation
from aiefold.model.resources.build_findings import build_findings, tasks_out_of_reach
from aiefold.model.sequence import Opaque, TraceBuffer

#: Lowered devices, with what keeps each from being built.
Arrays = dict[Hashable, tuple[TileAllocation, list[Finding]]]


def lower(
    program: Program,
    *,
    unlimited: bool = False,
    unread: Finding | None = None,
    counted: bool = False,
    may_assume: bool = False,
    arrays: Arrays | None = None,
) -> Machine:
    """With `unlimited`, transfers need no BD ids and fit whatever they are. `unread` says why there is no sequence.

    With `counted`, the machine also says whether it builds. With `may_assume`, a placer that is not known is taken to
    be the newest that is. `arrays` keeps the work that does not depend on the sequence, for the device's other stages.
    """
    assert program.device is not None
    arrays = {} if arrays is None else arrays
    if (key := (id(program.device), _trace_column(program, program.device), may_assume, counted)) not in arrays:
        allocation = lower_array(program, program.device, cores := program.read_cores(), may_assume)
        allocation.builder.machine.static_bds = allocation.static_bds()
        arrays[key] = allocation, build_findings(allocation, cores, partial(lower_array, program)) if counted else []
    allocation, of_array = arrays[key]
    builder, sequence = allocation.builder.fork(), program.sequence
    machine = builder.machine
    if sequence and program.surroundings:
        sequence = sequence._replace(static_ids=allocation.spared_ids())
        add_sequence(builder, sequence, program.surroundings, unlimited=unlimited)
    elif unread:
        machine.findings.append(unread)
    else:
        builder.fault(Fault.UNDECIDED, None, "the design has no runtime sequence, so nothing shows what it must do")
    if counted:
        machine.build_findings += (*of_array, *tasks_out_of_reach(allocation, machine))
    return machine


def lower_array(
    program: Program, device: DeviceModel, cores: Sequence[CoreProgram], may_assume: bool
) -> TileAllocation:
    """All but the sequence. `device` and `cores` stand in for the program's own."""
    builder = MachineBuilder(device, program.locate, may_assume=may_assume)
    physical.add_buffers_and_locks(builder)
    physical.add_routes(builder)
    for dma in device.dmas:
        physical.add_dma(builder, dma)
    fifos = FifoLowering(builder)
    builder.machine.cores = [lower_core(builder, fifos, core) for core in cores]
    fifos.lower()
    for each in device.unread:
        if each.obstacle:
            builder.fault(Fault.UNROUTABLE if each.is_fault else Fault.UNDECIDED, each.origin, each.obstacle)
    return TileAllocation(builder, _trace_column(program, device))


def _trace_column(program: Program, device: DeviceModel) -> int | None:
    events = program.events if device.trace else ()
    traces = (each.value for each in events if isinstance(each, Opaque) and isinstance(each.value, TraceBuffer))
    return next((each.column for each in traces), None)
