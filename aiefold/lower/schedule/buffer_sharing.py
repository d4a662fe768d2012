"""Whether one channel may write what another reads or writes, for any part of a sequence."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from typing import NamedTuple

from aiefold.access import Pattern
from aiefold.access.coverage import overlap
from aiefold.access.listing import TooLargeError
from aiefold.lower.schedule.items import Item, PushItem


class _Use(NamedTuple):
    """A pattern of a buffer, in bits."""

    buffer: int
    start: int
    end: int
    end_of_first_run: int
    #: A channel that writes, or all those that read.
    user: int
    pattern: Pattern


class BufferSharing:
    """An index of the buffers that have several users. Layers that use the same addresses share their entries."""

    def __init__(self, pushes: Sequence[PushItem], are_like_buffers_one: bool) -> None:
        numbers: dict[Hashable, int] = defaultdict(count().__next__)
        by_buffer: dict[int, dict[int, list[PushItem]]] = defaultdict(lambda: defaultdict(list))
        for push in pushes:
            if push.data:
                buffer = numbers[push.data.fields.element_bits if are_like_buffers_one else push.data.memory]
                by_buffer[buffer][numbers[None if push.queue.sends else push.queue]].append(push)
        places: dict[tuple[int, int, int, int, Pattern], int] = defaultdict(count().__next__)
        self._places_of = {
            push: [places[buffer, user, push.data.fields.element_bits, push.data.base_bits, p] for p in push.patterns]
            for buffer, by_user in by_buffer.items()
            for user, own in by_user.items()
            for push in own
            if len(by_user) > 1 and push.data
        }
        self._uses = [_use(*each) for each in places]
        self._overlaps: dict[frozenset[int], bool] = {}

    def may_conflict(self, items: Iterable[Item]) -> bool:
        places = frozenset(at for item in items if isinstance(item, PushItem) for at in self._places_of.get(item, ()))
        if places not in self._overlaps:
            self._overlaps[places] = _may_overlap(sorted((self._uses[at] for at in places), key=lambda use: use[:2]))
        return self._overlaps[places]


def _use(buffer: int, user: int, element_bits: int, base_bits: int, elements: Pattern) -> _Use:
    bits = elements.subdivided(element_bits).normalized()
    bits = Pattern(bits.dims, base_bits + bits.offset)
    return _Use(buffer, bits.offset, bits.extent, bits.offset + bits.run_length, user, bits)


def _may_overlap(uses: list[_Use]) -> bool:
    """They are sorted. Their ends decide most cases, and only patterns that interleave are compared."""
    by_buffer: dict[int, list[_Use]] = defaultdict(list)
    for use in uses:
        by_buffer[use.buffer].append(use)
    if any(_meet((use.start, use.end_of_first_run, use.user) for use in own) for own in by_buffer.values()):
        return True
    for own in (own for own in by_buffer.values() if _meet((use.start, use.end, use.user) for use in own)):
        by_user: dict[int, list[Pattern]] = defaultdict(list)
        for use in own:
            by_user[use.user].append(use.pattern)
        try:
            if overlap(*by_user.values()):
                return True
        except TooLargeError:
            return True
    return False


def _meet(ranges: Iterable[tuple[int, int, int]]) -> bool:
    """Whether the ranges of two users do. They come by their starts."""
    reach, last_user = 0, None
    for start, end, user in ranges:
        if start < reach and user != last_user:
            return True
        reach, last_user = max(reach, end), user
    return False
