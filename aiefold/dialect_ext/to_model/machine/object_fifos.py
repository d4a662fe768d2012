"""Lowers ObjectFifos to locks, objects and rings of descriptors, with as many of each as mlir-aie gives them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import count
from typing import NamedTuple

from mlir import ir

from aiefold.access import Pattern, TileKind
from aiefold.dialect_ext.to_model.machine.context import Reading
from aiefold.dialect_ext.to_model.machine.links import End, Fifo, Link, read_fifo, read_link
from aiefold.dialect_ext.to_model.machine.physical import add_contents
from aiefold.dialect_ext.views.values import integer, symbol_name
from aiefold.model.bd import Bd, LocksAndPacket, LockUse, Memory, Shape, with_spare_dimension
from aiefold.model.findings import Fault, undecided
from aiefold.model.machine import Dma, Extent, FifoPort, Lock, Place, Port, Route
from aiefold.model.sequence import Channel

#: More objects, or descriptors in a ring, than any tile has room for.
_MOST_IN_A_RING = 2**16
_PRODUCE = 0


class _Pool(NamedTuple):
    objects: tuple[Memory, ...]
    element_bits: int
    #: Each part of an object, with the locks that count its free and its full copies.
    segments: list[tuple[range, Hashable, Hashable]]
    repeat: int


def acquired(op: ir.Operation) -> int:
    size = integer(op.attributes.get("size"))
    return len(op.results) if size is None else size


class ObjectFifos:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._machine = reading.machine
        read = (read_fifo(reading, op) for op in reading.ops["aie.objectfifo"])
        self.fifos = {fifo.name: fifo for fifo in read if fifo}
        #: The shim channel of each one that has a shim end.
        self.channels: dict[str, Channel] = {}
        self._linked: set[tuple[str, int]] = set()
        self._widest: Counter[tuple[str, int] | None] = Counter()
        self._used = {port for route in self._machine.routes for port in route[:2]} | self._machine.names.keys()

    def end_of(self, op: ir.Operation, tile: Place) -> tuple[str, int] | None:
        """The end that an acquire or a release on this tile's core works on."""
        name, port = f"@{symbol_name(op.attributes.get('objFifo_name'))}", integer(op.attributes.get("port"))
        ends = self.fifos[name].ends if name in self.fifos else []
        fitting = (at for at, end in enumerate(ends) if end.tile == tile and port in (None, int(at != _PRODUCE)))
        return next(((name, at) for at in fitting), None)

    def note_acquire(self, end: tuple[str, int], op: ir.Operation) -> None:
        self._widest[end] = max(self._widest[end], acquired(op))

    def read_links(self) -> list[Link]:
        links = []
        # A fifo that could not be read has its own finding.
        for op in self._reading.ops["aie.objectfifo.link"] if not self._machine.findings else ():
            link = read_link(self._reading, op, self.fifos)
            ends = set() if isinstance(link, str) else {(fifo.name, at) for fifo, at in (*link.inputs, *link.outputs)}
            if isinstance(link, str) or ends & self._linked:
                why = link if isinstance(link, str) else "one of its ends is in another link too"
                self._reading.fault(Fault.MALFORMED, op.location, f"this link cannot be built: {why}")
            else:
                self._linked |= ends
                links.append(link)
        return links

    def is_linked(self, end: tuple[str, int]) -> bool:
        return end in self._linked

    def lower(self, links: list[Link]) -> None:
        """Comes after every acquire is noted, since those settle the depths."""
        for link in links:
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
        (first, second, *more), attributes = fifo.ends, fifo.op.attributes
        is_plain = not more and not first.dims and not second.dims and not fifo.flag("via_DMA")
        if not is_plain or any(name in attributes for name in ("repeat_count", "aie_stream", "consumerElemType")):
            return False
        if {self._reading.kind_of(end.tile) for end in fifo.ends} != {TileKind.CORE}:
            return False
        distance = abs(first.tile[0] - second.tile[0]) + abs(first.tile[1] - second.tile[1])
        return distance <= 1 and self._linked.isdisjoint({(fifo.name, 0), (fifo.name, 1)})

    def _depth(self, fifo: Fifo, at: int) -> int:
        """Given one depth for all ends, a core gets one object more than it ever holds, whatever that depth is."""
        stated, widest = fifo.ends[at].depth, self._widest[fifo.name, at]
        if fifo.has_own_depths or not widest or not stated or (fifo.initial and not at) or widest == stated == 1:
            return stated
        return widest + 1

    def _port(self, fifo: Fifo, at: int) -> Port:
        tile, sends = fifo.ends[at].tile, not at
        if fifo.number("aie_stream") in (int(not sends), 2):
            port = Port(tile, "Core", fifo.number("aie_stream_port"), sends)
        elif tile[1]:
            port = Port(tile, "DMA", (fifo.name, at), sends)
        else:
            port = next(each for n in count() if (each := Port(tile, "DMA", n, sends)) not in self._used)
            self._used.add(port)
            assert isinstance(port.number, int)
            self.channels.setdefault(fifo.name, Channel(*tile, int(sends), port.number))
        self._machine.names[port] = fifo.name
        return port

    def _pool(
        self, fifo: Fifo, at: int, depth: int, repeat: int, parts: Sequence[tuple[range, str, str]] | None = None
    ) -> _Pool:
        """Each part comes with the fifo that fills it and the one that drains it."""
        end, machine = fifo.ends[at], self._machine
        if not 0 < depth * repeat <= _MOST_IN_A_RING or repeat < 1:
            message = f"{fifo.name} has a depth of {depth} and a repeat count of {repeat} at tile {end.tile}"
            self._reading.fault(Fault.MALFORMED, fifo.op.location, message)
            depth = repeat = 1
        objects = tuple(Memory("buffer", (fifo.name, at, index)) for index in range(depth))
        machine.memories |= dict.fromkeys(
            objects, -(-end.elements * max(end.element_bits, 8 * (end.element_bits == 1)) // 8)
        )
        initial = [] if at else fifo.initial[:depth]
        for memory, value in zip(objects, initial, strict=False):
            add_contents(self._reading, fifo.op, value, end.memref, memory, 0)
        # Objects that are sent over and over as they are need no locks.
        has_locks = not (initial and (fifo.number("iter_count") or 0) > 1 and parts is None)
        if fifo.flag("disable_synchronization"):
            has_locks = False
            finding = undecided(
                f"{fifo.name} has no locks, so its data depends on timing", machine.locate(fifo.op.location)
            )
            machine.data_doubts.append(finding)
        segments: list[tuple[range, Hashable, Hashable]] = []
        for elements, filler, drainer in parts or [(range(end.elements), fifo.name, fifo.name)]:
            free, full = ((fifo.name, at, elements.start, state) for state in ("free", "full"))
            machine.locks[free] = Lock(f"room in {drainer}", (depth - len(initial)) * repeat)
            machine.locks[full] = Lock(f"an object of {filler}", len(initial) * repeat)
            segments.append((elements, free, full) if has_locks else (elements, None, None))
        return _Pool(objects, end.element_bits, segments, repeat)

    def _give_to_core(self, fifo: Fifo, at: int, pool: _Pool) -> None:
        [(_, free, full)] = pool.segments
        locks = (full, free) if at else (free, full)
        self._machine.fifo_ports[fifo.name, at] = FifoPort(pool.objects, *locks, pool.repeat)

    def _lower_link(self, link: Link) -> None:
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
        if parts == 1 and len(sizes) > 1 and self._reading.kind_of(owner.ends[owner_at].tile) is TileKind.CORE:
            message = "what a link of two sizes moves on a core tile has changed between releases"
            self._reading.fault(Fault.UNDECIDED, link.op.location, message)

    def _add_dma(
        self, fifo: Fifo, at: int, pool: _Pool, segments: list[tuple[range, Hashable, Hashable]], name: str | None
    ) -> None:
        end, bits, origin = fifo.ends[at], pool.element_bits, fifo.op.location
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
            self._reading.check_fields(first, end.tile, f"{fifo.name} at tile {end.tile}")
            part = "an object" if len(pool.segments) == 1 else "a segment, which is what its dimensions apply to"
            self._reading.check_bounds(first, None, Extent(part, elements.start * bits, len(elements) * bits))
            one_object.append(first._replace(locks_and_packet=LocksAndPacket(None, *uses)) if free else first)
        copies = 1 if at else pool.repeat
        ring = tuple(each._replace(memory=memory) for memory in pool.objects for each in one_object * copies)
        rounds = fifo.number("iter_count") if self._reading.kind_of(end.tile) is TileKind.MEM else None
        if rounds and at:
            # The sender makes its repeats within a round, and the receiver needs a round for each.
            rounds *= fifo.repeat
        port, pad_value = Port(end.tile, "DMA", (fifo.name, at), not at), fifo.number("padValue") or 0
        object_bytes = sum(each.shape.length for each in one_object) * bits // 8
        self._machine.dmas.append(
            Dma(origin, port, ring, None if rounds else 0, rounds or 1, pad_value, name, object_bytes)
        )

    def _shape(self, end: End, bits: int, length: int, padding: tuple[tuple[int, int], ...]) -> Shape:
        if end.dims and any(map(any, padding)):
            return Shape(bits, max(length, end.elements), end.dims, padding=padding)
        dimensions = self._machine.device.dmas[self._reading.kind_of(end.tile)].dimensions
        outlasts = length > Pattern(end.dims).length
        return Shape(bits, length, with_spare_dimension(end.dims, bits, dimensions) if outlasts else end.dims)
