"""What is known of the channel that a transfer names by a symbol."""

from mlir import ir

from aiefold.access import TileKind
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.fifo import UNDERSTOOD as FIFO_ATTRIBUTES
from aiefold.dialect_ext.views.values import symbol_name

_PLAIN = {
    "aie.objectfifo": FIFO_ATTRIBUTES - {"packet", "packet_id"},
    "aie.shim_dma_allocation": {"sym_name", "channel_dir", "channel_index", "col", "plio"},
    "aie.route_endpoint": {"sym_name", "bundle", "channelIndex", "fifoName"},
}


def kind_of_channel(device: DeviceView, symbol: ir.Attribute | None) -> TileKind | None:
    target = device.symbols.get(symbol_name(symbol) or "")
    if target is None or target.name != "aie.route_endpoint":
        return TileKind.SHIM
    tile = device.tile_of(target)
    return tile.kind if tile else None


def runs_are_invisible(device: DeviceView, symbol: ir.Attribute | None) -> bool:
    """Whether the stream shows nothing of where a descriptor's run ends. In a packet flow a packet ends there."""
    target = device.symbols.get(symbol_name(symbol) or "")
    if target is None or set(target.attributes.keys()) - _PLAIN[target.name]:
        return False
    return target.name == "aie.objectfifo" or kind_of_channel(device, symbol) not in device.packet_senders
