"""The stream switches of the array, and the routes that their registers make."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Self

from aiefold.access import TileKind
from aiefold.access.registers import REGISTERS, WORD_BYTES, split_address
from aiefold.model.machine import Place, Port
from aiefold.model.sequence import BlockWrite, Channel, RuntimeSequence, Write


def _ports(**counts: int) -> list[tuple[str, int]]:
    return [(bundle, number) for bundle, count in counts.items() for number in range(count)]


# In the order of their registers. Data enters a switch at a slave, and leaves it at a master.
_MASTERS = {
    TileKind.SHIM: _ports(TileControl=1, FIFO=1, South=6, West=4, North=6, East=4),
    TileKind.MEM: _ports(DMA=6, TileControl=1, South=4, North=6),
    TileKind.CORE: _ports(Core=1, DMA=2, TileControl=1, FIFO=1, South=4, West=4, North=6, East=4),
}
_SLAVES = {
    TileKind.SHIM: _ports(TileControl=1, FIFO=1, South=8, West=4, North=4, East=4, Trace=1),
    TileKind.MEM: _ports(DMA=6, TileControl=1, South=6, North=4, Trace=1),
    TileKind.CORE: _ports(Core=1, DMA=2, TileControl=1, FIFO=1, South=6, West=4, North=4, East=4, Trace=2),
}
_NEIGHBOURS = {"North": (0, 1, "South"), "South": (0, -1, "North"), "East": (1, 0, "West"), "West": (-1, 0, "East")}
_FIRST_SLAVE, _FIRST_SLOT, _SLOTS = 0x100, 0x200, 4
_ENABLED, _PACKET_MODE, _SLOT_ENABLED = 1 << 31, 1 << 30, 1 << 8
_MUX, _DEMUX = 0x1F000, 0x1F004
#: For a shim's DMA channels, by whether they send and their number: the south port, and the field that selects them.
_SHIM_DMAS = {
    (True, 0): (3, _MUX, 10),
    (True, 1): (7, _MUX, 14),
    (False, 0): (2, _DEMUX, 4),
    (False, 1): (3, _DEMUX, 6),
}
_ALL_IDS = frozenset(range(32))


class SwitchRoute(NamedTuple):
    source: Port
    target: Port
    #: The ids of the packets that take it; None for a circuit.
    packet_ids: tuple[int, ...] | None


class Switches:
    """As a PDI's writes leave them."""

    def __init__(self, configuration: RuntimeSequence) -> None:
        self._device = configuration.device
        self._registers: dict[Place, dict[int, int]] = defaultdict(dict)
        for event in configuration.events:
            if isinstance(event, Write | BlockWrite):
                self.write(event)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._registers = defaultdict(dict, {tile: own.copy() for tile, own in self._registers.items()})
        return twin

    def write(self, event: Write | BlockWrite) -> None:
        column, row, start = split_address(event.address)
        kind = self._device.kind_of_row(row)
        words, mask = (event.words, None) if isinstance(event, BlockWrite) else ((event.value,), event.mask)
        for index, value in enumerate(words):
            offset = start + index * WORD_BYTES
            if offset in REGISTERS[kind].switch or (kind is TileKind.SHIM and offset in (_MUX, _DEMUX)):
                tile = self._registers[column, row]
                tile[offset] = value if mask is None else tile.get(offset, 0) & ~mask | value & mask

    def connects(self, channel: Channel) -> bool:
        """Whether the switch of the channel's own tile takes its data, or gives it any."""
        port, kind = Port.of(channel), self._kind(channel.tile)
        for index, each in enumerate((_SLAVES if port.sends else _MASTERS)[kind]):
            if self._end(port.tile, *each, sends=port.sends) == port:
                if port.sends:
                    return any(self._outputs(port.tile, index, _ALL_IDS))
                return bool(self._read(port.tile, index * WORD_BYTES) & _ENABLED)
        return False

    def routes(self) -> list[SwitchRoute]:
        return [
            route
            for tile in sorted(self._registers)
            if tile[0] < self._device.columns and tile[1] < self._device.rows
            for index, (bundle, number) in enumerate(_SLAVES[self._kind(tile)])
            if self._across(tile, bundle, number, _MASTERS) is None
            for route in self._routes_from(tile, index)
        ]

    def _routes_from(self, tile: Place, slave: int) -> Iterator[SwitchRoute]:
        source = self._end(tile, *_SLAVES[self._kind(tile)][slave], sends=True)
        is_circuit = not self._read(tile, _FIRST_SLAVE + slave * WORD_BYTES) & _PACKET_MODE
        seen: dict[tuple[Place, int] | Port, frozenset[int]] = defaultdict(frozenset)
        pending = [(tile, slave, _ALL_IDS)]
        while pending:
            tile, slave, ids = pending.pop()
            for master, passing in self._outputs(tile, slave, ids):
                bundle, number = _MASTERS[self._kind(tile)][master]
                beyond = self._across(tile, bundle, number, _SLAVES)
                if beyond is None or not any(self._outputs(*beyond, _ALL_IDS)):
                    seen[self._end(tile, bundle, number, sends=False)] |= passing
                elif new := passing - seen[beyond]:
                    seen[beyond] |= new
                    pending.append((*beyond, new))
        for target in sorted(each for each in seen if isinstance(each, Port)):
            yield SwitchRoute(
                source, target, None if is_circuit and seen[target] == _ALL_IDS else tuple(sorted(seen[target]))
            )

    def _outputs(self, tile: Place, slave: int, ids: frozenset[int]) -> Iterator[tuple[int, frozenset[int]]]:
        """Each master that a slave's data reaches, with the packet ids that do."""
        setting = self._read(tile, _FIRST_SLAVE + slave * WORD_BYTES)
        if not setting & _ENABLED:
            return
        masters = [self._read(tile, index * WORD_BYTES) for index in range(len(_MASTERS[self._kind(tile)]))]
        mode = _ENABLED | _PACKET_MODE
        if not setting & _PACKET_MODE:
            yield from ((index, ids) for index, each in enumerate(masters) if each & (mode | 31) == _ENABLED | slave)
            return
        for slot in range(_SLOTS):
            rule = self._read(tile, _FIRST_SLOT + (slave * _SLOTS + slot) * WORD_BYTES)
            wanted, mask, select, arbiter = rule >> 24 & 31, rule >> 16 & 31, rule >> 4 & 3, rule & 7
            if rule & _SLOT_ENABLED and (matching := frozenset(each for each in ids if not (each ^ wanted) & mask)):
                ids -= matching  # The first rule that matches wins.
                for index, each in enumerate(masters):
                    if each & (mode | 7) == mode | arbiter and each >> 3 + select & 1:
                        yield index, matching

    def _across(
        self, tile: Place, bundle: str, number: int, ports: dict[TileKind, list[tuple[str, int]]]
    ) -> tuple[Place, int] | None:
        """The neighbour's port that this one is wired to."""
        if bundle not in _NEIGHBOURS:
            return None
        across, up, facing = _NEIGHBOURS[bundle]
        other = (tile[0] + across, tile[1] + up)
        own = ports[self._kind(other)] if min(other) >= 0 else []
        return (other, own.index((facing, number))) if (facing, number) in own else None

    def _end(self, tile: Place, bundle: str, number: int, *, sends: bool) -> Port:
        if bundle == "South" and self._kind(tile) is TileKind.SHIM:
            for (is_sender, channel), (south, offset, shift) in _SHIM_DMAS.items():
                if (is_sender, south) == (sends, number) and self._registers[tile].get(offset, 0) >> shift & 3 == 1:
                    return Port(tile, "DMA", channel, sends)
        return Port(tile, bundle, number, sends)

    def _kind(self, tile: Place) -> TileKind:
        return self._device.kind_of_row(tile[1])

    def _read(self, tile: Place, offset: int) -> int:
        return self._registers[tile].get(REGISTERS[self._kind(tile)].switch.start + offset, 0)
