"""The uses of one buffer's bytes, and which of them a new use is not ordered with. A set of bytes is an int's bits."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from aiefold.model.bd import Origin
from aiefold.model.core_code import Op

if TYPE_CHECKING:
    from aiefold.sim.ordering.vector_clocks import Actor

ALL_BYTES = -1


def byte_mask(run_bytes: int, dims: Iterable[tuple[int, int]] = ()) -> int:
    """A run of bytes at each place of a nest of sizes and strides."""
    mask = (1 << run_bytes) - 1
    for size, stride in dims:
        copies = 1
        while copies < size:
            mask |= mask << min(copies, size - copies) * stride
            copies *= 2
    return mask


@dataclass(eq=False)
class Site:
    """An op of a core, a BD, or a write of the sequence."""

    actor: "Actor"
    origin: Origin
    writes: bool
    op: Op | None = None
    #: False where it may use fewer bytes than it is taken to, or none.
    is_exact: bool = True


@dataclass
class _Uses:
    """One actor's reads, or its writes."""

    covered: int = 0
    #: The actor's own count at the last use of each set of bytes, the oldest first.
    counts: dict[tuple[Site, int], int] = field(default_factory=dict)
    latest: dict[Site, tuple[int, int]] = field(default_factory=dict)


class AccessLog:
    def __init__(self) -> None:
        self._uses: dict[tuple[Actor, bool], _Uses] = {}

    def last_uses(self) -> list[tuple["Actor", dict[tuple[Site, int], int]]]:
        """All that it knows: for each actor's reads, and for its writes, their `counts`."""
        return [(actor, uses.counts) for (actor, _), uses in self._uses.items()]

    def add(self, site: Site, mask: int) -> list[tuple[Site, int]]:
        """Gives the earlier uses that conflict with this one and do not happen before it, with their bytes."""
        actor, writes, races = site.actor, site.writes, []
        clock = actor.clock
        for (other, wrote), uses in self._uses.items():
            if other is not actor and (wrote or writes) and uses.covered & mask:
                known = clock[other.index]
                for earlier, count in reversed(uses.counts.items()):
                    if count <= known:
                        break
                    if earlier[1] & mask:
                        races.append(earlier)
        uses, now = (
            self._uses.get((actor, writes)) or self._uses.setdefault((actor, writes), _Uses()),
            clock[actor.index],
        )
        count, earlier_mask = uses.latest.get(site, (0, 0))
        if count == now:  # A loop's elements between two releases are one use.
            uses.counts.pop((site, earlier_mask), None)
            mask |= earlier_mask
        uses.counts.pop((site, mask), None)
        uses.counts[site, mask], uses.latest[site] = now, (now, mask)
        uses.covered |= mask
        return races[::-1]
