"""Lowers ObjectFifos to locks, objects and rings of BDs, with as many of each as mlir-aie gives them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from aiefold.access import TileKind
from aiefold.model.bd import Bd, LocksAndPacket, LockUse, Memory, Origin, Shape, static_dims
from aiefold.model.device import Fifo, FifoEnd
from aiefold.model.findings import Fault
from aiefold.model.links import LinkBuffers, build_links
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.machine import Dma, Extent, FifoPort, LockState, Place, Port, Route

#: More objects, or descriptors in a ring, than any tile has room for.
_MOST_IN_A_RING = 2**16


class _Pool(NamedTuple):
    objects: tuple[Memory, ...]
    element_bits: int
    #: Each part of an object, with the locks that count its free and its full copies.
    segments: list[tuple[range, Hashable, Hashable]]
    repeat: int


class FifoLowering:
    def __init__(self, builder: MachineBuilder) -> None:
        self._builder = builder
        self._machine = builder.machine
        self._tiles = builder.placement.tiles
        self.fifos = {name: fifo for name, fifo in builder.device.fifos.items() if self._is_runnable(fifo)}
        self._links: list[LinkBuffers] = []
        # A fifo that cannot be run has its own finding.
        built = () if self._machine.findings else build_links(builder.device, self._tiles)
        for link, buffers in zip(builder.device.links, built, strict=False):
            if isinstance(buffers, str):
                builder.fault(Fault.MALFORMED, link.origin, f"this link cannot be built: {buffers}")
            else:
                self._links.append(buffers)
        self._linked = {end for link in self._links for end in link.ends}
        self._widest: Counter[tuple[str, int]] = Counter()

    def _is_runnable(self, fifo: Fifo) -> bool:
        if fifo.unknown:
            message = f"aiefold does not know what the attribute '{min(fifo.unknown)}' does"
            self._builder.fault(Fault.UNDECIDED, fifo.origin, message)
        elif fifo.flaw:
            self._builder.fault(Fault.MALFORMED, fifo.origin, fifo.flaw[0])
        elif fifo.is_plio:
            self._builder.fault(Fault.UNDECIDED, fifo.origin, "a PLIO is outside what aiefold models")
        return fifo.is_runnable

    def core_end(
        self, origin: Origin, name: str, port: int | None, tile: Place, acquired: int
    ) -> tuple[str, int] | str:
        """The end that an acquire or a release on this tile's core works on, or why it has none."""
        ends = self.fifos[name].ends if name in self.fifos else ()
        at = next(
            (at for at, end in enumerate(ends) if self._tiles[end.tile] == tile and port in (None, min(at, 1))), None
        )
        if at is None or (name, at) in self._linked:
            why = f"this core has no such end of {name}, or that end is in a link"
            is_unread = name not in self.fifos and name in self._builder.device.fifos
            self._builder.fault(Fault.UNDECIDED if is_unread else Fault.MALFORMED, origin, why)
            return why
        if self.fifos[name].stream_ports[min(at, 1)] is not None:
            return f"this end of {name} is a stream, and has no objects"
        self._widest[name, at] = max(self._widest[name, at], acquired)
        return name, at

    def lower(self) -> None:
        """Comes after every core's ends are looked up, since their acquires settle the depths."""
        for link in self._links:
            self._lower_link(link)
        for fifo in self.fifos.values():
            if self._shares_memory(fifo):
                pool = self._pool(fifo, 0, fifo.ends[0].depth, 1)
                self._give_to_core(fifo, 0, pool)
                self._give_to_core(fifo, 1, pool)
                continue
            ports = [self._port(fifo, at) for at in range(len(fifo.ends))]
            self._machine.routes += [Route(ports[0], target) for target in ports[1:]]
            for at, port in enumerate(ports):
                if port.bundle == "DMA" and port.tile[1] and (fifo.name, at) not in self._linked:
                    pool = self._pool(fifo, at, self._depth(fifo, at), 1 if at else fifo.repeat)
                    self._give_to_core(fifo, at, pool)
                    self._add_dma(fifo, at, pool, pool.segments, None)

    def _shares_memory(self, fifo: Fifo) -> bool:
        if len(fifo.ends) > 2 or fifo.needs_dma or any(end.dims for end in fifo.ends):
            return False
        first, second = tiles = [self._tiles[end.tile] for end in fifo.ends]
        are_cores = set(map(self._builder.kind_of, tiles)) == {TileKind.CORE}
        distance = abs(first[0] - second[0]) + abs(first[1] - second[1])
        return are_cores and distance <= 1 and self._linked.isdisjoint({(fifo.name, 0), (fifo.name, 1)})

    def _depth(self, fifo: Fifo, at: int) -> int:
        """Given one depth for all ends, a core gets one object more than it ever holds, whatever that depth is."""
        stated, widest = fifo.ends[at].depth, self._widest[fifo.name, at]
        if fifo.has_own_depths or not widest or not stated or (fifo.initial and not at) or widest == stated == 1:
            return stated
        return widest + 1

    def _port(self, fifo: Fifo, at: int) -> Port:
        tile, stream_port = self._tiles[fifo.ends[at].tile], fifo.stream_ports[min(at, 1)]
        if stream_port is not None:
            port = Port(tile, "Core", stream_port, not at)
        else:
            port = self._builder.placement.shim_ends.get((fifo.name, at)) or Port(tile, "DMA", (fifo.name, at), not at)
        self._machine.names[port] = fifo.name
        return port

    def _pool(
        self, fifo: Fifo, at: int, depth: int, repeat: int, parts: Sequence[tuple[range, str, str]] | None = None
    ) -> _Pool:
        """Each part comes with the fifo that fills it and the one that drains it."""
        end, machine = fifo.ends[at], self._machine
        if not 0 < depth * repeat <= _MOST_IN_A_RING or repeat < 1:
            message = (
                f"{fifo.name} has a depth of {depth} and a repeat count of {repeat} at tile {self._tiles[end.tile]}"
            )
            self._builder.fault(Fault.MALFORMED, fifo.origin, message)
            depth = repeat = 1
        objects = tuple(Memory("buffer", (fifo.name, at, index)) for index in range(depth))
        machine.memories |= dict.fromkeys(
            objects, -(-end.elements * max(end.element_bits, 8 * (end.element_bits == 1)) // 8)
        )
        initial = () if at else fifo.initial[:depth]
        for memory, value in zip(objects, initial, strict=False):
            self._builder.add_contents(fifo.origin, value, end.type, memory, 0)
        # Objects that are sent over and over as they are need no locks.
        has_locks = not (initial and (fifo.iter_count or 0) > 1 and parts is None)
        if not fifo.has_locks:
            has_locks = False
            self._builder.doubt_data(fifo.origin, f"{fifo.name} has no locks, so its data depends on timing")
        segments: list[tuple[range, Hashable, Hashable]] = []
        for elements, filler, drainer in parts or [(range(end.elements), fifo.name, fifo.name)]:
            free, full = ((fifo.name, at, elements.start, state) for state in ("free", "full"))
            machine.locks[free] = LockState(f"room in {drainer}", (depth - len(initial)) * repeat)
            machine.locks[full] = LockState(f"an object of {filler}", len(initial) * repeat)
            segments.append((elements, free, full) if has_locks else (elements, None, None))
        return _Pool(objects, end.element_bits, segments, repeat)

    def _give_to_core(self, fifo: Fifo, at: int, pool: _Pool) -> None:
        [(_, free, full)] = pool.segments
        locks = (full, free) if at else (free, full)
        self._machine.fifo_ports[fifo.name, at] = FifoPort(pool.objects, *locks, pool.repeat)

    def _lower_link(self, link: LinkBuffers) -> None:
        (owner, owner_at), parts = link.owner, len(link.segments)
        fillers, drainers = (
            [fifo.name for fifo, _ in side] * (parts // len(side)) for side in (link.inputs, link.outputs)
        )
        repeat = max(fifo.repeat for fifo, _ in link.outputs)
        pool = self._pool(
            owner, owner_at, owner.ends[owner_at].depth, repeat, [*zip(link.segments, fillers, drainers, strict=True)]
        )
        name = f"the link from {', '.join(dict.fromkeys(fillers))} to {', '.join(dict.fromkeys(drainers))}"
        for side in (link.inputs, link.outputs):
            for index, (fifo, at) in enumerate(side):
                self._add_dma(fifo, at, pool, pool.segments if len(side) == 1 else [pool.segments[index]], name)
        sizes = {fifo.ends[at].elements for fifo, at in (*link.inputs, *link.outputs)}
        if (
            parts == 1
            and len(sizes) > 1
            and self._builder.kind_of(self._tiles[owner.ends[owner_at].tile]) is TileKind.CORE
        ):
            message = "what a link of two sizes moves on a core tile has changed between releases"
            self._builder.fault(Fault.UNDECIDED, link.origin, message)

    def _add_dma(
        self, fifo: Fifo, at: int, pool: _Pool, segments: list[tuple[range, Hashable, Hashable]], name: str | None
    ) -> None:
        end, bits, origin = fifo.ends[at], pool.element_bits, fifo.origin
        one_object = []
        for elements, free, full in segments:
            # The filling end takes an object for all its repeats at once.
            uses = (
                (LockUse(free, -pool.repeat), LockUse(full, pool.repeat))
                if at
                else (LockUse(full, -1), LockUse(free, 1))
            )
            shape = self._shape(end, bits, len(elements), () if at else fifo.padding)
            first = Bd(origin, pool.objects[0], elements.start * bits, shape)
            self._builder.check_fields(first, self._tiles[end.tile], f"{fifo.name} at tile {self._tiles[end.tile]}")
            part = "an object" if len(pool.segments) == 1 else "a segment, which is what its dimensions apply to"
            self._builder.check_bounds(first, None, Extent(part, elements.start * bits, len(elements) * bits))
            one_object.append(first._replace(locks_and_packet=LocksAndPacket(None, *uses)) if free else first)
        copies = 1 if at else pool.repeat
        ring = tuple(each._replace(memory=memory) for memory in pool.objects for each in one_object * copies)
        rounds = fifo.iter_count if self._builder.kind_of(self._tiles[end.tile]) is TileKind.MEM else None
        if rounds and at:
            # The sender makes its repeats within a round, and the receiver needs a round for each.
            rounds *= fifo.repeat
        port, pad_value = Port(self._tiles[end.tile], "DMA", (fifo.name, at), not at), fifo.pad_value
        object_bytes = sum(each.shape.length for each in one_object) * bits // 8
        self._machine.dmas.append(
            Dma(origin, port, ring, None if rounds else 0, rounds or 1, pad_value, name, object_bytes)
        )

    def _shape(self, end: FifoEnd, bits: int, length: int, padding: tuple[tuple[int, int], ...]) -> Shape:
        if end.dims and any(map(any, padding)):
            return Shape(bits, max(length, end.elements), end.dims, padding=padding)
        dimensions = self._machine.device.dmas[self._builder.kind_of(self._tiles[end.tile])].dimensions
        return Shape(bits, length, static_dims(end.dims, bits, length, dimensions))
