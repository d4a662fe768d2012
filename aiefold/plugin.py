"""All that a plugin needs to import, beside `mlir`. These names stay when the package's layout changes."""

from mlir import ir

from aiefold.access import Dim, Pattern
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.program import read_program
from aiefold.dialect_ext.views.device import DeviceView, devices_at
from aiefold.dialect_ext.views.dma_bd import BdView
from aiefold.dialect_ext.views.fifo import FifoView
from aiefold.dialect_ext.views.memcpy import MemcpyView
from aiefold.errors import UndecidedError
from aiefold.model.bd import Unreadable
from aiefold.model.replay import replay
from aiefold.model.sequence import Task
from aiefold.passes.base import Pass
from aiefold.passes.bindings import for_a_pipeline
from aiefold.passes.registry import Registry

__all__ = [
    "BdView",
    "Design",
    "DeviceView",
    "Dim",
    "FifoView",
    "MemcpyView",
    "Pass",
    "Pattern",
    "Registry",
    "Task",
    "devices_of",
    "transfers_of",
]


def devices_of(op: ir.Operation, design: Design) -> list[DeviceView]:
    """The devices in the op, or the one around it, whose limits aiefold knows."""
    return [device for device, _ in devices_at(op, design.releases)]


def transfers_of(sequence: ir.Operation, design: Design) -> list[Task]:
    """Each push of one of a device's `sequences`, in order, with its loops unrolled. Refuses one that is not known."""
    [device] = devices_of(sequence, design)
    program = read_program(EntryPoint(design, device, sequence), {})
    program.require_understood()
    assert program.sequence is not None
    tasks = [step for step in replay(program.sequence) if isinstance(step, Task)]
    for bd in (each for task in tasks for each in task.chain if isinstance(each, Unreadable)):
        raise UndecidedError(f"cannot read this transfer: {for_a_pipeline(bd.why)}", program.locate(bd.origin))
    return tasks
