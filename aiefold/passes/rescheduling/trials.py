"""Tries a sequence on the dataflow engine, in a copy of its device."""

from functools import cached_property

from mlir import ir

from aiefold.analysis.dataflow.findings import Fault, Finding, Report
from aiefold.analysis.dataflow.host import simulate
from aiefold.analysis.dataflow.machine import Machine
from aiefold.analysis.dataflow.timeline import Timeline, timeline_of
from aiefold.analysis.reading.machine.whole import read_machine
from aiefold.analysis.reading.programs import Entry
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.views.device import DeviceView


class Trial:
    def __init__(self, design: Design, device: DeviceView, sequence: ir.Operation) -> None:
        self._design = design
        self._device = device
        self._sequence = sequence

    def _machine(self, *, unlimited: bool) -> Machine:
        device = self._device
        index = device.afresh().sequences.index(self._sequence)
        copy = DeviceView(device.op.clone(ip=False).operation, device.model, device.releases)
        return read_machine(Entry(self._design, copy, copy.sequences[index]), {}, unlimited=unlimited)

    @cached_property
    def report(self) -> Report:
        return simulate(self._machine(unlimited=False))

    @cached_property
    def timeline(self) -> Timeline | None:
        return timeline_of(self._machine(unlimited=True))

    def worse_than(self, earlier: "Trial") -> Finding | None:
        """A finding of a kind that the earlier sequence did not have, or a race, since an old one would hide a new."""
        known = {(each.code, each.severity) for each in earlier.report.findings if each.code is not Fault.HOST_RACE}
        return next((each for each in self.report.findings if (each.code, each.severity) not in known), None)
