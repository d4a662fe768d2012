"""What a design states at the level of the hardware: buffers, locks, flows, cascades and static DMAs."""

import re

from aiefold.access import TileKind
from aiefold.access.registers import LOCK_MOST, REGISTERS
from aiefold.model.device import StaticDma
from aiefold.model.findings import Fault
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.machine import Dma, Extent, LockState, Route

#: How mlir-aie names the locks that it makes for an ObjectFifo.
_OF_A_FIFO = re.compile(r"_(prod|cons)_lock_\d+$")


def add_buffers_and_locks(builder: MachineBuilder) -> None:
    machine, placement = builder.machine, builder.placement
    for buffer in builder.device.buffers:
        (memory, start_bits), size = placement.buffers[buffer.name], buffer.type.size_bytes
        least = 0 if buffer.tile is None else REGISTERS[placement.kind(buffer.tile)].memory_bytes
        machine.memories[memory] = max(machine.memories.get(memory, least), start_bits // 8 + size)
        machine.buffers[memory].append(Extent(buffer.label or "its buffer", start_bits, 8 * size))
        if buffer.address is not None:
            machine.stated_addresses.add((memory, start_bits // 8))
        if buffer.initial:
            builder.add_contents(buffer.origin, buffer.initial, buffer.type, memory, start_bits // 8)
    for lock in builder.device.locks:
        key = placement.locks[lock.name]
        name = lock.label or f"{key[1]} of {placement.name(lock.tile)}"
        has_stated_id = lock.number is not None and not _OF_A_FIFO.search(name)
        machine.locks[key] = LockState(f"the lock {name}", lock.initial, LOCK_MOST, has_stated_id)
        if not 0 <= lock.initial <= LOCK_MOST:
            message = f"this starts at {lock.initial}, but a lock holds 0 to {LOCK_MOST}"
            builder.fault(Fault.LOCK_RANGE, lock.origin, message)


def add_routes(builder: MachineBuilder) -> None:
    machine, placement = builder.machine, builder.placement
    machine.names = {port: name for name, port in placement.allocations.items()}
    machine.routes = [
        Route(placement.port(source), placement.port(target), flow.packet, flow.keeps_header)
        for flow in builder.device.flows
        for source in flow.sources
        for target in flow.targets
    ]
    _doubt_control_packets(builder)
    for _, source, target in builder.device.cascades:
        column, row = placement.tiles[source]
        machine.cascades[column, row] = (
            placement.tiles[target] if isinstance(target, int) else (column + target[0], row + target[1])
        )


def _doubt_control_packets(builder: MachineBuilder) -> None:
    device = builder.device
    unplaced = {each.tile for each in device.buffers if each.address is None}
    unplaced |= {end.tile for fifo in device.fifos.values() for end in fifo.ends}
    for flow in device.flows:
        if any(port.bundle == "TileControl" and port.tile in unplaced for port in flow.targets):
            message = "control packets name addresses that aiecc has yet to give out; run its lowered design"
            builder.doubt_data(flow.origin, message)


def add_dma(builder: MachineBuilder, dma: StaticDma) -> None:
    if dma.port.number is None or not dma.is_in_order:
        builder.fault(Fault.UNDECIDED, dma.task.origin, "aiefold follows only numbered channels that work in order")
        return
    port = builder.placement.port(dma.port)
    chain = tuple(bd for link in dma.task.chain if (bd := builder.resolved(link, port.tile)))
    for bd in chain:
        builder.check_in_tile(bd, port)
    sizes = {each.length_bytes * bool(each.locks_and_packet.release) for each in chain}
    name = f"{port.name_in_tile} of {builder.placement.name(dma.port.tile)}"
    object_bytes = (sizes.pop() or None) if len(sizes) == 1 else None
    builder.machine.dmas.append(
        Dma(dma.task.origin, port, chain, dma.task.loops_to, dma.task.runs, dma.pad_value, name, object_bytes)
    )
    if builder.kind_of(port.tile) is TileKind.SHIM:
        builder.doubt_data(dma.task.origin, "an external buffer is no argument of the sequence")
