"""What is known of the channel that a transfer names by a symbol."""

from mlir import ir

from aiefold.access import TileKind
from aiefold.dialect_ext.views.device import ROUTE_ENDS, DeviceView
from aiefold.dialect_ext.views.fifo import transport_of
from aiefold.dialect_ext.views.values import symbol_name

_PLAIN = {
    "aie.shim_dma_allocation": {"sym_name", "channel_dir", "channel_index", "col", "plio"},
    **{name: {"sym_name", "bundle", "channelIndex", "fifoName"} for name in ROUTE_ENDS},
}


def kind_of_channel(device: DeviceView, symbol: ir.Attribute | None) -> TileKind | None:
    target = device.symbols.get(symbol_name(symbol) or "")
    if target is None or target.name not in ROUTE_ENDS:
        return TileKind.SHIM
    tile = device.tile_of(target)
    return tile.kind if tile else None


def runs_are_invisible(device: DeviceView, symbol: ir.Attribute | None) -> bool:
    """Whether the stream shows nothing of where a descriptor's run ends. In a packet flow a packet ends there."""
    target = device.symbols.get(symbol_name(symbol) or "")
    if target is not None and target.name == "aie.objectfifo":
        # A time link sends its turns as packets.
        links, transport = device.links.get(symbol_name(symbol) or "", ()), transport_of(target)
        return bool(transport and not transport.packet) and not any("mode" in each.attributes for each in links)
    if target is None or set(target.attributes.keys()) - _PLAIN[target.name]:
        return False
    return kind_of_channel(device, symbol) not in device.packet_senders
