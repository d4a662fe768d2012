"""What to write so that one end of an ObjectFifo gets another number of objects."""

from aiefold.access import TileKind
from aiefold.model.device import Fifo
from aiefold.model.machine import Machine, PoolUse


def with_depth(fifo: Fifo, pool: PoolUse, machine: Machine, depth: int) -> Fifo:
    """The other ends keep the objects that they have."""
    built = {each.at: len(each.objects) for each in machine.pools if each.name == pool.name}
    by_acquires = not pool.is_shared and machine.device.kind_of_row(pool.tile[1]) is TileKind.CORE
    if not fifo.has_own_depths and len(built) == 1 and (depth == 1 or not by_acquires):
        return fifo._replace(ends=tuple(end._replace(depth=depth) for end in fifo.ends))
    depths = built | {pool.at: depth}
    ends = (end._replace(depth=depths.get(at, end.depth)) for at, end in enumerate(fifo.ends))
    return fifo._replace(ends=tuple(ends), has_own_depths=True)


def depth_text(fifo: Fifo) -> str:
    return f"depths {[end.depth for end in fifo.ends]}" if fifo.has_own_depths else f"depth {fifo.ends[0].depth}"
