"""Moves a wait that only buffering would end, and adds those that the outputs lack."""

from collections import Counter
from collections.abc import Sequence

from aiefold.access import TileKind
from aiefold.lower.schedule.items import AwaitItem, ChannelQueue, Item, PushItem
from aiefold.model.sequence import AnyChannel
from aiefold.sim.ordering.trace import NEVER, Trace


def with_safe_waits(items: Sequence[Item], trace: Trace) -> list[Item]:
    """A wait comes after the pushes that make room for its data. At the end each output that can end is awaited."""
    pushed: Counter[AnyChannel] = Counter()
    awaited: Counter[ChannelQueue] = Counter()
    last_pushes: dict[ChannelQueue, PushItem] = {}
    result, held = list[Item](), list[AwaitItem]()

    def can_end(wait: AwaitItem) -> bool:
        needs = trace.needs(wait.queue.channel, wait.position_bytes).items()
        return all(count <= pushed[channel] for channel, count in needs)

    for item in items:
        if isinstance(item, AwaitItem):
            held.append(item)
            awaited[item.queue] = item.position_bytes
        else:
            result.append(item)
        if isinstance(item, PushItem):
            pushed[item.queue.channel] += item.length_bytes
            last_pushes[item.queue] = item
        result += [wait for wait in held if can_end(wait)]
        held = [wait for wait in held if not can_end(wait)]
    for queue, push in last_pushes.items():
        end = pushed[queue.channel]
        if (
            not queue.sends
            and queue.kind is TileKind.SHIM
            and awaited[queue] < end
            and trace.rank(queue.channel, end) < NEVER
        ):
            held.append(AwaitItem(push.origin, queue, end))
    return result + held
