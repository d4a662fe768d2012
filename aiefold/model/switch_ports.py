"""The ports of each kind of stream switch, and which of them it can connect."""

from aiefold.access import Device, TileKind
from aiefold.model.machine import Place
from aiefold.model.switches import SwitchPort


def _ports(**counts: int) -> list[SwitchPort]:
    return [(bundle, number) for bundle, count in counts.items() for number in range(count)]


# In the order of their registers.
MASTERS = {
    TileKind.SHIM: _ports(TileControl=1, FIFO=1, South=6, West=4, North=6, East=4),
    TileKind.MEM: _ports(DMA=6, TileControl=1, South=4, North=6),
    TileKind.CORE: _ports(Core=1, DMA=2, TileControl=1, FIFO=1, South=4, West=4, North=6, East=4),
}
SLAVES = {
    TileKind.SHIM: _ports(TileControl=1, FIFO=1, South=8, West=4, North=4, East=4, Trace=1),
    TileKind.MEM: _ports(DMA=6, TileControl=1, South=6, North=4, Trace=1),
    TileKind.CORE: _ports(Core=1, DMA=2, TileControl=1, FIFO=1, South=6, West=4, North=4, East=4, Trace=2),
}
RULES_PER_SLAVE = 4
#: The slaves that reach only some bundles, and of those all ports (None) or one.
_NARROW: dict[tuple[TileKind, str], dict[str, int | None]] = {
    (TileKind.SHIM, "Trace"): {"FIFO": None, "South": None, "West": 0, "East": 0},
    (TileKind.MEM, "Trace"): {"DMA": 5, "South": None},
    (TileKind.MEM, "TileControl"): {"DMA": 5, "South": None, "North": None},
    (TileKind.CORE, "Trace"): {"DMA": 0, "FIFO": None, "South": None},
    (TileKind.CORE, "TileControl"): dict.fromkeys(("Core", "FIFO", "South", "West", "North", "East")),
}


def connection_fault(device: Device, tile: Place, slave: SwitchPort, master: SwitchPort) -> str | None:
    kind, (source, start), (target, end) = device.kind_of_row(tile[1]), slave, master
    at_edge = {"West": tile[0] == 0, "East": tile[0] == device.columns - 1, "North": tile[1] == device.rows - 1}
    for port, ports, side in ((slave, SLAVES, "input"), (master, MASTERS, "output")):
        if port not in ports[kind] or at_edge.get(port[0]):
            return f"the switch of this {kind.value} tile has no {side} {port[0]} {port[1]}"
    if narrow := _NARROW.get((kind, source)):
        is_legal = narrow.get(target, -1) in (None, end)
    elif source == target:
        is_legal = source not in ("Core", "TileControl") and (
            start == end or (kind, source) == (TileKind.SHIM, "South")
        )
    else:
        # A stream that only passes through a mem tile keeps its number.
        is_legal = start == end or (kind, {source, target}) != (TileKind.MEM, {"North", "South"})
    return None if is_legal else f"the switch of a {kind.value} tile cannot connect {source} {start} to {target} {end}"
