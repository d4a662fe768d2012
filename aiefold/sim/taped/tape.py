"""The order of a run's data actions.

An entry is an iterator, whose `next` does the next action of one core or channel. It keeps its own place, so the
entries of a period that the engine skips are only played again, whichever buffers and addresses they come to.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from aiefold.sim.periods import Periods, Snapshot

if TYPE_CHECKING:
    from aiefold.sim.tile_array import TileArray

Actions = Iterator[Any]


class TapePosition(NamedTuple):
    entries: int
    #: With those that the repeats stand for.
    actions: int


class Tape:
    def __init__(self) -> None:
        self._entries: list[Actions] = []
        self.note = self._entries.append
        self._played_entries = self._played_actions = self._repeated_actions = 0

    def clear(self) -> None:
        self._entries.clear()
        self._repeated_actions = 0
        self.rewind()

    def rewind(self) -> None:
        self._played_entries = self._played_actions = 0

    @property
    def end(self) -> TapePosition:
        return TapePosition(len(self._entries), len(self._entries) + self._repeated_actions)

    @property
    def fraction_played(self) -> float:
        return self._played_actions / (self.end.actions or 1)

    def repeat(self, start: TapePosition, end: TapePosition, count: int) -> None:
        if start != end:
            self.note(self._repeats(self._entries[start.entries : end.entries], count))
            self._repeated_actions += count * (end.actions - start.actions)

    def play(self) -> None:
        """What has been noted since the last time. The entries stay, as a later period may hold them."""
        first, self._played_entries = self._played_entries, len(self._entries)
        if first < self._played_entries:
            self._play(self._entries[first:])

    def _play(self, entries: Sequence[Actions]) -> None:
        deque(map(next, entries), 0)
        self._played_actions += len(entries)

    def _repeats(self, entries: Sequence[Actions], count: int) -> Actions:
        while True:
            for _ in range(count):
                self._play(entries)
            yield


class TapedPeriods(Periods):
    def __init__(self, array: "TileArray", tape: Tape) -> None:
        super().__init__(array)
        self._tape = tape

    def _carried(self) -> TapePosition:
        return self._tape.end

    def _skip(self, then: Snapshot, now: Snapshot, count: int) -> None:
        super()._skip(then, now, count)
        self._tape.repeat(then.carried, now.carried, count)
