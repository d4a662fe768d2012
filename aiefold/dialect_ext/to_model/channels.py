"""The channel that a transfer names: by a symbol, or by a tile, a direction and a number."""

from functools import cache
from typing import NamedTuple

from mlir import ir

from aiefold.access import TileKind
from aiefold.dialect_ext.to_model.bds import Packet, packet_of
from aiefold.dialect_ext.to_model.device import DeviceReader
from aiefold.dialect_ext.views.channels import runs_are_invisible
from aiefold.dialect_ext.views.device import TileView
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.model.device import TilePort
from aiefold.model.sequence import MM2S, S2MM, AnyChannel, Channel, Unallocated

_SHIM = TileView(TileKind.SHIM, None, None)


class NamedChannel(NamedTuple):
    channel: AnyChannel
    tile: TileView | None
    to_host: bool
    packet: Packet = None


class ChannelReader:
    def __init__(self, device: DeviceReader) -> None:
        self._device = device
        self.of_symbol = cache(self._of_symbol)
        #: What `Surroundings` has under these names, for the channels that have been asked for.
        self.ports: dict[AnyChannel, TilePort] = {}
        self.packet_senders: set[AnyChannel] = set()

    def _of_symbol(self, symbol: ir.Attribute | None) -> NamedChannel:
        view, model, name = self._device.view, self._device.model, symbol_name(symbol)
        named = NamedChannel(Unallocated(f"@{name}"), _SHIM, to_host=False)
        if fifo := model.fifos.get(f"@{name}"):
            named = named._replace(
                to_host=any(model.tiles[end.tile].kind not in (None, TileKind.SHIM) for end in fifo.ends[:1])
            )
        elif allocation := model.allocations.get(f"@{name}"):
            tile = (
                TileView(TileKind.SHIM, allocation.column, 0)
                if allocation.tile is None
                else view.tile_of(view.symbols[name or ""])
            )
            channel = _placed(tile, int(allocation.sends), allocation.number) or named.channel
            named = NamedChannel(channel, tile, not allocation.sends, allocation.packet)
        elif end := model.pools.driven_by_host(f"@{name}"):
            named = NamedChannel(Unallocated(end.key[0]), view.tile_of(view.symbols[end.key[0][1:]]), not end.drains)
        if name in view.symbols and not named.to_host and not runs_are_invisible(view, symbol):
            self.packet_senders.add(named.channel)
        return named

    def of_task(self, op: ir.Operation, tile_value: ir.Value | None) -> NamedChannel:
        attributes, view = op.attributes, self._device.view
        if "alloc" in attributes and op.name.endswith("_for"):
            return self.of_symbol(attributes["alloc"])
        direction, number = integer(attributes.get("direction")), integer(attributes.get("channel"))
        tile = None if tile_value is None else view.tile(tile_value)
        channel: AnyChannel | None = _placed(tile, direction, number)
        if channel is None:
            owner = None if tile_value is None else defining_op(tile_value)
            name = self._device.evaluator.name_of(owner) if owner else "a tile"
            channel = Unallocated(f"channel {number} in direction {direction} of {name}")
            self.ports[channel] = TilePort(self._device.tile(tile_value), "DMA", number, direction == MM2S)
        if direction == MM2S and tile and tile.kind in view.packet_senders:
            self.packet_senders.add(channel)
        return NamedChannel(channel, tile, direction == S2MM, packet_of(attributes.get("packet")))


def _placed(tile: TileView | None, direction: int | None, number: int | None) -> Channel | None:
    if tile is None or tile.column is None or tile.row is None or direction not in (S2MM, MM2S) or number is None:
        return None
    return Channel(tile.column, tile.row, direction, number)
