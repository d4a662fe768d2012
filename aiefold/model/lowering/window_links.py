"""Lowers a link that cuts windows: one buffer holds a whole pass of the stream, and one BD sends each window."""

from collections.abc import Sequence

from aiefold.access import Dim
from aiefold.model.bd import Bd, LocksAndPacket, LockUse, Shape
from aiefold.model.findings import Fault
from aiefold.model.links import LinkBuffers
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.lowering.pools import add_pool, check_bd, port_of
from aiefold.model.machine import Dma, Extent
from aiefold.model.pools import Endpoint, Pool


def add_window_link(
    builder: MachineBuilder, link: LinkBuffers, pool: Pool, ends: Sequence[Endpoint], name: str
) -> None:
    """`pool` is the input's as an ordinary link would have it."""
    assert link.windows is not None
    windows, (filler, drainer), machine = link.windows, ends, builder.machine
    elements, bits = pool.elements, pool.type.element_bits
    built = add_pool(builder, pool._replace(elements=windows.stored * elements, depth=1))
    [(memory, _)], [(free, full)] = built.objects, built.locks
    if free:
        machine.locks[free] = machine.locks[free]._replace(initial=windows.received)

    def bd(end: Endpoint, first: int, shape: Shape, taken: LockUse, given: LockUse) -> Bd:
        plain = Bd(end.origin, memory, first * elements * bits, shape)
        check_bd(builder, plain, end, Extent("the stream", 0, windows.stored * elements * bits))
        uses = (use if use.lock and use.value else None for use in (taken, given))
        return plain._replace(locks_and_packet=LocksAndPacket(None, *uses))  # type: ignore[arg-type]

    each_object = Shape(bits, elements, filler.dims[0], Dim(windows.received, elements))
    one_window = Shape(bits, link.outputs[0][0].ends[0].elements, windows.dims)
    filling = [bd(filler, windows.zeros_before, each_object, LockUse(free, -1), LockUse(full, 1))]
    draining = [
        bd(drainer, at * windows.advance, one_window, LockUse(full, -taken), LockUse(free, given))
        for at, (taken, given) in enumerate(windows.lock_counts())
    ]
    for end, ring in ((filler, filling), (drainer, draining)):
        machine.dmas.append(Dma(end.origin, port_of(builder, end), tuple(ring), 0, 1, 0, name, ring[0].length_bytes))
    message = (
        f"these dimensions leave the link's input object, so they cut {windows.outputs} windows out of each "
        f"{windows.received} objects; mlir-aie 1.4.3 refuses that, and no release is confirmed to have it"
    )
    builder.build_finding(Fault.NEWER_FORM, drainer.origin, message)
