"""What aiecc has yet to give out on each tile: room for objects, the numbers of DMA channels, and the ids of BDs."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

from aiefold.access import TileKind
from aiefold.model.bd import AnyBd, Bd, Memory, Origin
from aiefold.model.bd_ids import usable_ids
from aiefold.model.core_code import ValueType
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.machine import Place, PoolUse, Port, StaticBd
from aiefold.model.placement import give_channels
from aiefold.model.placer import KNOWN_PLACERS
from aiefold.model.reach import neighbours, reaches
from aiefold.model.replay import Slot
from aiefold.model.sequence import Task


class ChannelBds(NamedTuple):
    """The BDs of a static DMA or of an ObjectFifo's end."""

    name: str
    port: Port
    #: Each with its id, which is None where none is left.
    bds: list[tuple[Origin, int | None]]
    #: What each of those that state their id does.
    stated: dict[int, Hashable]


def allocated_bytes(type_: ValueType) -> int:
    """mlir-aie gives an element of under a byte a whole one."""
    return type_.size_bytes * 8 // type_.element_bits if 1 < type_.element_bits < 8 else type_.size_bytes


def _without_repeats(task: Task) -> Sequence[AnyBd]:
    """aiecc canonicalizes a ring that goes through the same BDs several times."""
    contents = [bd.contents for bd in task.chain]
    unique = len(set(contents))
    is_periodic = all(each == contents[at % unique] for at, each in enumerate(contents))
    return task.chain[:unique] if is_periodic and task.loops_to == 0 else task.chain


class TileAllocation:
    """As mlir-aie does it, except that it goes on past a limit, so that the whole need shows."""

    def __init__(self, builder: MachineBuilder, trace_column: int | None) -> None:
        """`trace_column` is that of the shim which writes a trace that aiecc has yet to lower."""
        self.builder, self._device, self._machine = builder, builder.device, builder.machine
        self._target, self._tiles = builder.device.target, builder.placement.tiles
        names = (*self._device.fifos, *self._device.pools.pools, *self._device.pools.endpoints)
        self._order = {name: index for index, name in enumerate(names)}
        #: The tile of each object.
        self.homes = dict(self._homes())
        self._rings = {dma.port: dma for dma in self._machine.dmas if isinstance(dma.port.number, tuple)}
        #: The ports of ObjectFifos with objects on another tile.
        self.spilled = {
            port
            for port, dma in self._rings.items()
            if any(self.homes.get(bd.memory, port.tile) != port.tile for bd in dma.chain)
        }
        self.trace_port = None if trace_column is None else self._trace_port(trace_column)
        #: For each end of an ObjectFifo that has a DMA, by its name and index.
        self.ports = self._ports()
        self.channels = list(self._channels())
        #: Those that the lowering could not follow.
        self.unlowered = [fifo for fifo in self._device.fifos.values() if not fifo.is_runnable]

    def tile_of(self, pool: PoolUse) -> Place:
        """Where its locks are, and its objects unless they spill."""
        if pool.name not in self._device.fifos:
            return pool.tile
        ends = [self._tiles[end.tile] for end in self._device.fifos[pool.name].ends]
        delegate = self._device.delegates.get(pool.name)
        choices = [*([] if delegate is None else [self._tiles[delegate]]), *(ends if pool.is_shared else ())]
        return next((home for home in choices if all(reaches(self._target, end, home) for end in ends)), pool.tile)

    def _homes(self) -> Iterator[tuple[Memory, Place]]:
        used: Counter[Place] = Counter()
        # Up to 1.4, an object spills only to make room for other objects.
        for buffer in self._device.buffers if self._device.has_pools_lowering else ():
            if buffer.tile is not None:
                used[self._tiles[buffer.tile]] += allocated_bytes(buffer.type)
        for pool in sorted(self._machine.pools, key=lambda pool: (-pool.object_bytes, self._order[pool.name], pool.at)):
            tile = self.tile_of(pool)
            kind = self.builder.kind_of(tile)
            room = self._target.resources[kind].memory_bytes - pool.object_bytes
            others = self._spare_neighbours(tile) if kind is TileKind.MEM else []
            for each in pool.objects:
                choices = (tile, *sorted(others, key=used.__getitem__))
                home = next((choice for choice in choices if used[choice] <= room), tile)
                used[home] += pool.object_bytes
                yield each, home

    def _spare_neighbours(self, tile: Place) -> list[Place]:
        if tile[0] < self._target.columns:
            return neighbours(self._target, tile)
        # Its place is not known. At best it has empty neighbours all to itself.
        return [(-tile[0] - side, tile[1]) for side, _ in enumerate(neighbours(self._target, (1, tile[1])))]

    def _ports(self) -> dict[tuple[str, int], Port]:
        device, placement = self._device, self.builder.placement
        taken = {*placement.allocations.values(), *(placement.port(dma.port) for dma in device.dmas)}
        # Up to 1.4.3, a flow reserves no channel.
        if device.placer_release not in KNOWN_PLACERS:
            taken |= {*placement.flow_ports, *filter(None, [self.trace_port])}
        ends = {port.number: port for port in self._rings if isinstance(port.number, tuple)}
        ends |= {end: port._replace(number=end) for end, port in placement.shim_ends.items()}
        in_turn = sorted(ends, key=lambda end: (ends[end] not in self.spilled, self._order[end[0]], end[1]))
        return give_channels(device, map(ends.__getitem__, in_turn), taken)

    def _trace_port(self, column: int) -> Port:
        """It is chosen before ObjectFifos have channels."""
        placement = self.builder.placement
        taken = {*placement.flow_ports, *placement.allocations.values()}
        return next(port for n in chain((1, 0), count(2)) if (port := Port((column, 0), "DMA", n, False)) not in taken)

    def _channels(self) -> Iterator[ChannelBds]:
        """Each DMA op counts up by itself from the first id that a channel can use, and ObjectFifos join the first."""
        placement = self.builder.placement
        given: dict[Hashable, set[int | None]] = defaultdict(set)
        given.update({tile: set(ids) for tile, ids in self._device.static_ids.items()})

        def give(holder: Hashable, port: Port) -> int | None:
            bd_id = next((each for each in self.usable_ids(port) if each not in given[holder]), None)
            given[holder].add(bd_id)
            return bd_id

        holders: dict[Place, int] = {}
        for task, declared, *_, is_in_blocks in self._device.dmas:
            port, ring = placement.port(declared), _without_repeats(task) if is_in_blocks else task.chain
            holders.setdefault(port.tile, declared.tile)
            stated = [bd.bd_id if isinstance(bd, Bd) else None for bd in ring]
            bds = [
                (bd.origin, give(declared.tile, port) if bd_id is None else bd_id)
                for bd, bd_id in zip(ring, stated, strict=True)
            ]
            contents = {bd_id: bd.contents for bd, bd_id in zip(ring, stated, strict=True) if bd_id is not None}
            yield ChannelBds("a static DMA", port, bds, contents)
        for end, port in self.ports.items():
            if dma := self._rings.get(port._replace(number=end)):
                holder = holders.get(port.tile, port.tile)
                yield ChannelBds(end[0], port, [(dma.origin, give(holder, port)) for _ in range(dma.descriptors)], {})

    def usable_ids(self, port: Port) -> range:
        kind = self.builder.kind_of(port.tile)
        if self._target.has_registers and isinstance(port.number, int):
            return usable_ids(kind, port.number)
        return range(self._target.resources[kind].descriptors)

    def static_bds(self) -> dict[Slot, StaticBd]:
        """The BDs that the configuration writes, and which a sequence must leave alone."""
        found = {
            (*port.tile, bd_id): StaticBd(origin, name, is_stated=bd_id in stated, is_certain=True)
            for name, port, bds, stated in self.channels
            for origin, bd_id in bds
            if bd_id is not None
        }
        return {(*tile, bd_id): bd for tile, ids, bd in self._possible_bds() for bd_id in ids} | found

    def spared_ids(self) -> dict[Place, set[int]]:
        """Those that aiecc gives to no task. Up to 1.4.3 it does not look at static BDs."""
        spared: dict[Place, set[int]] = defaultdict(set)
        for each in () if self._device.placer_release in KNOWN_PLACERS else self.channels:
            spared[each.port.tile].update(bd_id for _, bd_id in each.bds if bd_id is not None)
        return dict(spared)

    def _possible_bds(self) -> Iterator[tuple[Place, range, StaticBd]]:
        """Where an ObjectFifo could not be lowered, or tiles may come to be one."""
        for fifo in self.unlowered:
            for tile in (self._tiles[end.tile] for end in fifo.ends if self._tiles[end.tile][1]):
                every = self.usable_ids(Port(tile, "DMA", None, False))
                yield tile, every, StaticBd(fifo.origin, fifo.name, is_stated=False, is_certain=False)
        if self.builder.placement.failure:
            mems = [each for each in self.channels if self.builder.kind_of(each.port.tile) is TileKind.MEM]
            total = sum(len(each.bds) - len(each.stated) for each in mems)
            for tile in (each for each in set(self._tiles) if self.builder.kind_of(each) is TileKind.MEM and total):
                for parity in (0, 1):
                    ids = self.usable_ids(Port(tile, "DMA", parity, False))[:total]
                    yield tile, ids, StaticBd(None, "an ObjectFifo or a static DMA", is_stated=False, is_certain=False)
