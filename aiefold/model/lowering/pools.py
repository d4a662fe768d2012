"""Lowers pools and their endpoints to locks, objects and rings of BDs."""

from collections.abc import Hashable
from math import lcm, prod
from typing import NamedTuple

from aiefold.access import Dims
from aiefold.model.bd import Bd, LocksAndPacket, LockUse, Memory, Shape, static_dims
from aiefold.model.findings import Fault
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.machine import Dma, Extent, FifoPort, LockState, PoolUse, Port
from aiefold.model.pools import Endpoint, Padding, Pool

#: More objects, or descriptors in a ring, than any tile has room for.
_MOST_IN_A_RING = 2**16


class BuiltPool(NamedTuple):
    pool: Pool
    #: Each object's memory, and its first bit there.
    objects: tuple[tuple[Memory, int], ...]
    #: For each segment, the locks that count its free and its full copies, or twice None.
    locks: tuple[tuple[Hashable, Hashable], ...]


def add_pool(builder: MachineBuilder, pool: Pool, *, is_shared: bool = False, is_constant: bool = False) -> BuiltPool:
    """Objects that are sent over and over as they are, `is_constant`, need no locks."""
    machine, placement, name = builder.machine, builder.placement, pool.key[0]
    if not 0 < pool.depth * pool.repeat <= _MOST_IN_A_RING or pool.repeat < 1:
        message = (
            f"{name} has a depth of {pool.depth} and a repeat count of {pool.repeat} at {placement.name(pool.tile)}"
        )
        builder.fault(Fault.MALFORMED, pool.origin, message)
        pool = pool._replace(depth=1, repeat=1)
    size_bytes = -(-pool.elements * max(pool.type.element_bits, 8 * (pool.type.element_bits == 1)) // 8)
    own = () if pool.buffers else tuple(Memory("buffer", (*pool.key, index)) for index in range(pool.depth))
    machine.memories |= dict.fromkeys(own, size_bytes)
    for memory, value in zip(own, pool.initial, strict=False):
        builder.add_contents(pool.origin, value, pool.type, memory, 0)
    if not pool.has_locks:
        builder.doubt_data(pool.origin, f"{name} has no locks, so its data depends on timing")
    filled, locks, own_locks = min(len(pool.initial), pool.depth), list[tuple[Hashable, Hashable]](), 0
    for elements, filler, drainer, stated in pool.segments:
        if stated:
            locks.append((placement.locks[stated[0]], placement.locks[stated[1]]))
        elif is_constant or not pool.has_locks:
            locks.append((None, None))
        else:
            free, full = ((*pool.key, elements.start, state) for state in ("free", "full"))
            machine.locks[free] = LockState(f"room in {drainer}", (pool.depth - filled) * pool.repeat)
            machine.locks[full] = LockState(f"an object of {filler}", filled * pool.repeat)
            locks.append((free, full))
            own_locks += 2
    machine.pools.append(
        PoolUse(pool.origin, *pool.key, placement.tiles[pool.tile], own, size_bytes, own_locks, is_shared)
    )
    objects = [placement.buffers[each] for each in pool.buffers or ()] or [(memory, 0) for memory in own]
    return BuiltPool(pool, tuple(objects), tuple(locks))


def core_port(built: BuiltPool, segment: int = 0, *, drains: bool) -> FifoPort:
    pool, (free, full) = built.pool, built.locks[segment]
    start_bits = pool.segments[segment].elements.start * pool.type.element_bits
    return FifoPort(
        tuple(memory for memory, _ in built.objects),
        *((full, free) if drains else (free, full)),
        pool.repeat,
        tuple((first_bit + start_bits) // 8 for _, first_bit in built.objects),
    )


def add_ring(builder: MachineBuilder, built: BuiltPool, end: Endpoint, name: str | None = None) -> None:
    """`name` is what a chain of causes calls it."""
    pool, bits = built.pool, built.pool.type.element_bits
    one_object = []
    for at, index in enumerate(end.segments):
        elements, (free, full) = pool.segments[index].elements, built.locks[index]
        dims, padding = end.dims[at] if end.dims else (), end.padding[at] if end.padding else ()
        bd = Bd(
            end.origin, built.objects[0][0], elements.start * bits, _shape(builder, end, bits, elements, dims, padding)
        )
        part = "an object" if len(pool.segments) == 1 else "a segment, which is what its dimensions apply to"
        check_bd(builder, bd, end, Extent(part, elements.start * bits, len(elements) * bits))
        # The filling end takes an object for all its repeats at once.
        count, takes, gives = (1, full, free) if end.drains else (pool.repeat, free, full)
        locks = LocksAndPacket(None, LockUse(takes, -count), LockUse(gives, count))
        one_object.append(bd._replace(locks_and_packet=locks) if free else bd)
    copies = pool.repeat if end.drains else 1
    # From 1.4.3 on each segment is repeated by itself. Before, whole objects were meant to be.
    by_segment = builder.device.has_pools_lowering is not False
    in_order, ring = [bd for bd in one_object for _ in range(copies)] if by_segment else one_object * copies, []
    for turn in range(lcm(pool.depth, len(end.turns) or 1)):
        memory, first_bit = built.objects[turn % pool.depth]
        packet = (0, end.turns.index(end.turns[turn % len(end.turns)])) if end.turns else end.packet
        ring += [
            bd._replace(
                memory=memory,
                offset_bits=first_bit + bd.offset_bits,
                base_bits=first_bit,
                locks_and_packet=bd.locks_and_packet._replace(packet=packet),
            )
            for bd in in_order
        ]
    object_bytes = sum(each.shape.length for each in one_object) * bits // 8
    port, loops_to = port_of(builder, end), None if end.rounds else 0
    # The queue's repeat count serves for the copies of a lone BD.
    shared = copies if len(ring) == copies and not end.rounds else 1
    builder.machine.dmas.append(
        Dma(end.origin, port, tuple(ring), loops_to, end.rounds or 1, end.pad_value, name, object_bytes, shared)
    )


def port_of(builder: MachineBuilder, end: Endpoint) -> Port:
    tile = builder.placement.tiles[end.tile]
    if end.bundle == "Core" or end.is_allocated:
        return Port(tile, end.bundle or "", end.channel, end.drains)
    return builder.placement.shim_ends.get(end.key) or Port(tile, "DMA", end.key, end.drains)


def check_bd(builder: MachineBuilder, bd: Bd, end: Endpoint, within: Extent) -> None:
    builder.check_fields(bd, builder.placement.tiles[end.tile], f"{end.key[0]} at {builder.placement.name(end.tile)}")
    builder.check_bounds(bd, None, within)


def _shape(builder: MachineBuilder, end: Endpoint, bits: int, elements: range, dims: Dims, padding: Padding) -> Shape:
    if dims and any(map(any, padding)):
        padded = prod(dim.size + sum(pad) for dim, pad in zip(dims, padding, strict=False))
        return Shape(
            bits, max(len(elements), end.padded_elements) if end.padded_elements else padded, dims, padding=padding
        )
    dimensions = builder.device.target.dmas[builder.placement.kind(end.tile)].dimensions
    return Shape(bits, len(elements), static_dims(dims, bits, len(elements), dimensions))
