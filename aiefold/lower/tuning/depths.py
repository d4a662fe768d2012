"""Other depths for ObjectFifos: deeper where something stalls, and shallower to make room."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple

from aiefold.access import TileKind
from aiefold.model.core_code import every_op
from aiefold.model.device import DeviceModel, Fifo
from aiefold.model.lowering.program import lower_array
from aiefold.model.machine import Machine, Place, PoolUse, counts_room
from aiefold.model.op_kinds import Kind
from aiefold.model.pools import EndKey
from aiefold.model.program import Program
from aiefold.model.resources.budgets import Budgets, Resource
from aiefold.model.resources.build_findings import budgets_of
from aiefold.model.resources.depths import with_depth
from aiefold.model.resources.memory_layout import largest_gap
from aiefold.sim.timing.clocking import breakdown, total_time
from aiefold.sim.timing.event_log import TAKE, EventLog
from aiefold.sim.timing.launch import TimedStage

#: Each step to make room lowers the design again.
_MOST_STEPS = 3
#: The kinds of stalled pools that are tried by themselves, and how many more objects a pool may get.
_MOST_STALLED, _MORE_OBJECTS = 2, (1, 2, 4, 8)
#: Memory is not spent for less than this share of the time.
_COST_OF_AN_OBJECT = 0.01
#: Left in one piece for a kernel's static data, which cannot be seen. mlir-aie's lookup tables take about 5 KB.
_KERNEL_DATA_BYTES = 8192


class Fitting(NamedTuple):
    """What the tiles have room for."""

    #: Those that get the depths that were asked for, and those that give up objects for it.
    deeper: list[Fifo]
    shallower: list[Fifo]


def like_pools(machine: Machine, device: DeviceModel) -> dict[Hashable, list[PoolUse]]:
    """The pools whose depth is free. Those that play one part in several columns gain only together."""
    groups: dict[Hashable, list[PoolUse]] = defaultdict(list)
    for pool in machine.pools:
        fifo, kind = device.fifos.get(pool.name), machine.device.kind_of_row(pool.tile[1])
        # A kernel may keep a sum in the object that its core fills, so their number may change the result.
        is_filled_by_core = pool.is_shared or (kind is TileKind.CORE and pool.at == 0)
        if fifo and pool.locks and not (is_filled_by_core or fifo.initial or fifo.iter_count):
            groups[pool.at > 0, len(pool.objects), pool.object_bytes, kind].append(pool)
    return groups


def rooms_of(log: EventLog, pools: Sequence[PoolUse], device: DeviceModel) -> dict[int, int]:
    """The signals that count these pools' free objects, and what one more object adds to each."""
    keys = {(each.name, each.at) for each in pools}
    return {
        at: device.fifos[lock[0]].repeat if lock[1] == 0 else 1
        for at, lock in enumerate(signal.key for signal in log.signals)
        if isinstance(lock, tuple) and counts_room(lock) and lock[:2] in keys
    }


def deeper(stage: TimedStage, device: DeviceModel, most_us: float) -> list[dict[EndKey, int]]:
    """Depths with which the log is clocked at under `most_us`. The fastest come first, and of those the smallest."""
    log, groups = stage.log, list(like_pools(stage.machine, device).values())
    endless = {signal: _MORE_OBJECTS[-1] * n for pools in groups for signal, n in rooms_of(log, pools, device).items()}
    if total_time(log, stage.costs, endless) >= most_us:
        return []
    path = breakdown(log, stage.costs, with_intervals=False).critical_path()
    waits = Counter[int]()
    for (kind, _, signal), count in path.items():
        waits[signal] += ceil(count) * (kind == TAKE)
    stalls = [sum(waits[each] for each in rooms_of(log, pools, device)) for pools in groups]
    stalled = [groups[at] for at in sorted(range(len(groups)), key=lambda at: -stalls[at]) if stalls[at]]
    # Where two single buffers hold each other up, neither gains alone.
    single = [pool for pools in groups for pool in pools if len(pool.objects) == 1]
    together = list(dict.fromkeys([*single, *(pool for pools in stalled for pool in pools)]))
    found = []
    for pools in dict.fromkeys(map(tuple, [*stalled[:_MOST_STALLED], single, together] if stalled else ())):
        rooms, limit_us = rooms_of(log, pools, device), most_us
        for more in _MORE_OBJECTS if pools else ():
            time_us = total_time(log, stage.costs, {signal: more * each for signal, each in rooms.items()})
            if time_us >= limit_us:
                break
            limit_us = time_us * (1 - _COST_OF_AN_OBJECT)
            depths = {(each.name, each.at): len(each.objects) + more for each in pools}
            found.append((time_us * (1 + _COST_OF_AN_OBJECT * more * len(pools) / len(stage.machine.pools)), depths))
    return [depths for _, depths in sorted(found, key=lambda each: each[0])]


def fitted(program: Program, device: DeviceModel, depths: Mapping[EndKey, int], kept: Container[str]) -> Fitting | None:
    """How `device` can be built with these depths, if it can. The fifos that are `kept` give up no objects."""
    cores, wanted = program.read_cores(), dict(depths)
    stated = lower_array(program, device, cores, True)
    for _ in range(_MOST_STEPS + 1):
        fifos = _with_depths(device, stated.builder.machine, wanted)
        allocation = lower_array(program, device.with_fifos(fifos), cores, True) if fifos else stated
        built = allocation.builder.machine
        counts = {(each.name, each.at): len(each.objects) for each in built.pools}
        if built.findings or counts != {(e.name, e.at): len(e.objects) for e in stated.builder.machine.pools} | wanted:
            return None
        if not (shortages := (budgets := budgets_of(allocation)).shortages):
            if fifos and _crowds_a_kernel(budgets_of(stated), budgets, built):
                return None
            asked = {name for name, _ in depths}
            return Fitting([each for each in fifos if each.name in asked], [e for e in fifos if e.name not in asked])
        tiles = {tile for tile, resource in shortages if resource in (Resource.MEMORY, Resource.BDS)}
        spare = [
            pools
            for pools in like_pools(built, device).values()
            if len(pools[0].objects) > 1
            and any(each.tile in tiles for each in pools)
            and not any(each.name in kept or (each.name, each.at) in depths for each in pools)
        ]
        if not spare:
            return None
        # Objects past the second gain least, and the largest make the most room.
        pools = max(spare, key=lambda each: (len(each[0].objects) > 2, each[0].object_bytes))
        wanted |= {(each.name, each.at): min(2, len(each.objects) - 1) for each in pools}
    return None


def _crowds_a_kernel(old: Budgets, new: Budgets, machine: Machine) -> bool:
    def gap(budgets: Budgets, tile: Place) -> int:
        return largest_gap(budgets.blocks[tile], budgets.limits(tile), budgets.scheme(tile))

    tiles = (core.tile for core in machine.cores if any(op.kind is Kind.CALL for op in every_op(core.code.ops)))
    return any(gap(new, tile) < min(gap(old, tile), _KERNEL_DATA_BYTES) for tile in tiles)


def _with_depths(device: DeviceModel, machine: Machine, depths: Mapping[EndKey, int]) -> list[Fifo]:
    def resized() -> Iterator[PoolUse]:
        for pool in machine.pools:
            count = depths.get((pool.name, pool.at))
            yield pool._replace(objects=pool.objects[:1] * count) if count else pool

    wanted = replace(machine, pools=list(resized()))
    changed = (each for each in wanted.pools if (each.name, each.at) in depths)
    fifos = {each.name: with_depth(device.fifos[each.name], each, wanted, len(each.objects)) for each in changed}
    return list(fifos.values())
