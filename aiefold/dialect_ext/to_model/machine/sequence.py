"""Reads the runtime sequence for the engine, and finds what is wrong with each of its transfers alone."""

from collections.abc import Mapping
from dataclasses import replace

from mlir import ir

from aiefold.access.registers import REGISTERS
from aiefold.dialect_ext.syntax.releases import until
from aiefold.dialect_ext.to_model.arguments import arguments_of, bound_values, buffer_numbers
from aiefold.dialect_ext.to_model.machine.context import Reading
from aiefold.dialect_ext.to_model.machine.physical import check_in_tile
from aiefold.dialect_ext.to_model.machine.placing import FIRST_SPARE_COLUMN
from aiefold.dialect_ext.to_model.machine.values import size_bytes, type_of
from aiefold.dialect_ext.to_model.packings import read_packings
from aiefold.dialect_ext.to_model.sequences import read_sequence
from aiefold.model.bd import Bd, Memory, Origin
from aiefold.model.bd_ids import assign_ids
from aiefold.model.bd_splitting import split_oversized
from aiefold.model.findings import Fault, undecided
from aiefold.model.machine import Argument, Extent, Port
from aiefold.model.replay import replay_with_ids
from aiefold.model.sequence import AnyChannel, Channel, Configure, Event, Push, RuntimeSequence, Task, on_channels


def read_steps(
    reading: Reading, op: ir.Operation, bindings: Mapping[str, int], shims: Mapping[str, Channel], *, unlimited: bool
) -> None:
    """`shims` has the channel of each ObjectFifo. Raises AiefoldError as reading a sequence does."""
    machine = reading.machine
    _read_arguments(reading, op, bindings)
    sequence = read_sequence(reading.design, reading.device, op, bindings)
    before = len(machine.findings)
    sequence = sequence._replace(events=_on_channels(reading, sequence, shims))
    if not unlimited and len(machine.findings) == before:
        sequence = split_oversized(sequence)
        for event in sequence.events:
            _check(reading, event)
    # A channel stays unknown, with no finding of its own, where its ObjectFifo has one.
    used = (event.channel for event in sequence.events if isinstance(event, Push))
    if len(machine.findings) > before or (before and not all(isinstance(each, Channel) for each in used)):
        return
    # As mlir-aie gives them, which may be the id of a memcpy that still runs.
    steps = replay_with_ids(sequence, {} if unlimited else assign_ids(sequence, spare_memcpys=False))
    machine.steps = [_resolved(reading, step) if isinstance(step, Task) else step for step in steps]


def _read_arguments(reading: Reading, op: ir.Operation, bindings: Mapping[str, int]) -> None:
    arguments = arguments_of(op)
    bound = bound_values(reading.design, arguments, bindings)
    packings = read_packings(reading.design, op)
    for index, number in buffer_numbers(arguments, bound, reading.device.releases).items():
        location, type_ = arguments[index].location, type_of(arguments[index].type)
        name = location.name_str if location.is_a_name() else None
        reading.machine.arguments.append(Argument(name, type_, number, packings.get(index)))
        if -1 not in type_.shape:
            extent = Extent(f"%{name}" if name else f"argument {index}", 0, 8 * size_bytes(type_))
            reading.machine.buffers[Memory("argument", number)].append(extent)


def _on_channels(reading: Reading, sequence: RuntimeSequence, shims: Mapping[str, Channel]) -> list[Event]:
    device, known = reading.device.model, dict[AnyChannel, AnyChannel]()

    def placed(channel: AnyChannel, origin: Origin) -> AnyChannel:
        if channel in known:
            return known[channel]
        if not isinstance(channel, Channel):
            known[channel] = shims.get(channel.name.removesuffix("_shim_alloc")) or shims.get(channel.name) or channel
            if known[channel] is channel and not reading.machine.findings:
                reading.fault(
                    Fault.MALFORMED, origin, f"{channel} is no shim allocation, and no ObjectFifo with a shim end"
                )
            return known[channel]
        kind = device.kind_of_row(channel.row)
        if channel.column < FIRST_SPARE_COLUMN and not (
            0 <= channel.column < device.columns and channel.row < device.rows
        ):
            reading.fault(Fault.FIELD_RANGE, origin, f"{device.name} has no tile {channel.tile}")
        elif channel.number not in range(most := REGISTERS[kind].channels_per_direction):
            reading.fault(
                Fault.FIELD_RANGE, origin, f"this is channel {channel.number}, and a {kind.value} tile has {most}"
            )
        return known.setdefault(channel, channel)

    return list(on_channels(sequence.events, placed))


def _check(reading: Reading, event: Event) -> None:
    if isinstance(event, Configure) and isinstance(channel := event.task.channel, Channel):
        for descriptor in filter(None, (reading.resolved(link, channel.tile) for link in event.task.chain)):
            if descriptor.memory.kind == "argument":
                reading.check_fields(descriptor, channel.tile, "this transfer")
            else:
                check_in_tile(reading, descriptor, Port.of(channel))
    elif isinstance(event, Push) and isinstance(event.channel, Channel):
        limits = reading.device.model.dmas[reading.kind_of(event.channel.tile)]
        # From 1.4.4 on, aiecc makes several pushes of a task that runs longer.
        is_split = not isinstance(event.first, int) and not reading.device.releases & until("1.4.3")
        if event.runs > limits.runs_per_push and not is_split:
            message = f"this runs {event.runs} times, and one push can run {limits.runs_per_push}"
            reading.fault(Fault.FIELD_RANGE, event.origin, message)
        if isinstance(event.first, int) and event.first >= limits.descriptors:
            message = f"this pushes BD {event.first}, and the tile has {limits.descriptors}"
            reading.fault(Fault.FIELD_RANGE, event.origin, message)


def _resolved(reading: Reading, transfer: Task) -> Task:
    assert isinstance(transfer.channel, Channel)
    machine, port = reading.machine, Port.of(transfer.channel)
    chain = [found for link in transfer.chain if (found := reading.resolved(link, port.tile))]
    if not transfer.chain:
        reading.fault(Fault.MALFORMED, transfer.origin, "this starts a task that has no valid descriptor")
    # By custom, a trace goes behind the end of an output or into a buffer that the sequence does not declare.
    is_trace = not port.sends and any(each.target == port and each.source.bundle == "Trace" for each in machine.routes)
    for descriptor in () if is_trace else chain:
        runs = None if transfer.loops_to is not None else transfer.runs
        reading.check_bounds(descriptor, runs, _whole_memory(reading, descriptor))
    return replace(transfer, chain=chain)


def _whole_memory(reading: Reading, descriptor: Bd) -> Extent | None:
    machine, memory = reading.machine, descriptor.memory
    if memory.kind == "tile" and isinstance(memory.which, tuple):
        size = machine.memories.setdefault(memory, REGISTERS[reading.kind_of(memory.which)].memory_bytes)
        return Extent(f"the memory of {memory}", 0, 8 * size)
    if memory.kind != "argument" or all(each.number != memory.which for each in machine.arguments):
        finding = undecided(f"{memory} is no argument of the sequence", machine.locate(descriptor.origin))
        machine.data_doubts.append(finding)
        return None
    return next(iter(reading.machine.buffers[memory]), None)
