"""A lock that several acquire or release. A run shows one order, so an acquire learns only what every order gives it.

An acquire needs as many units as it and the acquires before it take. Of those, one releaser must have given what the
others cannot have. That is the safe ordering of Helmbold, McDowell and Wang.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping

from aiefold.sim.ordering.trace import Integers
from aiefold.sim.ordering.vector_clocks import Actor


class Releases:
    """One actor's, in order."""

    def __init__(self) -> None:
        self.clocks: list[Integers] = []
        self.totals = [0]

    def not_after(self, actor: Actor) -> int:
        """The units of those that need not wait for what this actor does now."""
        index = actor.index
        return self.totals[bisect_left(self.clocks, actor.clock[index], key=lambda clock: clock[index])]


class SharedLock:
    def __init__(self, initial: int, foreseen: Mapping[int, Releases]) -> None:
        """`foreseen` has the releases of a whole earlier run, since a later one might have come sooner."""
        self._initial = initial
        self._foreseen = foreseen
        #: Both by the actor's index. For each acquire, the actor's own count, and the total that it has taken.
        self.releases: dict[int, Releases] = defaultdict(Releases)
        self._acquires: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], [0]))

    def release(self, actor: Actor, amount: int) -> None:
        own = self.releases[actor.index]
        own.clocks.append(actor.published())
        own.totals.append(own.totals[-1] + amount)

    def acquire(self, actor: Actor, amount: int) -> int | None:
        """Gives the index of an actor whose turn this may take, and which would then wait for ever."""
        counts, totals = self._acquires[actor.index]
        counts.append(actor.clock[actor.index])
        totals.append(totals[-1] + amount)
        possible = {index: each.totals[-1] for index, each in self.releases.items()}
        for index in self._foreseen.keys() - {actor.index}:
            possible[index] = max(possible.get(index, 0), self._foreseen[index].not_after(actor))
        needed = None
        # What it learns may show more acquires to be before it.
        while needed != (needed := self._taken_before(actor)):
            for clock in self._needed_for(needed, possible):
                actor.learn(clock)
        in_this_run = list(self._needed_for(sum(totals[-1] for _, totals in self._acquires.values()), possible))
        for index, (counts, _) in self._acquires.items():
            unseen = bisect_right(counts, actor.clock[index])
            if unseen < len(counts) and any(clock[index] >= counts[unseen] for clock in in_this_run):
                return index
        return None

    def _needed_for(self, units: int, possible: Mapping[int, int]) -> Iterator[Integers]:
        """Each actor's last release without which the lock cannot give so many."""
        for index, releases in self.releases.items():
            if (least := units - self._initial - sum(possible.values()) + possible[index]) > 0:
                yield releases.clocks[min(bisect_left(releases.totals, least), len(releases.clocks)) - 1]

    def _taken_before(self, actor: Actor) -> int:
        return sum(totals[bisect_right(counts, actor.clock[at])] for at, (counts, totals) in self._acquires.items())
