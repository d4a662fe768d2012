"""Reads a device's ObjectFifos, static DMAs and shim allocations."""

from itertools import accumulate

from mlir import ir

from aiefold.access import Dim, Pattern
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.chains import read_static_dmas
from aiefold.dialect_ext.to_model.evaluator import Evaluator
from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.values import integer, symbol_name
from aiefold.model.bd import Unreadable, with_spare_dimension
from aiefold.model.program import Configuration, Fifo, FifoEnd
from aiefold.model.sequence import Channel

_MUST_BE_EQUAL = ("repeat_count", "iter_count", "initValues", "padValue")


def read_configuration(design: Design, device: DeviceView) -> Configuration:
    fifos = {f"@{name}": _read_fifo(op, device) for name, op in device.symbols.items() if op.name == fifo_view.NAME}
    return Configuration(fifos, read_static_dmas(Evaluator(design, device)), read_allocations(device))


def read_allocations(device: DeviceView) -> dict[str, Channel]:
    allocations = {}
    for name, op in device.symbols.items():
        if op.name == "aie.shim_dma_allocation":
            tile = device.tile_of(op)
            column = tile.column if tile else integer(op.attributes.get("col"))
            direction, number = (integer(op.attributes.get(key)) for key in ("channel_dir", "channel_index"))
            if column is not None and direction is not None and number is not None:
                allocations[f"@{name}"] = Channel(column, 0, direction, number)
    return allocations


def _read_fifo(op: ir.Operation, device: DeviceView) -> Fifo:
    attributes = op.attributes
    lists = fifo_view.dimension_lists(op)
    ends = fifo_view.ends_of(op, lists, device) if lists else None
    settings = {name: str(attributes[name]).removesuffix(" : i32") for name in _MUST_BE_EQUAL if name in attributes}
    if settings.get("padValue") == "0":
        del settings["padValue"]
    settings["consumers:"] = str(len(op.operands) - 1)
    if links := device.links.get(symbol_name(attributes.get("sym_name")) or "", []):
        settings["the links"] = ", ".join(sorted(map(_link_text, links)))
    unknown = {name: str(value) for name, value in attributes.items() if name not in fifo_view.UNDERSTOOD}
    types = tuple(str(attributes.get(name)) for name in ("elemType", "consumerElemType", "padDimensions"))
    if ends is None:
        written = tuple(str(attributes.get(name)) for name in ("dimensionsToStream", "dimensionsFromStreamPerConsumer"))
        unreadable = Unreadable(
            op.location, "its tiles, type or dimensions are not of the usual form", (types, written)
        )
        return Fifo(op.location, (unreadable,) * len(op.operands), settings, unknown)
    is_forwarded = any(_forwards_to(link, op) for link in links)
    read: list[FifoEnd | Unreadable] = []
    for index, end in enumerate(ends):
        why = None
        if unknown:
            why = f"its attribute '{min(unknown)}' may bear on its dimensions"
        elif not end.lengths:
            why = "it is padded, cuts windows, or is linked in a way that leaves its lengths open"
        elif index == 0 and is_forwarded and max(end.pattern.length, end.pattern.extent) > max(end.lengths):
            why = "its dimensions go past its link's object, so they may cut windows out of a stream"
        # Then the order of addresses is not all that the dimensions say, and only the same ones surely do the same.
        read.append(Unreadable(op.location, why, (types, end.dims)) if why else _order(end))
    return Fifo(op.location, tuple(read), settings, unknown)


def _forwards_to(link: ir.Operation, fifo: ir.Operation) -> bool:
    """Whether the fifo is the one output of a link with one input."""
    inputs, outputs = (link.attributes.get(side) for side in ("fifoIns", "fifoOuts"))
    if not all(isinstance(side, ir.ArrayAttr) and len(side) == 1 for side in (inputs, outputs)):
        return False
    return symbol_name(outputs[0]) == symbol_name(fifo.attributes.get("sym_name"))


def _link_text(link: ir.Operation) -> str:
    inputs, outputs = (str(link.attributes.get(side)) for side in ("fifoIns", "fifoOuts"))
    # Offsets mean nothing between two fifos.
    offsets = [str(link.attributes.get(side)) for side in ("src_offsets", "dst_offsets") if "," in inputs + outputs]
    others = [f"{name} = {value}" for name, value in link.attributes.items() if name not in fifo_view.LINK_ATTRIBUTES]
    return " ".join([inputs, "->", outputs, *offsets, *others])


def _order(end: fifo_view.FifoEndView) -> FifoEnd:
    bits, order = end.fields.element_bits, []
    for start, length in zip(accumulate(end.lengths, initial=0), end.lengths, strict=False):
        dims = end.dims or (Dim(length, 1),)
        if length > Pattern(dims).length:
            dims = with_spare_dimension(dims, bits, end.fields.dimensions)
        order += [piece.normalized() for piece in Pattern(dims, start).take(length)]
    return FifoEnd(bits, sum(end.lengths), tuple(order))
