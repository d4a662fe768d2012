"""What `check` says of ObjectFifos and links before any run."""

from collections import defaultdict
from collections.abc import Iterable

from aiefold.model.device import Fifo
from aiefold.model.fifo_rules import FifoRules, Reasons
from aiefold.model.findings import Fault
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.machine import Port
from aiefold.model.sequence import DIRECTIONS


def settle_release(builder: MachineBuilder, rules: FifoRules) -> bool:
    """Reports what the design's release refuses, and says whether that is 1.4.3 or later."""

    def refuse(reasons: Reasons, when: str = "") -> None:
        for origin, message in reasons:
            builder.build_finding(Fault.MALFORMED, origin, when + message, "error")

    for origin, message in rules.flaws():
        builder.fault(Fault.MALFORMED, origin, message)
    refuse(rules.refused_by_all())
    with_pools = builder.device.has_pools_lowering
    if with_pools is None:
        for origin, message in rules.refused_before_pools():
            builder.build_finding(Fault.NEWER_FORM, origin, f"this needs mlir-aie 1.4.3 or later: up to 1.4, {message}")
            with_pools = True
    if with_pools:
        refuse(rules.refused_with_pools(), "from mlir-aie 1.4.3 on, ")
        refuse(rules.unserved(), "from mlir-aie 1.4.3 on, ")
    elif with_pools is None:
        for origin, change in rules.changed_by_pools():
            builder.fault(Fault.UNDECIDED, origin, f"{change}, and the text suits both; convert it with --syntax")
    else:
        refuse(rules.refused_before_pools(), "up to mlir-aie 1.4, ")
    return bool(with_pools)


def check_pins(builder: MachineBuilder, ends: Iterable[tuple[Fifo, int]]) -> None:
    """For ends that have a DMA channel of their own."""
    device, placement = builder.device, builder.placement
    users: dict[Port, list[Fifo]] = defaultdict(list)
    for fifo, at in ends:
        if (end := fifo.ends[at]).channel is not None:
            users[Port(placement.tiles[end.tile], "DMA", end.channel, not at)].append(fifo)
    taken = {
        placement.port(port) for flow in device.flows if not flow.packet for port in (*flow.sources, *flow.targets)
    }
    for port, (*others, fifo) in users.items():
        most = device.target.resources[builder.kind_of(port.tile)].channels[port.sends]
        pin = f"{fifo.name} is pinned to {DIRECTIONS[port.sends]} channel {port.number}"
        if port.number not in range(most):
            builder.fault(Fault.MALFORMED, fifo.origin, f"{pin}, and its tile has {most}")
        elif others and device.may_be_newest and all(each.is_packet for each in (*others, fifo)):
            message = f"{pin} with {others[0].name}, and aiefold does not follow ObjectFifos that share a channel"
            builder.fault(Fault.UNDECIDED, fifo.origin, message)
        elif others or port in taken:
            builder.fault(
                Fault.MALFORMED, fifo.origin, f"{pin}, which {others[0].name if others else 'a flow'} has too"
            )


def refuse_shared_memory(builder: MachineBuilder, fifo: Fifo, obstacle: str | None) -> None:
    """For one that asks for it, and does not get it where its tiles are."""
    asks = f"{fifo.name} asks for shared memory"
    is_loose = any(builder.device.tiles[end.tile].is_loose for end in fifo.ends)
    if not obstacle and is_loose and builder.device.target.shares_memory:
        builder.fault(Fault.UNDECIDED, fifo.origin, f"{asks}, and aiefold does not know if its cores become neighbours")
    else:
        builder.fault(Fault.MALFORMED, fifo.origin, f"{asks}, but {obstacle or 'its cores reach none in common'}")
