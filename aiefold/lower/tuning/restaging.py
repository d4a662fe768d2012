"""The ways in which a mem tile can hold more of a host channel's data: to repeat it, and to do the tiling.

A link's object becomes a block of several old ones. The shim moves each block once, in the order of its addresses,
and the link's dimensions give each core the old order. In a join or a distribute, each segment does that by itself.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from keyword import iskeyword
from math import ceil
from typing import NamedTuple

from aiefold.access import WORD_BITS, BdLimits, Dim, Dims, Pattern, TileKind
from aiefold.access.composing import gathered, repeated
from aiefold.access.registers import LOCK_MOST
from aiefold.lower.tuning.detours import host_name, shim_end, with_detour
from aiefold.lower.tuning.host_streams import HostStream, HostStreams, divisors
from aiefold.lower.tuning.object_layout import fitted_walks
from aiefold.model.device import DeviceModel, Fifo, FifoEnd, Link
from aiefold.model.links import LinkBuffers, build_links
from aiefold.model.program import Program

#: The largest size of an ObjectFifo's dimension that every release takes.
_MOST_TURNS = 512
_DEPTHS = (2, 1)


@dataclass(frozen=True, kw_only=True)
class Restaging:
    #: The ObjectFifo that the sequence names.
    fifo: str
    sends: bool
    object_bytes: int
    depth: int
    repeat: int
    #: Of the mem tile.
    memory_bytes: int
    old_memory_bytes: int
    #: In one launch.
    host_bytes: int
    old_host_bytes: int
    run_bytes: int
    old_run_bytes: int
    #: As they will be. The shim's comes first.
    fifos: tuple[Fifo, ...]
    link: Link
    #: What the shim moves for one object, and where the objects start in their host buffers. In the fifo's elements.
    block: Pattern
    starts: tuple[Pattern, ...]

    @property
    def shape(self) -> Hashable:
        """Equal for those that do the same to channels that differ only in their place."""
        return self.sends, self.is_detour, self.block, self.depth, self.repeat, self.host_bytes, self.object_bytes

    @property
    def is_detour(self) -> bool:
        """Whether the data passed no mem tile before."""
        return self.fifos[0].name != self.fifo

    @property
    def element_bits(self) -> int:
        return self.fifos[0].ends[0].element_bits

    def host_patterns(self, objects: range) -> list[Pattern]:
        """What the shim moves for these of the launch's objects."""
        starts = gathered(self.starts, [Pattern.of([len(objects)], [1], objects.start)])
        return [Pattern((*each.dims, *self.block.dims), each.offset).normalized() for each in starts]

    def applied_to(self, device: DeviceModel) -> DeviceModel:
        if self.fifos[0].name not in device.fifos:
            device = with_detour(device, self.fifo)
        fifos = []
        # Other detours may have added tiles.
        for fifo in self.fifos:
            ends = zip(fifo.ends, device.fifos[fifo.name].ends, strict=True)
            fifos.append(fifo._replace(ends=tuple(end._replace(tile=known.tile) for end, known in ends)))
        links = tuple(self.link if each.inputs == self.link.inputs else each for each in device.links)
        return device.with_fifos(fifos)._replace(links=links)

    @property
    def summary(self) -> str:
        where = "a mem tile on its way" if self.is_detour else "its mem tile"
        changes = [f"{self.fifo} has {self.depth} x {self.object_bytes:,} bytes in {where}"]
        if self.repeat > 1:
            saving = f"the shim reads {self.host_bytes:,} bytes, not {self.old_host_bytes:,}"
            changes.append(f"which sends each object {self.repeat} times, so that {saving}")
        if self.run_bytes != self.old_run_bytes:
            changes.append(f"and host runs of {self.run_bytes:,} bytes, not {self.old_run_bytes:,}")
        return ", ".join(changes)

    @property
    def iron(self) -> tuple[str, ...]:
        """The arguments that make it in an IRON script."""
        host, *parts = self.fifos
        name, held, ends = _variable(host.name), host.ends[self.sends], [e.ends[not self.sends] for e in parts]
        own, dims, depths = _pairs(held.dims), [_pairs(end.dims) for end in ends], [end.depth for end in ends]
        fifo = f"{name} = ObjectFifo({_array_type(held)}, depth={self.depth}"
        types, repeat = ", ".join(map(_array_type, ends)), self.repeat if self.repeat > 1 else None
        each_part = f"{list(self.link.src_offsets or self.link.dst_offsets or [0])}, obj_types=[{types}], {depths=}"
        if not self.sends:
            lines = f"{fifo}, dims_to_stream={own})", f"{name}.prod().join({each_part}, dims_from_stream={dims})"
        else:
            call = f"split({each_part}, dims_to_stream={dims}, repeat_counts={[repeat] * len(parts)})"
            if len(parts) == 1:
                call = f"forward(obj_type={types}, depth={depths[0]}, dims_to_stream={dims[0]}, repeat_count={repeat})"
            lines = f"{fifo})", f"{name}.cons(dims_from_stream={own}).{call}"
        first, *others = self.host_patterns(range(self.host_bytes // self.object_bytes))
        tap = f"offset={first.offset}, sizes={list(first.sizes)}, strides={list(first.strides)}"
        more = f", and {len(others)} more" if others else ""
        return *lines, f"{'fill' if self.sends else 'drain'} {name} with {tap}{more}, in one transfer or several"


def _variable(fifo: str) -> str:
    """A symbol such as @in is no name in Python."""
    name = fifo.removeprefix("@")
    return name if name.isidentifier() and not iskeyword(name) else "of_" + re.sub(r"\W", "_", name)


def _pairs(dims: Dims) -> list[tuple[int, int]] | None:
    return [(size, stride) for size, stride in dims] or None


def _array_type(end: FifoEnd) -> str:
    dtype = end.type.dtype
    return f"np.ndarray[{end.shape}, np.dtype[{dtype if dtype == 'bfloat16' else f'np.{dtype}'}]]"


class _HostLink(NamedTuple):
    """A link on a mem tile, with a shim on one side."""

    link: Link
    sends: bool
    host: Fifo
    parts: list[Fifo]
    #: Of the objects that all of them share.
    depth: int
    segment: int

    @property
    def elements(self) -> int:
        return self.segment * len(self.parts)

    def walks(self, count: int) -> list[Pattern]:
        """The host's and then each part's way through one segment of so many objects, laid end to end."""
        ends = (self.host.ends[self.sends], *(part.ends[not self.sends] for part in self.parts))
        return [repeated([Pattern(end.dims or (Dim(self.segment, 1),))], count)[0] for end in ends]


def restagings(program: Program) -> dict[str, list[Restaging]]:
    """By the shim's ObjectFifo. Each has objects that fit a mem tile, and no rival that is as good in less memory."""
    device = program.device
    if not (device and program.sequence and program.surroundings) or program.read_other_sequences():
        return {}
    shims = {at for at, tile in enumerate(device.tiles) if tile.kind is TileKind.SHIM}
    senders = {name for name, fifo in device.fifos.items() if fifo.ends and fifo.ends[0].tile in shims}
    streams = HostStreams(program, senders | {name for name, each in device.allocations.items() if each.sends})
    found = {}
    for name, own in _host_links(device):
        stream = streams.of(name, own.host.ends[0].element_bits)
        if stream and (candidates := _best(list(_candidates(device, name, own, stream)))):
            found[name] = candidates
    return found


def _host_links(device: DeviceModel) -> Iterator[tuple[str, _HostLink]]:
    """Those that it has, and those that detours would give it. Each with the name that the sequence has for it."""
    direct = {
        host_name(name): name
        for name, fifo in device.fifos.items()
        if _is_plain(device, fifo) and shim_end(device, fifo) is not None
    }
    device = reduce(with_detour, direct.values(), device)
    # Logical tiles need no place for this.
    places = [(index, 1) for index in range(len(device.tiles))]
    for link, built in zip(device.links, build_links(device, places), strict=True):
        if not isinstance(built, str) and (own := _host_link(device, link, built)):
            yield direct.get(own.host.name, own.host.name), own


def _host_link(device: DeviceModel, link: Link, built: LinkBuffers) -> _HostLink | None:
    ends, (owner, owner_at) = [*built.inputs, *built.outputs], built.owner
    hosts = [(fifo, at) for fifo, at in ends if any(device.tiles[end.tile].kind is TileKind.SHIM for end in fifo.ends)]
    if link.unknown or built.takes_turns or built.windows or len(hosts) != 1:
        return None
    (host, at), segment = hosts[0], len(built.segments[0])
    parts = [fifo for fifo, _ in ends if fifo is not host]
    is_simple = (
        device.tiles[owner.ends[owner_at].tile].kind is TileKind.MEM
        and len(built.inputs if at else built.outputs) == 1
        and all(len(fifo.ends) == 2 for fifo in ([host] if at else [host, *parts]))
        and all(_is_plain(device, fifo) and len(device.links_of(fifo)) == 1 for fifo in (host, *parts))
        and {fifo.ends[0].element_bits for fifo in (host, *parts)} in ({8}, {16}, {WORD_BITS})
        and all(each == range(index * segment, (index + 1) * segment) for index, each in enumerate(built.segments))
        and all(segment % part.ends[0].elements == 0 for part in parts)
    )
    own = _HostLink(link, bool(at), host, parts, owner.ends[owner_at].depth, segment)
    # Only a walk that visits each element once can be laid out anew.
    return own if is_simple and all(walk.length == segment and walk.inverse() for walk in own.walks(1)) else None


def _is_plain(device: DeviceModel, fifo: Fifo) -> bool:
    extras = fifo.repeat > 1, fifo.iter_count, fifo.initial, fifo.padding, fifo.is_packet, fifo.name in device.delegates
    has_one_type = len({end.elements for end in fifo.ends}) == 1
    return fifo.is_runnable and fifo.has_locks and has_one_type and not any(extras)


def _candidates(device: DeviceModel, name: str, own: _HostLink, stream: HostStream) -> Iterator[Restaging]:
    limits, bits = device.target.dmas[TileKind.MEM], own.host.ends[0].element_bits
    fields = BdLimits(limits, bits, limits.dimensions, size_elements=_MOST_TURNS, stride_elements=limits.step_words)
    room = device.target.resources[TileKind.MEM].memory_bytes * 8 // bits
    old_run, old_length = stream.run_length, stream.length
    for block in stream.blocks(own.elements, room):
        count = block.length // own.elements
        if not limits.holds_length(count * own.segment, bits) or not (ordered := _in_address_order(block, own)):
            continue
        (new_block, order), (host_walk, *walks) = ordered, own.walks(count)
        has_longer_runs, repeats = new_block.run_length > old_run, stream.most_repeats(block)
        if not (has_longer_runs or repeats > 1) or not (reordered := host_walk.compose(order)):
            continue
        if not (dims := fitted_walks((reordered, *walks), fields)):
            continue
        for depth in _depths(own, count):
            for repeat in _repeats(device, own, repeats, depth):
                if (has_longer_runs or repeat > 1) and (starts := stream.block_starts(block, repeat)):
                    moved = HostStream([Pattern((*each.dims, *new_block.dims)) for each in starts])
                    yield Restaging(
                        fifo=name,
                        sends=own.sends,
                        object_bytes=block.length * bits // 8,
                        depth=depth,
                        repeat=repeat,
                        memory_bytes=depth * block.length * bits // 8,
                        old_memory_bytes=own.depth * own.elements * bits // 8 if name == own.host.name else 0,
                        host_bytes=moved.length * bits // 8,
                        old_host_bytes=old_length * bits // 8,
                        run_bytes=moved.run_length * bits // 8,
                        old_run_bytes=old_run * bits // 8,
                        fifos=_new_fifos(own, count, depth, repeat, dims),
                        link=_new_link(own, count),
                        block=new_block,
                        starts=tuple(starts),
                    )


def _in_address_order(block: Pattern, own: _HostLink) -> tuple[Pattern, Pattern] | None:
    """The block by segments, each in rising addresses; and where each element of a segment came in it before."""
    count, parts = block.length // own.elements, len(own.parts)
    starts = block.compose(Pattern.of([parts], [own.segment]))
    first = block.compose(Pattern.of([count, own.segment], [own.elements, 1]))
    whole = block.compose(Pattern.of([parts, count, own.segment], [own.segment, own.elements, 1]))
    if not (starts and first and whole and whole.same_addresses(Pattern((*starts.dims, *first.dims)))):
        return None
    steps = [Pattern(first.dims[at + 1 :]).length for at in range(len(first.dims))]
    loops = sorted(zip(first.dims, steps, strict=True), key=lambda loop: -loop[0].stride)
    rising = Pattern((*starts.dims, *(dim for dim, _ in loops))).normalized()
    return rising, Pattern(tuple(Dim(dim.size, step) for dim, step in loops))


def _depths(own: _HostLink, count: int) -> Sequence[int]:
    # A link's objects are those of the ObjectFifo with the larger ones, or else of its input.
    is_owner = own.sends or count * own.elements > own.parts[0].ends[0].elements
    return _DEPTHS if is_owner else (own.depth,)


def _repeats(device: DeviceModel, own: _HostLink, most: int, depth: int) -> list[int]:
    """1, and the two highest that a lock and the BDs allow. Other channels may need the BDs of the highest."""
    # A design that replays from a mem tile is reported to time out on npu1.
    if not own.sends or not device.target.is_aie2p:
        return [1]
    # The even and the odd channels each have half of the BDs. Each copy takes one, unless there is a single object.
    copies = LOCK_MOST if depth == 1 else device.target.dmas[TileKind.MEM].descriptors // 2 // ceil(len(own.parts) / 2)
    return [1, *[each for each in divisors(most)[1:] if depth * each <= copies][-2:]]


def _new_fifos(own: _HostLink, count: int, depth: int, repeat: int, dims: Sequence[Dims]) -> tuple[Fifo, ...]:
    def at_link(fifo: Fifo, at: int, dims: Dims, segments: int) -> Fifo:
        end = fifo.ends[at]._replace(dims=dims, lengths=(count * own.segment,) * segments)
        return fifo._replace(ends=(*fifo.ends[:at], end, *fifo.ends[at + 1 :]))

    shape = (count * own.elements,)
    ends = tuple(
        end._replace(type=end.type._replace(shape=shape), shape=shape, depth=depth, lengths=shape)
        for end in own.host.ends
    )
    host = at_link(own.host._replace(ends=ends), own.sends, dims[0], len(own.parts))
    parts = [at_link(part, not own.sends, its, 1) for part, its in zip(own.parts, dims[1:], strict=True)]
    return host, *(part._replace(repeat_count=repeat, needs_dma=True) if repeat > 1 else part for part in parts)


def _new_link(own: _HostLink, count: int) -> Link:
    if len(own.parts) == 1:
        return own.link
    offsets = tuple(accumulate([count * own.segment] * (len(own.parts) - 1), initial=0))
    return own.link._replace(dst_offsets=offsets) if own.sends else own.link._replace(src_offsets=offsets)


def _best(candidates: list[Restaging]) -> list[Restaging]:
    def beats(one: Restaging, other: Restaging) -> bool:
        is_like = (one.depth, one.repeat) == (other.depth, other.repeat)
        return is_like and one.object_bytes < other.object_bytes and one.run_bytes >= other.run_bytes

    return [each for each in candidates if not any(beats(other, each) for other in candidates)]
