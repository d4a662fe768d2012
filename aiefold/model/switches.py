"""The routes that the stream switches of an array make, whether ops or registers set them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from aiefold.access.registers import WORD_BYTES
from aiefold.model.machine import Place, Port

#: A bundle and a number. Data enters a switch at a slave, and leaves it at a master.
SwitchPort = tuple[str, int]

PACKET_ID_MASK = 0x1F
ALL_IDS = frozenset(range(PACKET_ID_MASK + 1))
#: The DMA channel that a shim's mux can join to a south port, by whether it sends and that port's number.
SHIM_DMAS = {(True, 3): 0, (True, 7): 1, (False, 2): 0, (False, 3): 1}
_NEIGHBOURS = {"North": (0, 1, "South"), "South": (0, -1, "North"), "East": (1, 0, "West"), "West": (-1, 0, "East")}


class PacketRule(NamedTuple):
    value: int
    mask: int
    masters: list[SwitchPort]


@dataclass
class Switch:
    #: By slave: the masters that it is wired to, or else its rules.
    circuits: dict[SwitchPort, list[SwitchPort]] = field(default_factory=dict)
    rules: dict[SwitchPort, list[PacketRule]] = field(default_factory=dict)
    dropping_header: set[SwitchPort] = field(default_factory=set)
    #: The keys of `SHIM_DMAS` that its mux selects.
    muxed: set[tuple[bool, int]] = field(default_factory=set)

    def outputs(self, slave: SwitchPort, ids: frozenset[int]) -> Iterator[tuple[SwitchPort, frozenset[int]]]:
        """Each master that a slave's data reaches, with the packet ids that do."""
        yield from ((master, ids) for master in self.circuits.get(slave, ()))
        for value, mask, masters in self.rules.get(slave, ()):
            if matching := frozenset(each for each in ids if not (each ^ value) & mask):
                ids -= matching  # The first rule that matches wins.
                yield from ((master, matching) for master in masters)

    def end(self, tile: Place, port: SwitchPort, *, sends: bool) -> Port:
        if port[0] == "South" and (sends, port[1]) in self.muxed:
            return Port(tile, "DMA", SHIM_DMAS[sends, port[1]], sends)
        return Port(tile, *port, sends)


class SwitchRoute(NamedTuple):
    source: Port
    #: A wire, if the next switch takes nothing from it.
    target: Port
    #: The ids of the packets that take it; None for a circuit.
    packet_ids: tuple[int, ...] | None
    keeps_header: bool
    #: False if it ends where a switch looks for a second header, behind one that was dropped.
    is_whole: bool = True


def packet_header(tile: Place, kind: int, packet_id: int) -> bytes:
    word = tile[0] % 128 << 21 | tile[1] % 32 << 16 | kind % 8 << 12 | packet_id & PACKET_ID_MASK
    odd_parity = 1 - word.bit_count() % 2
    return (odd_parity << 31 | word).to_bytes(WORD_BYTES, "little")


def is_wire(port: Port) -> bool:
    """Whether it only leads to the next switch."""
    return port.bundle in _NEIGHBOURS and (port.bundle, port.tile[1]) != ("South", 0)


def trace_routes(switches: Mapping[Place, Switch]) -> list[SwitchRoute]:
    return [
        route
        for tile, switch in sorted(switches.items())
        for slave in (*switch.circuits, *switch.rules)
        if not is_wire(Port(tile, *slave, True))
        for route in _routes_from(switches, tile, slave)
    ]


def _routes_from(switches: Mapping[Place, Switch], tile: Place, slave: SwitchPort) -> Iterator[SwitchRoute]:
    source = switches[tile].end(tile, slave, sends=True)
    seen: dict[tuple[Place, SwitchPort], frozenset[int]] = defaultdict(frozenset)
    ends: dict[tuple[Port, bool, bool, bool], frozenset[int]] = defaultdict(frozenset)
    pending = [(tile, slave, ALL_IDS, True, True)]
    while pending:
        tile, slave, ids, is_circuit, has_header = pending.pop()
        switch = switches[tile]
        is_circuit &= slave not in switch.rules
        for master, passing in switch.outputs(slave, ids):
            end, keeps = switch.end(tile, master, sends=False), has_header and master not in switch.dropping_header
            is_whole = True
            if is_wire(end):
                across, up, facing = _NEIGHBOURS[master[0]]
                beyond, entry = (tile[0] + across, tile[1] + up), (facing, master[1])
                following = switches.get(beyond) or Switch()
                if is_whole := keeps or entry not in following.rules:
                    taken = frozenset[int]().union(*(each for _, each in following.outputs(entry, passing)))
                    if new := taken - seen[beyond, entry]:
                        seen[beyond, entry] |= new
                        pending.append((beyond, entry, new, is_circuit, keeps))
                    passing -= taken
            if passing:
                ends[end, is_circuit, keeps, is_whole] |= passing
    for (target, is_circuit, keeps, is_whole), ids in sorted(ends.items()):
        yield SwitchRoute(source, target, None if is_circuit else tuple(sorted(ids)), keeps, is_whole)
