"""Replaces each transfer that no BD holds by the tasks of its plan."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aiefold.access import Pattern
from aiefold.access.nesting import nested
from aiefold.access.planning import PlanLimits, PlannedTask, UnalignedError, plan
from aiefold.lower.schedule.items import Item, PushItem
from aiefold.model.bd import Origin

#: A stream of this many is near 10 MB.
MAX_BDS = 100_000


class Budget(NamedTuple):
    """How much of a tile's BD ids one channel may take."""

    most_chained: int
    most_queued: int
    #: Only memcpys, which every release spells alike.
    memcpys_only: bool = False
    #: Whether one new wait may make room in a queue for several pushes.
    spares_waits: bool = False


class PlanError(Exception):
    def __init__(self, message: str, origin: Origin) -> None:
        self.message = message
        self.origin = origin


def legalized(items: Sequence[Item], budget: Budget) -> list[Item]:
    result: list[Item] = []
    for item in items:
        if not isinstance(item, PushItem) or (item.source is not None and not item.fault):
            result.append(item)
        elif item.data is None:
            message = f"{item.fault}, and a split would change its locks, packets or padding"
            raise PlanError(f"this transfer does not fit: {message}", item.origin)
        else:
            result += [push for pattern, _ in nested(item.patterns) for push in planned(item, pattern, budget)]
    return result


def planned(like: PushItem, pattern: Pattern, budget: Budget) -> Iterator[PushItem]:
    """The pushes that move a pattern as `like` would."""
    assert like.data is not None
    fields, chained = like.data.fields, min(budget.most_chained, len(like.queue.ids))
    try:
        found = plan(
            pattern, PlanLimits(fields, 1, False) if budget.memcpys_only else PlanLimits(fields, max(1, chained))
        )
    except UnalignedError as error:
        raise PlanError(f"no DMA can make this transfer: {error}", like.origin) from None
    if found.descriptors > MAX_BDS:
        message = f"this transfer would take {found.descriptors:,} descriptors, and the limit is {MAX_BDS:,}"
        raise PlanError(f"{message}; give it shorter strides, or fewer dimensions", like.origin)
    for task in found.tasks(pattern.offset):
        is_memcpy = like.queue.takes_memcpys and (like.is_memcpy or budget.memcpys_only) and _is_memcpy(task, like)
        # mlir-aie rounds an element to whole bytes, in a task's length and in any offset.
        if fields.element_bits % 8 and (not is_memcpy or task.chain[0].offset):
            message = f"this transfer must be written anew, and mlir-aie misplaces {fields.element_bits}-bit elements"
            raise PlanError(f"{message}; give the buffer a type of whole bytes", like.origin)
        length = task.length * fields.element_bits // 8
        yield PushItem(
            like.queue, like.origin, is_memcpy, len(task.chain), length, like.data, [], task, like.wished_ids
        )


def _is_memcpy(task: PlannedTask, like: PushItem) -> bool:
    assert like.data is not None
    counts_once = task.iteration.size in (1, task.runs) and task.runs <= like.data.fields.limits.iterations
    return len(task.chain) == 1 and counts_once and memcpy_offsets(task) is not None


def memcpy_offsets(task: PlannedTask) -> tuple[int, int, int] | None:
    """A memcpy's offsets count turns of its dimensions. This gives one of the four, its stride, and its turns."""
    [pattern] = task.chain
    if pattern.offset % pattern.dims[-1].stride == 0:
        return 3, pattern.dims[-1].stride, pattern.offset // pattern.dims[-1].stride
    sizes = (task.runs, *(1,) * (3 - len(pattern.dims)), *pattern.sizes)
    return (sizes.index(1), 1, pattern.offset) if 1 in sizes else None
