"""The flows of a design that is routed in whole or in part."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

from aiefold.model.bd import Origin
from aiefold.model.device import Flow, Tile, TilePort, Unread
from aiefold.model.machine import Place, Port
from aiefold.model.switches import ALL_IDS, PACKET_ID_MASK, Switch, is_wire, trace_routes


def with_routes(
    stated: list[Flow],
    tiles: Sequence[Tile],
    switches: Mapping[Place, Switch],
    homes: Mapping[Place, tuple[int, Origin]],
) -> tuple[list[Flow], list[Unread]]:
    """The router leaves some flows in the design that it has routed. Where they differ, the switches count.

    `homes` has the tile of each switch, and its op.
    """

    def placed(port: TilePort) -> Port:
        return Port(cast(Place, tiles[port.tile][2:4]), *port[1:])

    flows, doubts = [], []
    routed: dict[Port, set[int]] = defaultdict(set)
    for route in trace_routes(switches):
        source, target = (
            TilePort(homes[tile][0], bundle, cast(int, number), sends) for tile, bundle, number, sends in route[:2]
        )
        origin = homes[route.source.tile][1]
        packets: list[tuple[int, int] | None] = [(each, PACKET_ID_MASK) for each in route.packet_ids or ()]
        flows += [Flow(origin, (source,), (target,), each, route.keeps_header) for each in packets or [None]]
        routed[route.source].update(route.packet_ids or ALL_IDS)
        if not route.is_whole:
            doubts.append((origin, f"at {route.target} a packet from here is routed by a second header in its data"))
    for flow in stated:
        ids = {flow.packet[0]} if flow.packet else ALL_IDS
        if sources := tuple(each for each in flow.sources if not ids & routed[placed(each)]):
            flows.append(flow._replace(sources=sources))
            if switches and any(is_wire(placed(each)) for each in (*sources, *flow.targets)):
                doubts.append((flow.origin, "this flow ends at a switch that is set by hand; check the routed design"))
    return flows, [Unread(origin, "a switch", why, connects_tiles=True) for origin, why in doubts[:1]]
