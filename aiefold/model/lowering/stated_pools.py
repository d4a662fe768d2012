"""Lowers the pools, endpoints and routes that a design states itself."""

from collections.abc import Iterator

from aiefold.access import TileKind
from aiefold.model.bd import Origin
from aiefold.model.findings import Fault
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.lowering.pools import add_pool, add_ring, core_port, port_of
from aiefold.model.machine import Route
from aiefold.model.pools import Endpoint, Pool
from aiefold.model.reach import reaches
from aiefold.model.switches import PACKET_ID_MASK


def add_stated_pools(builder: MachineBuilder) -> None:
    stated, machine = builder.device.pools, builder.machine
    for faults in (stated.faults, lambda: _misplaced(builder)):
        if found := list(faults()):
            for origin, message in found:
                builder.fault(Fault.MALFORMED, origin, message)
            return
    halfway = [end.origin for end in stated.endpoints.values() if end.is_allocated]
    for origin, message, is_by_hand in stated.unserved():
        if is_by_hand:
            halfway.append(origin)
        else:
            builder.fault(Fault.MALFORMED, origin, message)
    for origin in halfway[:1]:
        message = "this is partly lowered, so aiecc builds it only if it skips its verification of ObjectFifos"
        builder.build_finding(Fault.NEWER_FORM, origin, message)
    for name, pool in stated.pools.items():
        ends = [end for end in stated.endpoints.values() if end.pool == name]
        is_constant = len(pool.initial) == pool.depth and all(end.drains and (end.rounds or 0) > 1 for end in ends)
        built = add_pool(builder, pool, is_constant=is_constant)
        is_link = all(end.bundle for end in ends)
        for end in ends:
            if end.bundle:
                add_ring(builder, built, end, f"the endpoint {end.key[0]}" if is_link else None)
                continue
            machine.fifo_ports[end.key] = core_port(built, end.segments[0], drains=end.drains)
            for index in end.segments[1:]:
                port = core_port(built, index, drains=end.drains)
                machine.fifo_ports[end.key[0], -index] = port._replace(objects=(), offsets_bytes=())
    for route in stated.routes:
        for source in (stated.endpoints[name] for name in route.sources):
            for target in (stated.endpoints[name] for name in route.targets):
                packet = (source.turns.index(target.key), PACKET_ID_MASK) if target.key in source.turns else None
                machine.routes.append(Route(port_of(builder, source), port_of(builder, target), packet))
    for end in (each for each in stated.endpoints.values() if each.bundle):
        machine.names[port_of(builder, end)] = end.fifo or end.key[0]
        if end.bundle not in ("DMA", "Core") or (
            end.bundle == "DMA" and bool(end.pool) != bool(builder.placement.tiles[end.tile][1])
        ):
            builder.fault(Fault.UNDECIDED, end.origin, f"aiefold cannot see what drives {end.key[0]}")


def _misplaced(builder: MachineBuilder) -> Iterator[tuple[Origin, str]]:
    stated, placement = builder.device.pools, builder.placement
    sizes = {buffer.name: buffer.type.size_bytes for buffer in builder.device.buffers}
    for name, pool in stated.pools.items():
        for buffer in pool.buffers or ():
            if sizes.get(buffer, -1) < pool.type.size_bytes:
                yield pool.origin, f"{name} names {buffer}, which is no buffer of {pool.type.size_bytes} bytes"
        for lock in (lock for segment in pool.segments for lock in segment.locks or () if lock not in placement.locks):
            yield pool.origin, f"{name} names {lock}, which is no lock"
    for name, end in stated.endpoints.items():
        if end.pool and not _reaches(builder, end, stated.pools[end.pool]):
            yield end.origin, f"{name} on {placement.name(end.tile)} cannot reach the memory of {end.pool}"
        if end.bundle == "Core" and end.channel is None:
            yield end.origin, f"{name} is a core's stream port, and must say which"


def _reaches(builder: MachineBuilder, end: Endpoint, pool: Pool) -> bool:
    user, home = (builder.placement.tiles[each.tile] for each in (end, pool))
    if home == user or not builder.placement.is_known:
        return True
    return reaches(builder.device.target, user, home) and (not end.bundle or builder.kind_of(home) is TileKind.MEM)
