"""Whose memory and locks a core or a DMA can address, and where a cascade can go."""

from aiefold.access import Device, TileKind
from aiefold.model.machine import Place

#: Of a mem tile's channels, only the first four reach its neighbours.
CHANNELS_WITH_NEIGHBOURS = 4


def neighbours(device: Device, tile: Place) -> list[Place]:
    """A core has those to its south, north and west, and a mem tile those to its west and east."""
    (column, row), kind = tile, device.kind_of_row(tile[1])
    if kind is TileKind.SHIM or not device.shares_memory:
        return []
    steps = ((0, -1), (0, 1), (-1, 0)) if kind is TileKind.CORE else ((-1, 0), (1, 0))
    near = ((column + across, row + up) for across, up in steps)
    return [each for each in near if has_tile(device, each) and device.kind_of_row(each[1]) is kind]


def has_tile(device: Device, tile: Place) -> bool:
    return 0 <= tile[0] < device.columns and 0 <= tile[1] < device.rows


def reaches(device: Device, user: Place, home: Place) -> bool:
    return home == user or home in neighbours(device, user)


def cascades_to(source: Place, target: Place) -> bool:
    return target in ((source[0], source[1] - 1), (source[0] + 1, source[1]))
