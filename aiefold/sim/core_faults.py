"""Turns an exception in a core's program or a DMA channel into a finding at the op that caused it."""

import traceback

from aiefold.errors import AiefoldError
from aiefold.model.bd import Origin
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.op_kinds import FloatOp, IntegerOp, Kind, MemoryOp, VectorOp
from aiefold.model.stall import NOWHERE, Stall
from aiefold.sim.core import KernelError, KernelFaultError
from aiefold.sim.core_compiler import CannotRunError, op_at
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.semaphores import LockRangeError
from aiefold.sim.tile_array import TileArray


def finding_of(error: Exception, array: TileArray) -> Finding | None:
    """None if the exception is not the design's fault."""
    origin: Origin = None
    op, core = None, NOWHERE
    for frame, line in traceback.walk_tb(error.__traceback__):
        if found := op_at(frame, line):
            op, origin = found, found.origin
            core = frame.f_globals["process"].origin
        elif isinstance(channel := frame.f_locals.get("self"), DmaChannel):
            op, origin = None, channel.origin
    position = array.locate(origin)
    if isinstance(error, LockRangeError):
        stall = Stall(
            array.machine.configuration, parts=(core,), activity=array.activity, whole_activity=array.activity
        )
        return Finding(Fault.LOCK_RANGE, str(error), position, stall=stall)
    if op is None:
        return None
    if isinstance(error, KernelFaultError):
        return Finding(Fault.KERNEL_FAULT, str(error), position, notes=error.notes)
    if isinstance(error, KernelError):
        cause = error.__cause__
        message = (
            f"the model of the kernel {error} has raised {type(cause).__name__}: {getattr(cause, 'message', cause)}"
        )
        raise AiefoldError(message, position) from cause
    if isinstance(error, CannotRunError):
        return undecided(str(error), position)
    is_arithmetic = op.kind is Kind.FOR or isinstance(op.kind, IntegerOp | FloatOp)
    is_indexed = op.kind is Kind.FIFO_OBJECT or isinstance(op.kind, MemoryOp | VectorOp)
    if isinstance(error, ZeroDivisionError) or (isinstance(error, ValueError) and is_arithmetic):
        return Finding(Fault.MALFORMED, f"this {op.name} has no defined result: {error}", position)
    if isinstance(error, IndexError | ValueError | TypeError) and is_indexed:
        return Finding(Fault.OUT_OF_BOUNDS, f"this {op.name} is out of bounds: {error}", position)
    return None
