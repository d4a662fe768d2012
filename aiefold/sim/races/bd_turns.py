"""Which BD of a ring a core has the turn of. To use another's buffer is to be out of step, race or no race."""

from collections.abc import Iterator
from typing import NamedTuple

from aiefold.model.bd import Bd
from aiefold.model.core_code import Op
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.ordering.shared_buffers import SharedBuffer, bytes_of_bd
from aiefold.sim.ordering.vector_clocks import ClockedArray, ClockedSemaphore
from aiefold.sim.semaphores import Process


class BdRing(NamedTuple):
    """Its BDs have a buffer each, and share one pair of locks with one core."""

    channel: DmaChannel
    core: Process
    bds: list[Bd]
    #: None for one that is not watched.
    buffers: list[SharedBuffer | None]
    #: The locks that the core acquires and releases, and the level at which the second starts.
    takes: ClockedSemaphore
    gives: ClockedSemaphore
    initial: int

    def is_given_to(self, op: Op | None) -> bool:
        """Whether this is a kernel that is given all the buffers, and may pick the right one."""
        memrefs = {
            use.memref
            for each in filter(None, self.buffers)
            for use in each.uses
            if use.op is op and use.writes is None
        }
        return len(memrefs) >= len(self.buffers) > 1

    @property
    def turns(self) -> range | None:
        """Those that the core holds, unless the sequence has set a lock."""
        is_known = not (self.takes.was_set or self.gives.was_set)
        return range(self.gives.released - self.initial, self.takes.acquired) if is_known else None

    def other_turn(self, turns: range, buffer: SharedBuffer) -> Bd | None:
        """The BD of the first of these turns, if none is this buffer's."""
        count = len(self.bds)
        return None if any(self.buffers[each % count] is buffer for each in turns) else self.bds[turns[0] % count]


def bd_rings(array: ClockedArray) -> Iterator[BdRing]:
    """Before the array has run."""
    for channel in array.channels.values():
        if len(channel.tasks) != 1 or channel.tasks[0].loops_to != 0 or not (ring := channel.tasks[0].bds):
            continue
        gives, takes = ring[0].acquire, ring[0].release
        if not (isinstance(gives, ClockedSemaphore) and isinstance(takes, ClockedSemaphore)):
            continue
        if any(
            (each.acquire, each.acquire_value, each.release, each.release_value) != (gives, -1, takes, 1)
            for each in ring
        ):
            continue
        users = {*gives.producers, *takes.consumers}
        is_pair = len(users) == 1 and {*gives.consumers, *takes.producers} == {channel}
        buffers = [part[0] if (part := array.part(*bytes_of_bd(each.bd))) else None for each in ring]
        are_apart = all(buffers.count(each) == 1 for each in buffers if each)
        if is_pair and are_apart and not (gives if channel.port.sends else takes).level:
            yield BdRing(channel, users.pop(), [each.bd for each in ring], buffers, takes, gives, gives.level)
