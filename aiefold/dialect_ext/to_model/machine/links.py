"""An `aie.objectfifo` and an `aie.objectfifo.link`, as the design states them."""

from itertools import pairwise
from math import prod
from typing import NamedTuple

from mlir import ir

from aiefold.access import Dims
from aiefold.dialect_ext.to_model.bds import struct_fields
from aiefold.dialect_ext.to_model.machine.context import Reading
from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.values import buffer_of, integer, symbol_name
from aiefold.model.findings import Fault
from aiefold.model.machine import Place


class End(NamedTuple):
    tile: Place
    dims: Dims
    memref: ir.Type
    #: As stated, which is not always what mlir-aie builds.
    depth: int

    @property
    def elements(self) -> int:
        return prod(self.memref.shape)

    @property
    def element_bits(self) -> int:
        buffer = buffer_of(self.memref)
        return buffer.element_bits if buffer else 64  # `index`


class Fifo(NamedTuple):
    name: str
    op: ir.Operation
    #: The producer, then the consumers.
    ends: list[End]
    has_own_depths: bool

    def number(self, attribute: str) -> int | None:
        return integer(self.op.attributes.get(attribute))

    def flag(self, attribute: str) -> bool:
        return str(self.op.attributes.get(attribute)) == "true"

    @property
    def repeat(self) -> int:
        return self.number("repeat_count") or 1

    @property
    def initial(self) -> list[ir.Attribute]:
        return list(self.op.attributes.get("initValues") or ())

    @property
    def padding(self) -> tuple[tuple[int, int], ...]:
        stated = self.op.attributes.get("padDimensions")
        counts = [] if stated is None else [count for _, count in struct_fields(stated)]
        return tuple(zip(counts[::2], counts[1::2], strict=False))


class Link(NamedTuple):
    op: ir.Operation
    #: Each with the index of its end on the link's tile.
    inputs: list[tuple[Fifo, int]]
    outputs: list[tuple[Fifo, int]]
    #: Whose objects they all use, and the elements of each part of an object.
    owner: tuple[Fifo, int]
    segments: list[range]


def read_fifo(reading: Reading, op: ir.Operation) -> Fifo | None:
    attributes, lists = op.attributes, fifo_view.dimension_lists(op)
    if unknown := set(attributes.keys()) - fifo_view.UNDERSTOOD:
        reading.fault(Fault.UNDECIDED, op.location, f"aiefold does not know what the attribute '{min(unknown)}' does")
        return None
    stated = attributes.get("elemNumber")
    has_own_depths = isinstance(stated, ir.ArrayAttr)
    depths = [integer(each) or 0 for each in (stated if has_own_depths else [stated] * len(op.operands))]
    held = [
        attributes.get("elemType"),
        *[attributes.get("consumerElemType") or attributes.get("elemType")] * len(depths),
    ]
    types = [each.value.get_type(1) for each in held if isinstance(getattr(each, "value", None), ir.TupleType)]
    is_static = len(types) == len(held) and all(
        isinstance(each, ir.MemRefType) and each.has_static_shape for each in types
    )
    if len(depths) != len(op.operands):
        message = f"this has {len(depths)} depths for a producer and {len(op.operands) - 1} consumers"
        reading.fault(Fault.MALFORMED, op.location, message)
    elif lists is None or not is_static or len(depths) < 2 or not all(prod(each.shape) for each in types):
        reading.fault(
            Fault.MALFORMED, op.location, "this needs a consumer, sizes from 1 up, and objects of a fixed size"
        )
    elif str(attributes.get("plio")) == "true":
        reading.fault(Fault.UNDECIDED, op.location, "a PLIO is outside what aiefold models")
    else:
        ends = list(map(End, map(reading.place_of, op.operands), lists, types, depths))
        return Fifo(f"@{symbol_name(attributes.get('sym_name'))}", op, ends, has_own_depths)
    return None


def read_link(reading: Reading, op: ir.Operation, fifos: dict[str, Fifo]) -> Link | str:
    """A string says what is wrong with it."""
    names = [[f"@{symbol_name(each)}" for each in op.attributes[side]] for side in ("fifoIns", "fifoOuts")]
    if missing := [name for side in names for name in side if name not in fifos]:
        return f"there is no ObjectFifo {missing[0]}"
    ins, outs = ([fifos[name] for name in side] for side in names)
    if not ins or not outs or min(len(ins), len(outs)) > 1:
        return "it must have one input or one output"
    tile = outs[0].ends[0].tile
    inputs = [(fifo, at) for fifo in ins for at in range(1, len(fifo.ends)) if fifo.ends[at].tile == tile]
    outputs = [(fifo, 0) for fifo in outs if fifo.ends[0].tile == tile]
    if (len(inputs), len(outputs)) != (len(ins), len(outs)) or not tile[1]:
        return "its inputs must end, and its outputs start, on one tile that has memory"
    offsets = {
        side: [integer(each) or 0 for each in op.attributes.get(side) or ()] for side in ("src_offsets", "dst_offsets")
    }
    if len(ins) == len(outs):
        sizes = [fifo.ends[at].elements for fifo, at in (*inputs, *outputs)]
        owner = outputs[0] if outs[0].initial or (sizes[1] > sizes[0] and not outs[0].padding) else inputs[0]
        return Link(op, inputs, outputs, owner, [range(owner[0].ends[owner[1]].elements)])
    owner, parts = (outputs[0], ins) if len(ins) > 1 else (inputs[0], outs)
    used, unused = offsets if len(ins) > 1 else reversed(offsets)
    whole, starts = owner[0].ends[owner[1]].elements, offsets[used]
    if used not in op.attributes:
        starts = [sum(part.ends[0].elements for part in parts[:index]) for index in range(len(parts))]
    if len(starts) != len(parts) or offsets[unused]:
        return f"it must have {len(parts)} {used} and no {unused}; it has {len(starts)} and {len(offsets[unused])}"
    segments = [range(start, end) for start, end in pairwise([*starts, whole])]
    if starts[0] < 0 or not all(segments):
        return f"its {used} must rise, and stay below the {whole} elements of {owner[0].name}"
    return Link(op, inputs, outputs, owner, segments)
