"""A sequence as it stands in the design, or as a pass tries it. Each is read once, however many steps ask."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.program import read_program
from aiefold.dialect_ext.to_model.sequences import OpEvents
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.errors import AiefoldError, UndecidedError
from aiefold.lower.schedule.items import Action
from aiefold.model.program import Program
from aiefold.passes.rescheduling.read_items import ItemSequence, read_items
from aiefold.passes.rescheduling.write_sequence import write_sequence
from aiefold.sim.ordering.trace import Trace


class SequenceVersion:
    def __init__(self, design: Design, device: DeviceView, op: ir.Operation) -> None:
        self.design, self.device, self.op = design, device.afresh(), op
        #: If the scheduler has written this version and the proof has taken it: the trace that they went by.
        self.trace: Trace | None = None
        self._log: list[OpEvents] = []

    @cached_property
    def program(self) -> Program:
        self._log.clear()
        return read_program(EntryPoint(self.design, self.device, self.op), {}, self._log)

    @cached_property
    def read(self) -> ItemSequence:
        """Raises UndecidedError for a sequence that cannot be written anew."""
        if len(self.op.regions[0].blocks) > 1 or self.device.has_raw_descriptors:
            position = self.design.locate(self.op.location)
            raise UndecidedError("it branches, or works on descriptors' registers", position)
        try:
            program = self.program
        except AiefoldError as error:
            raise UndecidedError(error.message, error.position) from None
        return read_items(program, self._log, self.device, self.op)

    @cached_property
    def time_us(self) -> float | None:
        """Predicted, if it can be run as it is."""
        from aiefold.sim.timing.launch import predicted_time  # Only `--aiefold-optimize` asks.

        with suppress(AiefoldError):
            return time if isinstance(time := predicted_time(self.program), float) else None
        return None

    def rewritten(self, actions: Sequence[Action]) -> "SequenceVersion":
        """It stands beside this one, until one of the two is erased."""
        new = SequenceVersion(self.design, self.device, write_sequence(self.op, actions, self.read.spelling))
        new.device.children.remove(self.op)
        return new
