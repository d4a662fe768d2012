"""Gives each BD of a sequence its id: the one that the source asks for, or the lowest that is free."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from aiefold.access import TileKind
from aiefold.access.registers import REGISTERS
from aiefold.errors import AiefoldError, Diagnostic, Position
from aiefold.model.bd import Bd, Origin
from aiefold.model.queues import match_tokens
from aiefold.model.sequence import Channel, Configure, Event, Push, Release, RuntimeSequence, Task, Wait
from aiefold.wording import aligned

_Slot = tuple[int, int, int]
#: aiecc gives a trace the last id of a shim.
TRACE_ID = 15
#: The releases in which a task that is freed again frees its ids, whichever task has them by now.
_FREEING_BY_ID = ("1.3", "1.4", "1.4.3")


def usable_ids(kind: TileKind, channel_number: int) -> range:
    """A mem tile's even channels have the lower half of its BDs, and its odd ones the upper."""
    count = REGISTERS[kind].descriptors
    if kind is not TileKind.MEM:
        return range(count)
    return range(count // 2, count) if channel_number % 2 else range(count // 2)


def assign_ids(
    sequence: RuntimeSequence, *, spare_memcpys: bool = True, name: Callable[[Channel], str] = str, release: str = ""
) -> dict[Task, list[int]]:
    """As mlir-aie does, except that a free id is never one that a memcpy or a static DMA has at the time.

    With a `release`, a task that is freed again has the effect that it has there.
    """
    # Only a BD that asks for no id needs them.
    memcpy_spans = cache(lambda: _memcpy_spans(sequence.events) if spare_memcpys else {})
    last_to_first = reversed(list(enumerate(sequence.events)))
    releases = {event.task: index for index, event in last_to_first if isinstance(event, Release)}
    held: dict[_Slot, Task] = {}
    ids: dict[Task, list[int]] = {}
    awaited: set[Task] = set()

    def refuse(origin: Origin, message: str) -> AiefoldError:
        return AiefoldError(message, sequence.locate(origin))

    def is_free(slot: _Slot, start: int, end: int) -> bool:
        if slot in held or slot[2] in sequence.static_ids.get(slot[:2], ()):
            return False
        spans = memcpy_spans().get(slot, [])
        before_end = bisect_left(spans, (end, 0))
        return not before_end or spans[before_end - 1][1] < start

    for index, event in enumerate(sequence.events):
        if isinstance(event, Release) and isinstance(channel := event.task.channel, Channel):
            for slot in ((*channel.tile, bd_id) for bd_id in ids.get(event.task, ())):
                if slot in held and (held[slot] is event.task or release in _FREEING_BY_ID):
                    del held[slot]
                elif event.task not in awaited and release.startswith("1.4"):
                    why = "by an earlier free of this task, or a second one of a task that had the id before"
                    raise refuse(event.origin, f"BD id {slot[2]} was already freed, {why}")
            if isinstance(wait := sequence.events[index - 1], Wait) and wait.for_task and wait.origin == event.origin:
                awaited.add(event.task)
        if not isinstance(event, Configure) or not isinstance(channel := event.task.channel, Channel):
            continue
        task = event.task
        usable = usable_ids(sequence.device.kind_of_row(channel.row), channel.number)
        asked = [each.bd_id if isinstance(each, Bd) else None for each in task.chain]
        for bd_id in asked:
            if bd_id is not None and bd_id not in usable:
                raise refuse(
                    event.origin, f"BD id {bd_id} is not one of {usable[0]} to {usable[-1]}, which its channel has"
                )
            if bd_id is not None and not task.is_memcpy:
                if (*channel.tile, bd_id) in held:
                    raise refuse(event.origin, f"BD id {bd_id} is in use; await or free the task that has it first")
                held[*channel.tile, bd_id] = task
        ids[task] = []
        for bd_id in asked:
            if bd_id is None:
                end = releases.get(task, len(sequence.events))
                bd_id = next((each for each in usable if is_free((*channel.tile, each), index, end)), None)
                if bd_id is None:
                    holders = (held.get((*channel.tile, each)) for each in usable)
                    raise _none_left(holders, channel, name, sequence.locate(event.origin))
                held[*channel.tile, bd_id] = task
            ids[task].append(bd_id)
    return ids


def _none_left(
    holders: Iterable[Task | None], channel: Channel, name: Callable[[Channel], str], position: Position
) -> AiefoldError:
    """`holders` has the task of each id that the channel can use."""
    counts = Counter(
        f"tasks on {name(each.channel)}" if each and isinstance(each.channel, Channel) else "memcpys and static DMAs"
        for each in holders
    )
    table = aligned([("", who, str(count)) for who, count in counts.most_common()], right={2})
    message = f"all {counts.total()} BD ids of the tile of {name(channel)} are in use; await or free a task first"
    return AiefoldError(message, position, (Diagnostic(f"they go to:\n{table}", position, "note"),))


def _memcpy_spans(events: list[Event]) -> dict[_Slot, list[tuple[int, int]]]:
    """From which event to which a memcpy may be running with each BD."""
    starts: dict[_Slot, list[int]] = defaultdict(list)
    for index, event in enumerate(events):
        if isinstance(event, Push) and isinstance(event.first, Task) and event.first.is_memcpy:
            only = event.first.chain[0]
            if isinstance(only, Bd) and only.bd_id is not None and isinstance(event.channel, Channel):
                starts[*event.channel.tile, only.bd_id].append(index)
    ends = match_tokens(events).done_by() if starts else {}
    spans: dict[_Slot, list[tuple[int, int]]] = {}
    for slot, indices in starts.items():
        # Each span reaches as far as any before it, so that the last one before a point tells of all.
        spans[slot], furthest = [], 0
        for start in indices:
            furthest = max(furthest, ends.get(start, len(events)))
            spans[slot].append((start, furthest))
    return spans
