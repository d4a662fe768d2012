"""How mlir-aie builds a link: one set of objects on one tile, in a segment for each part of a join or a distribute."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from aiefold.access import TileKind
from aiefold.model.bd import Origin
from aiefold.model.device import DeviceModel, Fifo, Link
from aiefold.model.machine import Place
from aiefold.model.windows import Windows, windows_of


class LinkBuffers(NamedTuple):
    origin: Origin
    #: Each with the index of its end on the link's tile.
    inputs: list[tuple[Fifo, int]]
    outputs: list[tuple[Fifo, int]]
    #: Whose objects they all use, and the elements of each part of an object.
    owner: tuple[Fifo, int]
    segments: list[range]
    takes_turns: bool = False
    windows: Windows | None = None

    @property
    def ends(self) -> set[tuple[str, int]]:
        return {(fifo.name, at) for fifo, at in (*self.inputs, *self.outputs)}


def build_links(device: DeviceModel, places: Sequence[Place]) -> Iterator[LinkBuffers | str]:
    """One for each of the device's links. A string says what is wrong with it."""
    taken: set[tuple[str, int]] = set()
    for link in device.links:
        built = _build(link, device, places)
        if isinstance(built, LinkBuffers) and built.ends & taken:
            built = "one of its ends is in another link too"
        taken |= set() if isinstance(built, str) else built.ends
        yield built


def _build(link: Link, device: DeviceModel, places: Sequence[Place]) -> LinkBuffers | str:
    if missing := [name for name in (*link.inputs, *link.outputs) if name not in device.fifos]:
        return f"there is no ObjectFifo {missing[0]}"
    ins, outs = ([device.fifos[name] for name in side] for side in (link.inputs, link.outputs))
    if not ins or not outs or min(len(ins), len(outs)) > 1:
        return "it must have one input or one output"
    tile = places[outs[0].ends[0].tile]
    inputs = [(fifo, at) for fifo in ins for at in range(1, len(fifo.ends)) if places[fifo.ends[at].tile] == tile]
    outputs = [(fifo, 0) for fifo in outs if places[fifo.ends[0].tile] == tile]
    if (len(inputs), len(outputs)) != (len(ins), len(outs)) or not tile[1]:
        return "its inputs must end, and its outputs start, on one tile that has memory"
    owner, parts = (outputs[0], ins) if len(ins) > 1 else (inputs[0], outs)
    sizes = [fifo.ends[at].elements for fifo, at in (*inputs, *outputs)]
    if link.takes_turns:
        return _flaw_in_turns(link, ins, outs) or LinkBuffers(
            link.origin, inputs, outputs, owner, [range(sizes[0])], True
        )
    if len(ins) == len(outs):
        if device.may_be_newest and (windows := windows_of(outs[0], sizes[0])):
            if device.target.kind_of_row(tile[1]) is not TileKind.MEM:
                windows = "only a mem tile can cut them"
            elif outs[0].repeat > 1 or outs[0].initial or any(fifo.iter_count for fifo in (*ins, *outs)):
                windows = "they cannot have a repeat_count, an iter_count or initial values"
            if isinstance(windows, str):
                return (
                    f"the dimensions of {outs[0].name} leave an object of {ins[0].name} to cut windows, but {windows}"
                )
            return LinkBuffers(link.origin, inputs, outputs, owner, [range(sizes[0])], windows=windows)
        owner = outputs[0] if outs[0].initial or (sizes[1] > sizes[0] and not outs[0].padding) else inputs[0]
        return LinkBuffers(link.origin, inputs, outputs, owner, [range(owner[0].ends[owner[1]].elements)])
    offsets = {"src_offsets": link.src_offsets, "dst_offsets": link.dst_offsets}
    used, unused = offsets if len(ins) > 1 else reversed(offsets)
    whole, starts, others = owner[0].ends[owner[1]].elements, offsets[used], offsets[unused] or ()
    if starts is None:
        starts = tuple(sum(part.ends[0].elements for part in parts[:index]) for index in range(len(parts)))
    if len(starts) != len(parts) or others:
        return f"it must have {len(parts)} {used} and no {unused}; it has {len(starts)} and {len(others)}"
    segments = [range(start, end) for start, end in pairwise([*starts, whole])]
    if starts[0] < 0 or not all(segments):
        return f"its {used} must rise, and stay below the {whole} elements of {owner[0].name}"
    return LinkBuffers(link.origin, inputs, outputs, owner, segments)


def _flaw_in_turns(link: Link, ins: list[Fifo], outs: list[Fifo]) -> str | None:
    if len(ins) == len(outs):
        return "to take turns, it must have several inputs or several outputs"
    if link.src_offsets or link.dst_offsets:
        return "it takes turns with whole objects, and so has no offsets"
    if len({(end.type, end.shape) for fifo in (*ins, *outs) for end in fifo.ends[:1]}) > 1:
        return "its turns must all have objects of one type"
    if len(outs) > 1 and any(len(fifo.ends) > 2 for fifo in outs):
        return "each of its turns must go to one consumer"
    return None
