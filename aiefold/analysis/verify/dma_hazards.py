"""Where a DMA may not do what its sequence says: a full queue, a BD that is rewritten in use, a field too small."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from aiefold.access import DEVICES, Device, TileKind
from aiefold.access.registers import WORD_BITS
from aiefold.analysis.verify.order import SequenceOrder
from aiefold.model.bd import Bd, Memory
from aiefold.model.bd_faults import field_faults
from aiefold.model.replay import BdWrite
from aiefold.model.sequence import Channel, Task
from aiefold.sim.trace import Integers

_ANYWHERE = Memory("address")


class Hazard(NamedTuple):
    step: int
    message: str
    #: Equal in two sequences that have the same hazard at the same point.
    key: Hashable


def hazards_of(order: SequenceOrder, done: Integers) -> Iterator[Hazard]:
    """`done` has, for each step, the bytes that are known to have moved by then."""
    sequence, device = order.sequence, order.sequence.device
    ends: list[list[int]] = [[0] for _ in order.columns]
    #: For each BD: how it was last set, and for each channel where its last task with that BD ends.
    contents: dict[tuple[tuple[int, int], int], BdWrite] = {}
    users: dict[tuple[tuple[int, int], int], dict[int, int]] = {}

    def hazard(at: int, message: str, *facts: Hashable) -> Hazard:
        return Hazard(at, message, (*facts, order.pushed[at].tobytes(), order.awaited[at].tobytes()))

    for at, step in enumerate(order.steps):
        if isinstance(step, BdWrite):
            slot = step.tile, step.bd_id
            contents[slot] = step
            if step.bd and step.bd_id in sequence.static_ids.get(step.tile, ()):
                yield hazard(at, f"this overwrites BD {step.bd_id}, which a static DMA has", "static", slot)
            for column, end in users.get(slot, {}).items():
                if done[at, column] < end:
                    yield hazard(at, f"this may overwrite BD {step.bd_id} while it is in use", "BD", column, end)
        elif isinstance(step, Task) and isinstance(channel := step.channel, Channel):
            column, kind = order.columns[channel], device.kind_of_row(channel.row)
            own, depth = ends[column], device.dmas[kind].queue_depth
            if len(own) > depth and done[at, column] < own[-depth]:
                message = f"this push may find the queue of {order.name_of(channel)} full"
                yield hazard(at, message, "queue", column, own[-depth])
            own.append(own[-1] + step.length_bytes)
            for bd_id, descriptor in zip(step.ids, step.chain, strict=False):
                users.setdefault((channel.tile, bd_id), {})[column] = own[-1]
                if (last := contents.get((channel.tile, bd_id))) and last.bd and last.displaces(descriptor):
                    message = f"this starts BD {bd_id}, which has since been set anew"
                    yield hazard(at, message, "stale", column, last.bd.addresses)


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
