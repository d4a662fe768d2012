"""A sequence for restaged channels. An object's transfer is pushed where the first of its old parts was."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from aiefold.lower.schedule.items import AwaitItem, ChannelQueue, Item, PushItem
from aiefold.lower.schedule.split_transfers import PlanError
from aiefold.lower.tuning.restaging import Restaging
from aiefold.model.bd import Bd, Shape
from aiefold.model.pieces import Piece, in_elements
from aiefold.model.program import Program
from aiefold.model.sequence import Configure, Event, Push, Release, Task, Wait


def restaged(items: Sequence[Item], program: Program, chosen: Sequence[Restaging]) -> tuple[list[Item], Program]:
    """The scheduler's items, and the design that they stand for, whose transfers have yet to be fitted to BDs.

    `program` has the detours already.
    """
    assert program.device is not None
    by_name = {each.fifos[0].name: each for each in chosen}
    pushed_bytes: dict[ChannelQueue, int] = defaultdict(int)
    new: list[Item | None] = []
    for item in items:
        if not isinstance(item, PushItem | AwaitItem) or not (its := by_name.get(str(item.queue.channel))):
            new.append(item)
        elif isinstance(item, AwaitItem):
            new.append(item._replace(position_bytes=_objects(its, item.position_bytes) * its.object_bytes))
        else:
            first = _objects(its, pushed_bytes[item.queue])
            pushed_bytes[item.queue] += item.length_bytes
            objects = range(first, _objects(its, pushed_bytes[item.queue]))
            new.append(_push(item, its, objects) if objects else None)
    device = reduce(lambda device, each: each.applied_to(device), chosen, program.device)
    events = _events(program.events, new, by_name)
    return [item for item in new if item is not None], program._replace(device=device).with_events(events)


def _objects(restaging: Restaging, old_bytes: int) -> int:
    """How many new objects hold a part of the channel's first so many bytes."""
    return -(-old_bytes // (restaging.object_bytes * restaging.repeat))


def _push(old: PushItem, restaging: Restaging, objects: range) -> PushItem:
    if (data := old.data) is None:
        raise PlanError("this transfer cannot be written anew", old.origin)
    in_bits = (each.subdivided(restaging.element_bits).normalized() for each in restaging.host_patterns(objects))
    pieces = (Piece(data.memory, 0, each, old.origin) for each in in_bits)
    patterns = [in_elements(each, data.fields.element_bits, data.base_bits) for each in pieces]
    return replace(old, length_bytes=len(objects) * restaging.object_bytes, patterns=patterns, source=None, fault=None)


def _events(old: Sequence[Event], items: Sequence[Item | None], restaged: Mapping[str, Restaging]) -> Iterator[Event]:
    """`items` has an entry for each push and each wait, and None for a push that is gone."""
    transfers = (item for item in items if item is None or isinstance(item, PushItem | AwaitItem))
    awaited = {(item.queue, item.position_bytes) for item in items if isinstance(item, AwaitItem)}
    pushed_bytes: dict[ChannelQueue, int] = defaultdict(int)
    for event in old:
        item = next(transfers) if isinstance(event, Push | Wait) else None
        transfer = event.task if isinstance(event, Configure | Release) else event
        if not isinstance(transfer, Task | Push | Wait) or str(transfer.channel) not in restaged:
            yield event
        elif isinstance(item, PushItem):
            pushed_bytes[item.queue] += item.length_bytes
            task = _task(item, token=(item.queue, pushed_bytes[item.queue]) in awaited)
            yield from (Configure(item.origin, task), Push(item.origin, task.channel, task, 1, task.token))
        elif isinstance(item, AwaitItem) and (item.queue, item.position_bytes) in awaited:
            awaited.remove((item.queue, item.position_bytes))
            yield event


def _task(item: PushItem, *, token: bool) -> Task:
    assert item.data is not None
    _, memory, base_bits, fields, hints = item.data
    bits = fields.element_bits
    chain = [
        Bd(item.origin, memory, base_bits + each.offset * bits, Shape(bits, each.length, each.dims), hints=hints)
        for each in item.patterns
    ]
    return Task(item.origin, item.queue.channel, chain, token=token)
