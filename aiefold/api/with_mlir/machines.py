"""From bytes to the machines that the dataflow engine runs."""

import io
import pickle
from dataclasses import replace
from functools import partial
from typing import Any

from mlir import ir

from aiefold.api.with_mlir.on_text import design_in
from aiefold.dialect_ext.to_model.arguments import check_all_bind
from aiefold.dialect_ext.to_model.entry_points import entries_of, only_sequence
from aiefold.dialect_ext.to_model.program import read_machine
from aiefold.errors import Position
from aiefold.model.machine import Machine, as_position


def read(data: bytes, name: str, bindings: dict[str, int], wanted: str | None, just_one: bool) -> list[Machine]:
    design = design_in(data, name)
    entries = [only_sequence(design, wanted)] if just_one else entries_of(design, wanted)
    entries = [entry for entry in entries if entry.op is not None] or entries
    check_all_bind([entry.op for entry in entries if entry.op], bindings)
    return [read_machine(entry, bindings) for entry in entries]


def read_pickled(data: bytes, name: str, *options: Any) -> list[bytes]:
    """For another process, which gets a position in the place of each of MLIR's locations."""
    return [_pickled(machine, name) for machine in read(data, name, *options)]


def _pickled(machine: Machine, name: str) -> bytes:
    file = io.BytesIO()
    pickler = pickle.Pickler(file)
    pickler.dispatch_table = {ir.Location: lambda location: (Position, tuple(machine.locate(location)))}
    pickler.dump(replace(machine, locate=partial(as_position, name)))
    return file.getvalue()
