"""A packet's header that reaches a receiver whose BDs have room only for the data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aiefold.access.registers import WORD_BYTES
from aiefold.model.bd import Bd
from aiefold.model.findings import Fault, Finding
from aiefold.model.machine import Machine, Port, Route
from aiefold.model.sequence import pushed_tasks


def kept_headers(machine: Machine) -> Iterator[Finding]:
    """A circuit flow keeps every header. A receiver whose lengths suit the data alone expects none."""
    if not (routes := [each for each in machine.routes if each.keeps_header or not each.packet]):
        return
    chains: dict[Port, list[Sequence[Bd]]] = defaultdict(list)
    for dma in machine.dmas:
        chains[dma.port].append(dma.chain)
    for task, channel in pushed_tasks(machine.steps):
        chains[Port.of(channel)].append(task.bds)
    for route in routes:
        senders = {bd.length_bytes: bd for chain in chains[route.source] for bd in chain if _takes(route, bd)}
        if not senders:
            continue
        receivers = {bd.length_bytes: bd for chain in reversed(chains[route.target]) for bd in reversed(chain)}
        # One BD may take the header, and the next the data.
        lengths = {*receivers, *(sum(bd.length_bytes for bd in chain) for chain in chains[route.target])}
        if any(_one_divides_the_other(sent + WORD_BYTES, length) for sent in senders for length in lengths):
            continue
        pairs = ((sent, length) for sent in senders for length in receivers if _one_divides_the_other(sent, length))
        if pair := next(pairs, None):
            message = (
                f"this takes {pair[1]:,} bytes, and has no room for the packet header that its flow keeps, "
                "so the data shifts by a word with each packet"
            )
            why = f"this sends {pair[0]:,} bytes, and a header of {WORD_BYTES} before them"
            finding = Finding(Fault.KEPT_HEADER, message, machine.locate(receivers[pair[1]].origin), "warning")
            yield finding.with_note(why, machine.locate(senders[pair[0]].origin))


def _takes(route: Route, bd: Bd) -> bool:
    packet = bd.locks_and_packet.packet
    return packet is not None and route.takes(packet[1])


def _one_divides_the_other(one: int, other: int) -> bool:
    return min(one, other) > 0 and max(one, other) % min(one, other) == 0
