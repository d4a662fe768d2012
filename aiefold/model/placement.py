"""Gives tiles, buffers, locks and shim channels the places, addresses and numbers that aiecc has yet to give them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from itertools import count

from aiefold.access import TileKind
from aiefold.model.bd import Memory
from aiefold.model.device import Buffer, DeviceModel, TilePort
from aiefold.model.machine import Place, Port
from aiefold.model.placer import UnplaceableError, place_tiles
from aiefold.model.sequence import AnyChannel, Channel, Unallocated

#: Where their placement is not known, logical tiles go east of every device.
FIRST_SPARE_COLUMN = 40
_CORES_PER_COLUMN = 8
_ALIGNMENT_BYTES = 64
#: Beyond every real channel's number, and even.
_NUMBERS_APART = 16


class SpareCoordinate(int):
    """A column or row that only stands in for one that is not known."""

    def __repr__(self) -> str:
        return "?"


class Placement:
    def __init__(self, device: DeviceModel, *, crowded: bool = False) -> None:
        """Where the placer's result is not known, no tile is beside another, or if `crowded` all of a kind are one.

        Apart, no ObjectFifo shares memory, which would leave it fewer objects: what hangs then hangs anywhere.
        Crowded, all share their BDs: ids that do not clash then clash nowhere.
        """
        self._device = device
        self.is_known = True
        try:
            places = place_tiles(device)
        except UnplaceableError:
            self.is_known = False
            places = self._spare_places(crowded)
        self._is_crowded = crowded
        self.tiles = [places.get(index, (-1, -1)) for index in range(len(device.tiles))]
        #: By name: the memory of each buffer and its first bit there, and the key of each lock.
        self.buffers = self._buffers()
        self.locks = self._locks()
        #: By name: the channel of each shim allocation, and by name and end the shim channels of ObjectFifos.
        self.allocations = self._allocations()
        self.shim_ends = self._shim_ends()

    def port(self, port: TilePort) -> Port:
        tile, number = self.tiles[port.tile], port.number
        if self._is_crowded and isinstance(tile[0], SpareCoordinate):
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
        return declared.label if declared.is_logical and declared.label else f"tile {self.tiles[tile]}"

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
                places[index] = SpareCoordinate(FIRST_SPARE_COLUMN + 2 * across), SpareCoordinate(row)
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
        used = {self.port(port) for flow in self._device.flows for port in (*flow.sources, *flow.targets)}
        used.update(self.allocations.values())
        ports: dict[tuple[str, int], Port] = {}
        for fifo in self._device.fifos.values():
            for at, end in enumerate(fifo.ends):
                if not (tile := self.tiles[end.tile])[1]:
                    port = next(each for n in count() if (each := Port(tile, "DMA", n, not at)) not in used)
                    used.add(ports.setdefault((fifo.name, at), port))
        return ports
