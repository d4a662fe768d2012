"""Leads an ObjectFifo between a shim and cores through a mem tile, where it can then be restaged.

The cores' side keeps the name, so that their code stays as it is. A new ObjectFifo has the shim's side.
"""

from aiefold.access import TileKind
from aiefold.model.device import DeviceModel, Fifo, Link, Tile


def host_name(name: str) -> str:
    return f"{name}_host"


def shim_end(device: DeviceModel, fifo: Fifo) -> int | None:
    """Which of its ends is the shim's, if it can take a detour."""
    kinds = [device.tiles[end.tile].kind for end in fifo.ends]
    if kinds.count(TileKind.SHIM) != 1 or TileKind.MEM in kinds or device.links_of(fifo):
        return None
    at = kinds.index(TileKind.SHIM)
    # A pinned channel and a depth of 0 are meant for the shim, and would pass to the mem tile.
    is_free = fifo.ends[at].channel is None and all(end.depth for end in fifo.ends) and not fifo.needs_shared_memory
    is_new = host_name(fifo.name) not in (*device.fifos, *device.allocations)
    return at if is_free and is_new and fifo.stream_ports == (None, None) and (not at or len(kinds) == 2) else None


def with_detour(device: DeviceModel, name: str) -> DeviceModel:
    """The mem tile is that above the shim. For a logical shim it is logical too."""
    fifo = device.fifos[name]
    at = shim_end(device, fifo)
    assert at is not None
    old, shim = fifo.ends[at], device.tiles[fifo.ends[at].tile]
    tile = Tile(shim.origin, TileKind.MEM, shim.column, None if shim.is_logical else 1, shim.is_logical, None)
    known = (index for index, each in enumerate(device.tiles) if not tile.is_logical and each[1:5] == tile[1:5])
    held = old._replace(tile=next(known, len(device.tiles)))
    host = fifo._replace(name=host_name(name), ends=(held, old) if at else (old, held), has_own_depths=False)
    near = fifo._replace(ends=(*fifo.ends[:at], held, *fifo.ends[at + 1 :]))
    source, target = (name, host.name) if at else (host.name, name)
    return device.with_fifos([near, host])._replace(
        tiles=(*device.tiles, tile) if held.tile == len(device.tiles) else device.tiles,
        links=(*device.links, Link(fifo.origin, (source,), (target,), (), (), False, {})),
    )
