"""Reads one runtime sequence with its device, and with all that the design says of it."""

from collections.abc import Mapping

from aiefold.dialect_ext.to_model.arguments import arguments_of, bound_values, buffer_numbers
from aiefold.dialect_ext.to_model.callers import aliases_of, element_type, late_call
from aiefold.dialect_ext.to_model.cores import read_cores
from aiefold.dialect_ext.to_model.device import DeviceReader
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.packings import read_packings
from aiefold.dialect_ext.to_model.sequences import OpEvents, SequenceReader, sequence_name
from aiefold.dialect_ext.to_model.value_types import type_of
from aiefold.errors import AiefoldError
from aiefold.model.machine import Argument
from aiefold.model.program import Program, Surroundings


def read_program(entry: EntryPoint, bindings: Mapping[str, int], log: list[OpEvents] | None = None) -> Program:
    """Raises UndecidedError where the sequence's transfers take a value that is not known.

    `log` gets the ops that the events come from.
    """
    design, view, op = entry
    device = DeviceReader(design, view)
    program = Program(design.locate, None, device.model, read_cores=lambda: read_cores(entry, device))
    if op is None:
        return program
    arguments, reader = read_arguments(entry, bindings), SequenceReader(device)
    sequence = reader.read(op, bindings, log)
    values = arguments_of(op)
    numbers = {each.place: each.number for each in arguments}
    surroundings = Surroundings(
        arguments,
        reader.channels.ports,
        reader.channels.packet_senders,
        # A packed weight is in a buffer of its own.
        element_types={each.number: element_type(values[each.place]) for each in arguments if not each.packing},
        aliases=[
            each._replace(first=numbers[each.first], second=numbers[each.second])
            for each in aliases_of(entry)
            if each.first in numbers and each.second in numbers
        ],
        late_call=late_call(entry),
    )
    is_run_again = surroundings.late_call is not None
    return program._replace(
        sequence=sequence,
        surroundings=surroundings,
        read_other_sequences=lambda: _other_sequences(entry, bindings, is_run_again),
    )


def _other_sequences(entry: EntryPoint, bindings: Mapping[str, int], is_run_again: bool) -> list[Program | None]:
    """A pass puts its new sequence beside the old one, under the same name and location."""
    programs: list[Program | None] = []
    for op in entry.device.afresh().sequences:
        is_twin = (
            entry.op is not None and op.location == entry.op.location and sequence_name(op) == sequence_name(entry.op)
        )
        if not is_twin or (is_run_again and op == entry.op):
            try:
                programs.append(read_program(entry._replace(op=op), bindings))
            except AiefoldError:
                programs.append(None)
    return programs


def read_arguments(entry: EntryPoint, bindings: Mapping[str, int]) -> list[Argument]:
    design, device, op = entry
    values, arguments = arguments_of(op), []
    bound, packings = bound_values(design, values, bindings), read_packings(design, op)
    for place, number in buffer_numbers(values, bound, device.releases).items():
        location, type_ = values[place].location, values[place].type
        name, shape = location.name_str if location.is_a_name() else None, type_of(type_).shape
        shape = () if -1 in shape else tuple(type_.shape)
        arguments.append(Argument(name, type_of(type_), number, packings.get(place), place, shape))
    return arguments
