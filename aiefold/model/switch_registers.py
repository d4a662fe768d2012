"""The registers of the stream switches, and the settings that they hold."""

import copy
from collections import defaultdict
from typing import Self

from aiefold.access import TileKind
from aiefold.access.registers import REGISTERS, WORD_BYTES, split_address
from aiefold.model.machine import Place, Port
from aiefold.model.sequence import BlockWrite, Channel, RuntimeSequence, Write, words_of
from aiefold.model.switch_ports import MASTERS, RULES_PER_SLAVE, SLAVES
from aiefold.model.switches import ALL_IDS, PacketRule, Switch, SwitchPort, SwitchRoute, trace_routes

_FIRST_SLAVE, _FIRST_SLOT = 0x100, 0x200
_ENABLED, _PACKET_MODE, _SLOT_ENABLED, _DROPS_HEADER = 1 << 31, 1 << 30, 1 << 8, 1 << 7
_MUX, _DEMUX = 0x1F000, 0x1F004
#: The register and the bit of the field that selects each of `SHIM_DMAS`.
_MUX_FIELDS = {(True, 3): (_MUX, 10), (True, 7): (_MUX, 14), (False, 2): (_DEMUX, 4), (False, 3): (_DEMUX, 6)}


def sets_routes(kind: TileKind, offset: int) -> bool:
    return offset in REGISTERS[kind].switch or (kind is TileKind.SHIM and offset in (_MUX, _DEMUX))


class SwitchRegisters:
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
        for address, value, mask in words_of(event):
            column, row, offset = split_address(address)
            if sets_routes(self._device.kind_of_row(row), offset):
                tile = self._registers[column, row]
                tile[offset] = tile.get(offset, 0) & ~mask | value & mask

    def connects(self, channel: Channel) -> bool:
        """Whether the switch of the channel's own tile takes its data, or gives it any."""
        port, switch = Port.of(channel), self._switch(channel.tile)
        slaves = (each for each in (*switch.circuits, *switch.rules) if any(switch.outputs(each, ALL_IDS)))
        used = slaves if port.sends else self._masters(channel.tile)
        return any(switch.end(port.tile, each, sends=port.sends) == port for each in used)

    def routes(self) -> list[SwitchRoute]:
        return trace_routes(self.switches())

    def switches(self) -> dict[Place, Switch]:
        tiles = [tile for tile in self._registers if tile[0] < self._device.columns and tile[1] < self._device.rows]
        return {tile: self._switch(tile) for tile in tiles}

    def _read(self, tile: Place, first: int, index: int) -> int:
        start = REGISTERS[self._device.kind_of_row(tile[1])].switch.start
        return self._registers[tile].get(start + first + index * WORD_BYTES, 0)

    def _masters(self, tile: Place) -> dict[SwitchPort, int]:
        ports = enumerate(MASTERS[self._device.kind_of_row(tile[1])])
        return {port: word for index, port in ports if (word := self._read(tile, 0, index)) & _ENABLED}

    def _switch(self, tile: Place) -> Switch:
        kind, own, masters = self._device.kind_of_row(tile[1]), self._registers[tile], self._masters(tile).items()
        in_packets = [(port, word) for port, word in masters if word & _PACKET_MODE]
        switch = Switch(
            dropping_header={port for port, word in in_packets if word & _DROPS_HEADER},
            muxed={key for key, (offset, shift) in _MUX_FIELDS.items() if own.get(offset, 0) >> shift & 3 == 1},
        )
        for index, slave in enumerate(SLAVES[kind]):
            if not (setting := self._read(tile, _FIRST_SLAVE, index)) & _ENABLED:
                continue
            if not setting & _PACKET_MODE:
                switch.circuits[slave] = [port for port, word in masters if word & (_PACKET_MODE | 31) == index]
                continue
            rules = switch.rules[slave] = []
            for rule in (
                self._read(tile, _FIRST_SLOT, index * RULES_PER_SLAVE + slot) for slot in range(RULES_PER_SLAVE)
            ):
                if rule & _SLOT_ENABLED:
                    select, arbiter = rule >> 4 & 3, rule & 7
                    exits = [port for port, word in in_packets if word & 7 == arbiter and word >> 3 + select & 1]
                    rules.append(PacketRule(rule >> 24 & 31, rule >> 16 & 31, exits))
        return switch
