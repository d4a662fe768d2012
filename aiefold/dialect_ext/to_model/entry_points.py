"""Finds the sequences of a design, and reads each with its device."""

from typing import NamedTuple

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.sequences import sequence_name
from aiefold.dialect_ext.views.device import DeviceView, devices_at
from aiefold.errors import AiefoldError, Position


class EntryPoint(NamedTuple):
    """One runtime sequence, or a device that has none."""

    design: Design
    device: DeviceView
    op: ir.Operation | None

    @property
    def name(self) -> str:
        return self.device.name if self.op is None else f"{self.device.name}:{sequence_name(self.op)}"

    def copy(self) -> "EntryPoint":
        """In a copy of the device, for a reader that changes it."""
        device = self.device.afresh()
        copy = DeviceView(device.op.clone(ip=False).operation, device.model, device.releases)
        return EntryPoint(self.design, copy, self.op and copy.sequences[device.sequences.index(self.op)])


def entries_of(design: Design, wanted: str | None = None, *, to_run: bool = False) -> list[EntryPoint]:
    """`wanted` is the name of a sequence, of a device, or `device:sequence`."""
    devices = [device for device, _ in devices_at(design.module, design.releases, to_run=to_run)]
    entries = [EntryPoint(design, device, op) for device in devices for op in device.sequences or [None]]
    whole = Position(design.source.name)
    if not entries:
        known = "tiles aiefold knows (npu1, npu2, npu3, xcve)" if to_run else "DMAs aiefold knows (npu1, npu2, xcve)"
        raise AiefoldError(f"there is no aie.device of a kind whose {known}", whole)
    if wanted is None:
        return entries
    chosen = [entry for entry in entries if wanted.removeprefix("@") in (entry.name, *entry.name.split(":"))]
    if not chosen:
        raise AiefoldError(f"there is no sequence '{wanted}' (there are: {_names(entries)})", whole)
    return chosen


def only_sequence(design: Design, wanted: str | None, *, to_run: bool = False) -> EntryPoint:
    entries = entries_of(design, wanted, to_run=to_run)
    return only_one(design, [entry for entry in entries if entry.op is not None] or entries[:1])


def only_one(design: Design, entries: list[EntryPoint]) -> EntryPoint:
    if len(entries) > 1:
        message = f"there are several sequences; choose one with --sequence: {_names(entries)}"
        raise AiefoldError(message, Position(design.source.name))
    return entries[0]


def _names(entries: list[EntryPoint]) -> str:
    return ", ".join(entry.name for entry in entries)
