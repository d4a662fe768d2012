"""Whether one channel may write what another reads or writes, for any part of a sequence."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from itertools import count

from aiefold.access import Pattern
from aiefold.access.coverage import overlap
from aiefold.access.listing import TooLargeError
from aiefold.lower.schedule.items import Item, PushItem


class BufferSharing:
    """An index of the buffers that have several users. Layers that use the same addresses share their entries."""

    def __init__(self, pushes: Sequence[PushItem], are_like_buffers_one: bool) -> None:
        numbers: dict[Hashable, int] = defaultdict(count().__next__)
        by_buffer: dict[int, dict[int, list[PushItem]]] = defaultdict(lambda: defaultdict(list))
        for push in pushes:
            if push.data:
                buffer = numbers[push.data.fields.element_bits if are_like_buffers_one else push.data.memory]
                # Those that only read count as one user.
                by_buffer[buffer][numbers[None if push.queue.sends else push.queue]].append(push)
        places: dict[tuple[int, int, int, int, Pattern], int] = defaultdict(count().__next__)
        self._places_of = {
            push: [places[buffer, user, push.data.fields.element_bits, push.data.base_bits, p] for p in push.patterns]
            for buffer, by_user in by_buffer.items()
            for user, own in by_user.items()
            for push in own
            if len(by_user) > 1 and push.data
        }
        self._uses = [(buffer, user, _in_bits(each, bits, base)) for buffer, user, bits, base, each in places]
        self._overlap = cache(self._overlap_of)

    def may_conflict(self, items: Iterable[Item]) -> bool:
        pushes = (item for item in items if isinstance(item, PushItem))
        return self._overlap(frozenset(at for push in pushes for at in self._places_of.get(push, ())))

    def _overlap_of(self, places: frozenset[int]) -> bool:
        by_buffer: dict[int, dict[int, list[Pattern]]] = defaultdict(lambda: defaultdict(list))
        for buffer, user, pattern in (self._uses[at] for at in places):
            by_buffer[buffer][user].append(pattern)
        try:
            return any(overlap(*by_user.values()) for by_user in by_buffer.values())
        except TooLargeError:
            return True


def _in_bits(elements: Pattern, element_bits: int, base_bits: int) -> Pattern:
    bits = elements.subdivided(element_bits)
    return Pattern(bits.dims, base_bits + bits.offset)
