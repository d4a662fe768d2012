"""Gives tiles, buffers, locks and shim channels the places, addresses and numbers that aiecc has yet to give them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from itertools import count

from aiefold.access import TileKind
from aiefold.model.bd import Memory
from aiefold.model.device import Buffer, DeviceModel, TilePort
from aiefold.model.machine import Place, Port
from aiefold.model.placer import KNOWN_PLACERS, NEWEST_PLACER, UnplaceableError, place_tiles
from aiefold.model.sequence import AnyChannel, Channel, Unallocated

#: Where their placement is not known, logical tiles go east of every device.
FIRST_SPARE_COLUMN = 40
_CORES_PER_COLUMN = 8
_ALIGNMENT_BYTES = 64
#: Beyond every real channel's number, and even.
_NUMBERS_APART = 16


class ChosenCoordinate(int):
    """A column or row that the design leaves open. It prints as the design has it."""

    def __repr__(self) -> str:
        return "?"


def give_channels(
    device: DeviceModel | None, ports: Iterable[Port], taken: Iterable[Port]
) -> dict[tuple[str, int], Port]:
    """Numbers the ports of ObjectFifo ends: as they are pinned, or else in turn with the lowest that is free."""
    ends = {port.number: port for port in ports if isinstance(port.number, tuple)}
    given = {end: port._replace(number=device and _pin(device, *end)) for end, port in ends.items()}
    used = {*taken, *given.values()}
    for end, port in given.items():
        if port.number is None:
            given[end] = next(each for n in count() if (each := port._replace(number=n)) not in used)
            used.add(given[end])
    return given


def _pin(device: DeviceModel, name: str, at: int) -> int | None:
    return (device.fifos[name].ends[at] if name in device.fifos else device.pools.endpoints[name]).channel


class Placement:
    def __init__(self, device: DeviceModel, *, crowded: bool = False, may_assume: bool = False) -> None:
        """Where the placer's result is not known, no tile is beside another, or if `crowded` all of a kind are one.

        Apart, no ObjectFifo shares memory, which would leave it fewer objects: what hangs then hangs anywhere.
        Crowded, all share their BDs: ids that do not clash then clash nowhere.
        With `may_assume`, the newest placer that is known stands in for a later one.
        """
        self._device = device
        #: The logical tiles that lack a coordinate.
        self.loose = [at for at, tile in enumerate(device.tiles) if tile.is_logical and tile.is_loose]
        self.is_assumed = bool(may_assume and self.loose) and device.placer_release not in KNOWN_PLACERS
        self.failure: UnplaceableError | None = None
        try:
            places = place_tiles(device._replace(placer_release=NEWEST_PLACER) if self.is_assumed else device)
        except UnplaceableError as error:
            self.failure, places = error, self._spare_places(crowded)
        self.is_known = self.failure is None
        self._is_crowded = crowded and not self.is_known
        self.tiles = [places.get(index, (-1, -1)) for index in range(len(device.tiles))]
        for at in self.loose:
            self.tiles[at] = ChosenCoordinate(self.tiles[at][0]), ChosenCoordinate(self.tiles[at][1])
        self.flow_ports = {self.port(port) for flow in device.flows for port in (*flow.sources, *flow.targets)}
        #: By name: the memory of each buffer and its first bit there, and the key of each lock.
        self.buffers = self._buffers()
        self.locks = self._locks()
        #: By name: the channel of each shim allocation, and by name and end the shim channels of ObjectFifos.
        self.allocations = self._allocations()
        self.shim_ends = self._shim_ends()

    def port(self, port: TilePort) -> Port:
        tile, number = self.tiles[port.tile], port.number
        if self._is_crowded and isinstance(tile[0], ChosenCoordinate):
            number = (number or 0) + _NUMBERS_APART * (port.tile + 1)
        return Port(tile, port.bundle, number, port.sends)

    def homes(self, ports: Mapping[AnyChannel, TilePort]) -> dict[AnyChannel, Channel]:
        """For each name that a sequence may have for a channel without a place. `ports` are those of its tasks."""
        named = {
            alias: port
            for (name, _), port in reversed(self.shim_ends.items())
            for alias in (name, f"{name}_shim_alloc")
        }
        found: dict[AnyChannel, Port] = {Unallocated(name): port for name, port in (named | self.allocations).items()}
        found |= {channel: self.port(port) for channel, port in ports.items()}
        return {
            name: Channel(*tile, int(sends), n) for name, (tile, _, n, sends) in found.items() if isinstance(n, int)
        }

    def kind(self, tile: int) -> TileKind:
        return self._device.target.kind_of_row(self.tiles[tile][1])

    def name(self, tile: int) -> str:
        declared = self._device.tiles[tile]
        if declared.is_logical and declared.label:
            return declared.label
        return f"logical tile number {self.loose.index(tile) + 1}" if tile in self.loose else f"tile {self.tiles[tile]}"

    @cached_property
    def occupants(self) -> dict[Place, list[int]]:
        """The tiles of the design at each place, those that state it first."""
        found, loose = defaultdict(list), set(self.loose)
        for at in sorted(range(len(self.tiles)), key=loose.__contains__):
            found[self.tiles[at]].append(at)
        return dict(found)

    def names(self) -> dict[Place, str]:
        """For the places of logical tiles."""
        names = {}
        for place in {self.tiles[at] for at in self.loose}:
            first, *others = dict.fromkeys(map(self.name, self.occupants[place]))
            names[place] = f"{first} (one tile with {', '.join(others)})" if others else first
        return names

    def _spare_places(self, crowded: bool) -> dict[int, Place]:
        places: dict[int, Place] = {}
        placed: Counter[TileKind] = Counter()
        first_core_row = self._device.target.mem_tile_rows + 1
        for index, (_, kind, column, row, *_) in enumerate(self._device.tiles):
            if column is not None and row is not None:
                places[index] = column, row
            elif kind is not None:
                across, up = divmod(placed[kind], _CORES_PER_COLUMN) if kind is TileKind.CORE else (placed[kind], 0)
                placed[kind] += not crowded
                row = {TileKind.SHIM: 0, TileKind.MEM: 1}.get(kind, first_core_row + 2 * up)
                places[index] = FIRST_SPARE_COLUMN + 2 * across, row
        return places

    def _buffers(self) -> dict[Hashable, tuple[Memory, int]]:
        placed: dict[Hashable, tuple[Memory, int]] = {}
        by_tile: dict[Place, list[Buffer]] = defaultdict(list)
        for buffer in self._device.buffers:
            placed[buffer.name] = Memory("buffer", buffer.name), 0
            if buffer.tile is not None:
                by_tile[self.tiles[buffer.tile]].append(buffer)
        for tile, buffers in by_tile.items():
            end = max((each.address + each.type.size_bytes for each in buffers if each.address is not None), default=0)
            # Small ones first, so that parameters stay where a write can reach them, however full the tile is.
            for buffer in sorted(buffers, key=lambda each: each.type.size_bytes):
                if (start := buffer.address) is None:
                    start = end + -end % _ALIGNMENT_BYTES
                    end = start + buffer.type.size_bytes
                placed[buffer.name] = Memory("tile", tile), 8 * start
        return placed

    def _locks(self) -> dict[Hashable, tuple[Place, int]]:
        keys = {}
        taken = {(self.tiles[lock.tile], lock.number) for lock in self._device.locks}
        for lock in self._device.locks:
            tile = self.tiles[lock.tile]
            number = next(n for n in count() if (tile, n) not in taken) if lock.number is None else lock.number
            keys[lock.name] = tile, number
            taken.add((tile, number))
        return keys

    def _allocations(self) -> dict[str, Port]:
        ports = {}
        for name, each in self._device.allocations.items():
            if channel := each.channel:
                ports[name] = Port.of(channel)
            elif each.tile is not None and each.number is not None:
                ports[name] = self.port(TilePort(each.tile, "DMA", each.number, each.sends))
        return ports

    def _shim_ends(self) -> dict[tuple[str, int], Port]:
        fifos, stated = self._device.fifos.values(), self._device.pools.endpoints.values()
        every = [
            *((end.tile, (fifo.name, at), not at) for fifo in fifos for at, end in enumerate(fifo.ends)),
            *((end.tile, end.key, end.drains) for end in stated if end.bundle == "DMA"),
        ]
        ends = (Port(self.tiles[tile], "DMA", key, sends) for tile, key, sends in every if not self.tiles[tile][1])
        # Crowded, the pins of different tiles would clash.
        taken = {*self.flow_ports, *self.allocations.values()}
        return give_channels(None if self._is_crowded and self.loose else self._device, ends, taken)
