"""Lowers the runtime sequence to the steps that the simulator plays, and finds what is wrong with each alone."""

from collections.abc import Container, Iterator
from dataclasses import replace
from operator import is_

from aiefold.access.registers import REGISTERS, FieldError, address_of, lock_address, split_address
from aiefold.errors import AiefoldError
from aiefold.model.bd import Bd, Memory, Origin
from aiefold.model.bd_ids import assign_ids
from aiefold.model.findings import Fault, Finding
from aiefold.model.lowering.aiecc_splits import AieccSplits
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.machine import Extent, Port
from aiefold.model.placement import FIRST_SPARE_COLUMN
from aiefold.model.program import Surroundings
from aiefold.model.replay import Slot, next_id, replay_with_ids
from aiefold.model.sequence import (
    S2MM,
    AnyChannel,
    BlockWrite,
    Channel,
    Configure,
    Event,
    Opaque,
    Push,
    RuntimeSequence,
    Task,
    Unplaced,
    UpdateRegister,
    Wait,
    Write,
    on_channels,
)


def add_sequence(
    builder: MachineBuilder, sequence: RuntimeSequence, surroundings: Surroundings, *, unlimited: bool
) -> None:
    machine, before = builder.machine, len(builder.machine.findings)
    machine.arguments = list(surroundings.arguments)
    events, channels = list[Event](), dict[AnyChannel, Origin]()
    homes = builder.placement.homes(surroundings.ports)
    for event in on_channels(sequence.events, lambda channel, _: homes.get(channel, channel)):
        if isinstance(event, Configure | Push | Wait):
            channels.setdefault(event.task.channel if isinstance(event, Configure) else event.channel, event.origin)
        elif isinstance(event, Write | BlockWrite):
            column, row, offset = split_address(event.address)
            if offset < REGISTERS[builder.kind_of((column, row))].memory_bytes:
                builder.check_stated_address(event.origin, Memory("tile", (column, row)), offset)
        elif isinstance(event, Opaque):
            if not event.why_unread:
                continue
            if (write := _as_write(builder, event)) is None:
                return
            event = write
        events.append(event)
    for channel, origin in channels.items():
        _check_channel(builder, channel, origin)
    sequence = sequence._replace(events=events)
    if not unlimited and len(machine.findings) == before:
        splits = AieccSplits(builder, sequence)
        sequence = splits.sequence
        for event in sequence.events:
            _check(builder, event, splits.played_whole)
    # A channel stays unknown, with no finding of its own, where its ObjectFifo has one.
    if len(machine.findings) > before or not all(isinstance(each, Channel) for each in channels):
        return
    try:
        # As mlir-aie gives them, which may be the id of a memcpy that still runs.
        ids = (
            {}
            if unlimited
            else assign_ids(
                sequence,
                spare_memcpys=False,
                name=lambda each: machine.port_name(Port.of(each)),
                release=builder.device.placer_release,
            )
        )
    except AiefoldError as error:
        position = error.position or machine.locate(None)
        machine.findings.append(Finding(Fault.FIELD_RANGE, error.message, position, notes=error.notes))
        return
    machine.events = sequence.events
    steps = replay_with_ids(sequence, ids, static=dict(_static_bds(builder)))
    for update in (step for step in steps if isinstance(step, UpdateRegister)):
        _, row, offset = split_address(update.address)
        if offset < REGISTERS[builder.device.target.kind_of_row(row)].memory_bytes:
            builder.doubt_data(update.origin, "this adds a value that the host puts in the scratchpad")
        else:
            builder.fault(Fault.UNDECIDED, update.origin, "this sets a register from the host's scratchpad")
    machine.steps = [_resolved(builder, step) if isinstance(step, Task) else step for step in steps]


def _static_bds(builder: MachineBuilder) -> Iterator[tuple[Slot, Bd]]:
    """Those with ids. One that iterates is left out, since it goes on from where its channel has left it."""
    for task, port, *_ in builder.device.dmas:
        bds = [bd for bd in task.bds if bd.shape.iteration.size == 1]
        if len(ids := [bd.bd_id for bd in bds if bd.bd_id is not None]) == len(task.chain):
            for at, bd in enumerate(bds):
                yield (*builder.placement.tiles[port.tile], ids[at]), bd._replace(next_bd_id=next_id(task, ids, at))


def _as_write(builder: MachineBuilder, event: Opaque) -> Write | None:
    """None, and a finding, for an op that cannot be run."""
    target, placement = event.target, builder.placement
    # After the load of a PDI, an op may name a buffer of a device that is no longer there.
    is_here = isinstance(target, Unplaced) and (target.name in placement.buffers or target.name in placement.locks)
    if not isinstance(target, Unplaced) or not is_here or not isinstance(event.value, tuple):
        builder.fault(Fault.UNDECIDED, event.origin, event.why_unread or event.text)
        return None
    value, mask = event.value
    try:
        if target.offset_bytes is not None:
            memory, start_bits = placement.buffers[target.name]
            assert isinstance(memory.which, tuple)
            return Write(
                event.origin,
                address_of(memory.which[0], memory.which[1], start_bits // 8 + target.offset_bytes),
                value,
                mask,
            )
        tile, number = placement.locks[target.name]
        return Write(event.origin, lock_address(tile, builder.kind_of(tile), number, value), value)
    except FieldError as error:
        builder.fault(Fault.FIELD_RANGE, event.origin, str(error))
        return None


def _check_channel(builder: MachineBuilder, channel: AnyChannel, origin: Origin) -> None:
    if not isinstance(channel, Channel):
        if not builder.machine.findings:
            builder.fault(
                Fault.MALFORMED, origin, f"{channel} is no shim allocation, and no ObjectFifo with a shim end"
            )
        return
    device, kind = builder.device.target, builder.kind_of(channel.tile)
    most = REGISTERS[kind].channels_per_direction
    if channel.column < FIRST_SPARE_COLUMN and not (0 <= channel.column < device.columns and channel.row < device.rows):
        builder.fault(Fault.FIELD_RANGE, origin, f"{device.name} has no tile {channel.tile}")
    # How many channels a tile's ObjectFifos take is not checked.
    elif channel.number not in range(most) and Port.of(channel) not in builder.placement.shim_ends.values():
        builder.fault(
            Fault.FIELD_RANGE, origin, f"this is channel {channel.number}, and a {kind.value} tile has {most}"
        )


def _check(builder: MachineBuilder, event: Event, exempt: Container[object]) -> None:
    if isinstance(event, Configure) and event.task not in exempt and isinstance(channel := event.task.channel, Channel):
        if not event.task.chain:
            builder.fault(Fault.MALFORMED, event.origin, "this task has no descriptor")
        for descriptor in filter(None, (builder.resolved(link, channel.tile) for link in event.task.chain)):
            if descriptor.shape.padding and channel.direction == S2MM:
                builder.fault(Fault.MALFORMED, descriptor.origin, "only an MM2S channel pads")
            elif descriptor.memory.kind == "argument" and channel.row:
                builder.fault(Fault.OUT_OF_REACH, descriptor.origin, "only a shim reaches the host's buffers")
            elif descriptor.memory.kind == "argument":
                builder.check_fields(descriptor, channel.tile, "this transfer")
            else:
                builder.check_in_tile(descriptor, Port.of(channel))
    elif isinstance(event, Push) and isinstance(event.channel, Channel):
        limits = builder.device.target.dmas[builder.kind_of(event.channel.tile)]
        if event.runs > limits.runs_per_push and event.first not in exempt:
            message = f"this runs {event.runs} times, and one push can run {limits.runs_per_push}"
            builder.fault(Fault.FIELD_RANGE, event.origin, message)
        if isinstance(event.first, int) and event.first >= limits.descriptors:
            message = f"this pushes BD {event.first}, and the tile has {limits.descriptors}"
            builder.fault(Fault.FIELD_RANGE, event.origin, message)


def _resolved(builder: MachineBuilder, transfer: Task) -> Task:
    assert isinstance(transfer.channel, Channel)
    machine, port = builder.machine, Port.of(transfer.channel)
    chain = [found for link in transfer.chain if (found := builder.resolved(link, port.tile))]
    if not transfer.chain:
        builder.fault(Fault.MALFORMED, transfer.origin, "this starts a task that has no valid descriptor")
    is_trace = not port.sends and port in machine.trace_ports
    for descriptor in chain:
        runs = None if transfer.loops_to is not None else transfer.runs
        builder.check_bounds(descriptor, runs, _whole_memory(builder, descriptor, is_trace=is_trace))
    is_same = len(chain) == len(transfer.chain) and all(map(is_, chain, transfer.chain))
    return transfer if is_same else replace(transfer, chain=chain)


def _whole_memory(builder: MachineBuilder, descriptor: Bd, *, is_trace: bool) -> Extent | None:
    """None for a host's buffer, which may be larger than its type."""
    machine, memory = builder.machine, descriptor.memory
    if memory.kind == "tile" and isinstance(memory.which, tuple):
        size = machine.memories.setdefault(memory, REGISTERS[builder.kind_of(memory.which)].memory_bytes)
        return Extent(f"the memory of {machine.memory_name(memory)}", 0, 8 * size)
    # By custom, a trace goes into a buffer that the sequence does not declare.
    if not is_trace and (memory.kind != "argument" or all(each.number != memory.which for each in machine.arguments)):
        builder.doubt_data(descriptor.origin, f"{memory} is no argument of the sequence")
    return None
