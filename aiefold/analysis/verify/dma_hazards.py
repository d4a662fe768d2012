"""Where a DMA may not do what its sequence says: a full queue, a BD that is rewritten in use, a field too small."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from aiefold.access import DEVICES, Device, TileKind
from aiefold.access.registers import WORD_BITS
from aiefold.analysis.verify.order import SequenceOrder
from aiefold.model.bd import Bd, Memory
from aiefold.model.bd_faults import field_faults
from aiefold.model.sequence import Channel, Task
from aiefold.model.task_holds import Taken, reuses
from aiefold.sim.ordering.trace import Integers

_ANYWHERE = Memory("address")


class Hazard(NamedTuple):
    step: int
    message: str
    #: Equal in two sequences that have the same hazard at the same point.
    key: Hashable


def hazards_of(order: SequenceOrder, done: Integers) -> Iterator[Hazard]:
    """`done` has, for each step, the bytes that are known to have moved by then."""
    static = {(tile, bd_id) for tile, ids in order.sequence.static_ids.items() for bd_id in ids}

    def hazard(message: str, *facts: Hashable) -> Hazard:
        return Hazard(at, message, (what, *facts, order.pushed[at].tobytes(), order.awaited[at].tobytes()))

    for at, what, channel, task, write, *_ in reuses(order.steps, order.sequence.device, static):
        bd = write and f"BD {write.bd_id}"
        if write and what is Taken.STATIC_BD:
            yield hazard(f"this overwrites {bd}, which a static DMA has", write.tile, bd)
        elif write and what is Taken.STALE_BD:
            yield hazard(f"this starts {bd}, which has since been set anew", channel, write.bd and write.bd.addresses)
        elif channel:
            column = order.columns[channel]
            end = int(order.cuts_bytes[column][task + 1])
            if done[at, column] < end:
                full = f"this push may find the queue of {order.name_of(channel)} full"
                yield hazard(f"this may overwrite {bd} while it is in use" if write else full, column, end)


def misfits_of(order: SequenceOrder, *, splits_long_repeats: bool) -> Iterator[Hazard]:
    device = order.sequence.device
    for at, step in enumerate(order.steps):
        if isinstance(step, Task) and isinstance(step.channel, Channel):
            column = order.columns[step.channel]
            if misfit := _misfit(step, device, device.kind_of_row(step.channel.row), splits_long_repeats):
                message = f"this transfer does not fit a descriptor: {misfit}"
                yield Hazard(at, message, (column, *order.pushed[at : at + 2, column].tolist()))


def _misfit(transfer: Task, device: Device, kind: TileKind, may_run_long: bool) -> str | None:
    if transfer.runs > device.dmas[kind].runs_per_push and not may_run_long:
        return f"it runs {transfer.runs} times"
    for each in transfer.chain:
        if isinstance(each, Bd):
            anywhere = each.at(None, _ANYWHERE, each.offset_bits % WORD_BITS, each.bd_id)
            if fault := _field_fault(anywhere, device.name, kind):
                return fault
    return None


@lru_cache(maxsize=4096)
def _field_fault(descriptor: Bd, device_name: str, kind: TileKind) -> str | None:
    return next((message for _, message in field_faults(descriptor, DEVICES[device_name], kind)), None)
