"""From bytes to the sequences that a host can launch."""

import io
import pickle
from functools import partial
from types import MethodType
from typing import Any

from mlir import ir

from aiefold.api.with_mlir.reading import design_in
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.arguments import check_all_bind, parameter_names
from aiefold.dialect_ext.to_model.callers import is_called
from aiefold.dialect_ext.to_model.entry_points import EntryPoint, entries_of, only_one
from aiefold.dialect_ext.to_model.sequences import sequence_name
from aiefold.dialect_ext.to_model.stages import StageReader
from aiefold.dialect_ext.verifier.design import refusals
from aiefold.errors import Position
from aiefold.model.machine import as_position
from aiefold.model.stages import HostSequence


def read(
    data: bytes, name: str, bindings: dict[str, int], wanted: str | None, just_one: bool, follows_loads: bool
) -> list[HostSequence]:
    """Those that are wanted, and the others of their devices."""
    design = design_in(data, name)
    everything, chosen = entries_of(design, to_run=True), entries_of(design, wanted, to_run=True)
    chosen = [each for each in chosen if each.op is not None] or chosen[: 1 if just_one else None]
    if follows_loads:
        chosen = [each for each in chosen if not is_called(each)] or chosen
    if just_one:
        chosen = [only_one(design, chosen)]
    check_all_bind([entry.op for entry in chosen if entry.op], bindings, parameter_names(design))
    reader, names = StageReader(design, bindings), {entry.name for entry in chosen}

    def is_read(entry: EntryPoint) -> bool:
        return any(entry.device.op == each.device.op for each in chosen) and (follows_loads or entry.name in names)

    sequences = [
        HostSequence(
            sequence_name(entry.op) if entry.op else entry.name,
            entry.op and entry.op.location,
            reader.read(entry, follows_loads=follows_loads),
            entry.name in names,
            id(entry.device),
        )
        for entry in filter(is_read, everything)
    ]
    if just_one:
        return sequences
    # aiecc builds every device, also one that no sequence runs on.
    used = {stage.device for each in sequences for stage in each.stages}
    idle = (each for each in everything if wanted is None and each.op is None and each.device.name not in used)
    others = [HostSequence(each.name, None, reader.read(each), False, id(each.device)) for each in idle]
    return [sequences[0]._replace(refusals=tuple(refusals(design))), *sequences[1:], *others]


def read_pickled(data: bytes, name: str, *options: Any) -> bytes:
    sequences, file = read(data, name, *options), io.BytesIO()
    _WithoutMlir(file, sequences[0].stages[0].program.locate, name).dump(sequences)
    return file.getvalue()


class _WithoutMlir(pickle.Pickler):
    """For another process, which gets a position in the place of each of MLIR's locations."""

    def __init__(self, file: io.BytesIO, locate: Any, name: str) -> None:
        super().__init__(file)
        self._locate, self._name = locate, name

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ir.Location):
            return Position, tuple(self._locate(thing))
        if isinstance(thing, ir.Value):
            return object, ()
        if isinstance(thing, MethodType) and isinstance(thing.__self__, Design):
            return partial, (as_position, self._name)
        # Only cores are read late.
        return (partial, (list, thing())) if isinstance(thing, partial) else NotImplemented
