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
from aiefold.model.replay import replay
from aiefold.model.sequence import Task
from aiefold.passes.base import Pass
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
    """Each push of one of a device's `sequences`, in order, with its loops unrolled."""
    [device] = devices_of(sequence, design)
    program = read_program(EntryPoint(design, device, sequence), {})
    program.require_understood()
    assert program.sequence is not None
    return [step for step in replay(program.sequence) if isinstance(step, Task)]
