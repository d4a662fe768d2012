"""From a program to its machine."""

from collections.abc import Callable, Sequence
from functools import partial

from aiefold.errors import Position
from aiefold.model.bd import Origin
from aiefold.model.core_code import CoreProgram
from aiefold.model.device import DeviceModel
from aiefold.model.findings import Fault, Finding
from aiefold.model.lowering import physical
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.lowering.cores import lower_core
from aiefold.model.lowering.fifos import FifoLowering
from aiefold.model.lowering.sequence import add_sequence
from aiefold.model.machine import Machine
from aiefold.model.placer import KNOWN_PLACERS
from aiefold.model.program import Program
from aiefold.model.resources.allocation import TileAllocation
from aiefold.model.resources.build_findings import build_findings


def lower(
    program: Program, *, unlimited: bool = False, unread: Finding | None = None, counted: bool = False
) -> Machine:
    """With `unlimited`, transfers need no BD ids and fit whatever they are. `unread` says why there is no sequence.

    With `counted`, the machine also says whether it builds, and what that assumes of the placement.
    """
    assert program.device is not None
    cores, sequence = program.read_cores(), program.sequence
    allocation = lower_array(program.locate, program.device, cores, counted)
    builder, machine = allocation.builder, allocation.builder.machine
    machine.static_bds = allocation.static_bds()
    if counted:
        machine.build_findings += build_findings(allocation, cores, partial(lower_array, program.locate))
    if sequence and program.surroundings:
        # Up to 1.4.3, a task may be given the id of a static BD.
        spared: dict[tuple[int, int], set[int]] = {}
        for column, row, bd_id in () if program.device.placer_release in KNOWN_PLACERS else machine.static_bds:
            if machine.static_bds[column, row, bd_id].is_certain:
                spared.setdefault((column, row), set()).add(bd_id)
        add_sequence(builder, sequence._replace(static_ids=spared), program.surroundings, unlimited=unlimited)
    elif unread:
        machine.findings.append(unread)
    else:
        builder.fault(Fault.UNDECIDED, None, "the design has no runtime sequence, so nothing shows what it must do")
    return machine


def lower_array(
    locate: Callable[[Origin], Position], device: DeviceModel, cores: Sequence[CoreProgram], may_assume: bool
) -> TileAllocation:
    """All but the sequence. With `may_assume`, a placer that is not known is taken to be the newest that is."""
    builder = MachineBuilder(device, locate, may_assume=may_assume)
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
    return TileAllocation(builder)
