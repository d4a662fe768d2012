"""`aie.objectfifo`: the order in which its producer reads an object, and each consumer writes it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from mlir import ir

from aiefold.access import BdLimits, Dim, Dims, Pattern, TileKind
from aiefold.dialect_ext.syntax import structs
from aiefold.dialect_ext.syntax.releases import preferred, since, until
from aiefold.dialect_ext.views.device import DeviceView, TileView
from aiefold.dialect_ext.views.transport import OLD_PATH, OLD_PINS, PORTS, Transport
from aiefold.dialect_ext.views.values import MemrefSize, integer, symbol_name
from aiefold.model.device import Fifo, Link

NAME = "aie.objectfifo"

#: The attributes whose bearing on the dimensions is known.
UNDERSTOOD = frozenset(
    {"sym_name", "elemNumber", "elemType", "consumerElemType", "dimensionsToStream"}
    | {"dimensionsFromStreamPerConsumer", "plio", "disable_synchronization", "repeat_count"}
    | {"iter_count", "initValues", "padDimensions", "padValue"}
    | {"transport", *OLD_PATH, *OLD_PINS, *PORTS}
)
LINK_ATTRIBUTES = frozenset({"fifoIns", "fifoOuts", "src_offsets", "dst_offsets"})


class FifoEndView(NamedTuple):
    """The producer or one consumer."""

    tile: TileView
    dims: Dims
    fields: BdLimits
    #: The length of each descriptor that gets these dimensions: an object's, or in a link each segment's.
    #: Empty where that is not known, or padding or windows depend on the dimensions as they are.
    lengths: tuple[int, ...]

    @property
    def pattern(self) -> Pattern:
        return Pattern(self.dims)

    @property
    def covers_each_transfer(self) -> bool:
        return set(self.lengths) == {self.pattern.length}


class FifoView(NamedTuple):
    op: ir.Operation
    #: The producer, then the consumers.
    ends: Sequence[FifoEndView]
    device: DeviceView

    @classmethod
    def of(cls, op: ir.Operation, device: DeviceView) -> "FifoView | None":
        """None as well for an ObjectFifo that has no dimensions."""
        lists = dimension_lists(op)
        if not lists or not any(lists) or not transport_of(op):
            return None
        ends = ends_of(op, lists, device)
        return cls(op, ends, device) if ends else None

    def respell(self, lists: Sequence[structs.Pairs]) -> bool:
        """Gives each end these dimensions, and says whether that changed anything."""
        # Any dimensions force a DMA. Without one, neighbours would share one set of buffers.
        may_share = not any(lists) and len(self.ends) == 2 and self.ends[0].tile.may_share_memory(self.ends[1].tile)
        if may_share and not self._force_dma():
            return False
        if [tuple(map(tuple, dims)) for dims in lists] == [end.dims for end in self.ends]:
            return False
        set_dimensions(self.op, lists)
        return True

    def _force_dma(self) -> bool:
        """False where that cannot be asked for: 1.4.5 refuses `via_DMA`, and earlier releases have no `transport`."""
        attributes, transport = self.op.attributes, transport_of(self.op)
        if transport is None or transport.mode != "auto":
            return transport is not None and transport.mode == "dma"
        stated, releases = self.device.fifo_attributes, self.device.releases
        if any(port.bundle == "Core" for port in transport.ports):
            return True
        if stated & {"transport", *PORTS} or (releases <= since("1.4.5") and stated.isdisjoint(OLD_PATH)):
            attributes["transport"] = transport._replace(mode="dma").attribute
        elif preferred(releases) in until("1.4.4") or not stated.isdisjoint(OLD_PATH):
            attributes["via_DMA"] = ir.BoolAttr.get(True)
        else:
            return False
        return True


def set_dimensions(fifo: ir.Operation, lists: Sequence[structs.Pairs]) -> None:
    to_stream, from_stream = structs.dims_attribute(lists[0]), structs.dims_per_consumer_attribute(lists[1:])
    fifo.attributes["dimensionsToStream"] = ir.Attribute.parse(to_stream)
    fifo.attributes["dimensionsFromStreamPerConsumer"] = ir.Attribute.parse(from_stream)


def restate_fifo(op: ir.Operation, fifo: Fifo) -> None:
    """Gives the op the dimensions, depths, repeat count and object's shape that the model has."""
    attributes, i32 = op.attributes, ir.IntegerType.get_signless(32)
    set_dimensions(op, [end.dims for end in fifo.ends])
    depths = [ir.IntegerAttr.get(i32, end.depth) for end in fifo.ends]
    attributes["elemNumber"] = ir.ArrayAttr.get(depths) if fifo.has_own_depths else depths[0]
    if fifo.repeat_count is not None:
        attributes["repeat_count"] = ir.IntegerAttr.get(i32, fifo.repeat_count)
    for name, end in (("elemType", fifo.ends[0]), ("consumerElemType", fifo.ends[1])):
        if name in attributes:
            marker, old = map(attributes[name].value.get_type, (0, 1))
            if tuple(old.shape) != end.shape:
                new = ir.MemRefType.get(list(end.shape), old.element_type, memory_space=old.memory_space)
                attributes[name] = ir.TypeAttr.get(ir.TupleType.get_tuple([marker, new]))


def restate_link(op: ir.Operation, link: Link) -> None:
    i64 = ir.IntegerType.get_signless(64)
    for name, offsets in (("src_offsets", link.src_offsets), ("dst_offsets", link.dst_offsets)):
        if offsets:
            op.attributes[name] = ir.ArrayAttr.get([ir.IntegerAttr.get(i64, each) for each in offsets])


def transport_of(fifo: ir.Operation) -> Transport | None:
    """None for an ObjectFifo with any attribute that is not understood."""
    transport = Transport.of(fifo)
    return transport if isinstance(transport, Transport) and UNDERSTOOD.issuperset(fifo.attributes.keys()) else None


def dimension_lists(op: ir.Operation) -> list[Dims] | None:
    """The producer's, then each consumer's."""
    to_stream, from_stream = map(op.attributes.get, ("dimensionsToStream", "dimensionsFromStreamPerConsumer"))
    producer = () if to_stream is None else structs.parse_dims_attribute(str(to_stream))
    consumers = structs.parse_dims_per_consumer_attribute(str(from_stream))
    if producer is None or consumers is None or len(consumers) >= len(op.operands):
        return None
    lists = [tuple(Dim(*pair) for pair in pairs) for pairs in (producer, *consumers)]
    if any(dim.size < 1 for dims in lists for dim in dims) or (len(lists) < len(op.operands) and any(consumers)):
        return None
    return lists + [()] * (len(op.operands) - len(lists))


def ends_of(op: ir.Operation, lists: list[Dims], device: DeviceView) -> list[FifoEndView] | None:
    ends = []
    for index, (value, dims) in enumerate(zip(op.operands, lists, strict=True)):
        tile, object_ = device.tile(value), _object(op, device, consumer=index > 0)
        if tile is None or object_ is None:
            return None
        padded = index == 0 and "padDimensions" in op.attributes
        lengths = () if padded else _lengths(op, index, tile, object_, device)
        ends.append(FifoEndView(tile, dims, device.static_fields(tile.kind, object_.element_bits), lengths))
    return ends


def object_type(fifo: ir.Operation, *, consumer: bool) -> ir.Type | None:
    attributes = fifo.attributes
    held = attributes.get("consumerElemType" if consumer and "consumerElemType" in attributes else "elemType")
    if not isinstance(held, ir.TypeAttr) or not isinstance(held.value, ir.TupleType) or held.value.num_types != 2:
        return None
    return held.value.get_type(1)


def _object(fifo: ir.Operation, device: DeviceView, *, consumer: bool) -> MemrefSize | None:
    return None if (type_ := object_type(fifo, consumer=consumer)) is None else device.buffer_of(type_)


def _lengths(fifo: ir.Operation, end: int, tile: TileView, object_: MemrefSize, device: DeviceView) -> tuple[int, ...]:
    if object_.elements is None:
        return ()
    name = symbol_name(fifo.attributes.get("sym_name"))
    for link in device.links.get(name or "", ()):
        inputs, outputs = (linked(link, side, device) for side in ("fifoIns", "fifoOuts"))
        if not inputs or not outputs or not LINK_ATTRIBUTES.issuperset(link.attributes.keys()):
            return ()
        is_linked_end = fifo in outputs if end == 0 else fifo in inputs and fifo.operands[end] == outputs[0].operands[0]
        if is_linked_end:
            return _lengths_in_link(fifo, tile, link, inputs, outputs, device)
    return (object_.elements,) if object_.elements else ()


def linked(link: ir.Operation, side: str, device: DeviceView) -> list[ir.Operation]:
    names = link.attributes.get(side)
    fifos = [device.symbols.get(symbol_name(name) or "") for name in names] if isinstance(names, ir.ArrayAttr) else []
    found = [fifo for fifo in fifos if fifo is not None and fifo.name == NAME and len(fifo.operands)]
    return found if len(found) == len(fifos) else []


def _lengths_in_link(
    fifo: ir.Operation,
    tile: TileView,
    link: ir.Operation,
    inputs: list[ir.Operation],
    outputs: list[ir.Operation],
    device: DeviceView,
) -> tuple[int, ...]:
    """Linked fifos use one set of buffers, and each descriptor moves a whole buffer or one segment."""
    fifos = inputs + outputs
    objects = [_object(each, device, consumer=False) for each in fifos]
    sizes = [object_.elements for object_ in objects if object_ and object_.elements]
    # Dimensions count elements of the shared buffer, whichever fifo they are written on.
    if len(sizes) != len(fifos) or len({object_.element_bits for object_ in objects if object_}) > 1:
        return ()
    if any("consumerElemType" in each.attributes for each in inputs):
        return ()
    if not all(map(transport_of, fifos)):
        return ()
    own = sizes[fifos.index(fifo)]
    if len(fifos) == 2:
        if _may_cut_windows(outputs[0], *sizes):
            return ()
        if own == max(sizes) or "padDimensions" in outputs[0].attributes:
            return (own,)
        # A mem tile moves the larger object. What a core tile does has changed between releases.
        return (max(sizes),) if tile.kind is TileKind.MEM else ()
    is_join = len(inputs) > 1
    parts, whole = (inputs, sizes[-1]) if is_join else (outputs, sizes[0])
    written = link.attributes.get("src_offsets" if is_join else "dst_offsets")
    starts = [integer(start) or 0 for start in written] if isinstance(written, ir.ArrayAttr) else []
    if len(starts) != len(parts) or len(fifos) != len(parts) + 1:
        return ()
    segments = [end - start for start, end in pairwise([*starts, whole])]
    if min(segments) < 1:
        return ()
    return (segments[parts.index(fifo)],) if fifo in parts else tuple(segments)


def _may_cut_windows(output: ir.Operation, input_elements: int, output_elements: int) -> bool:
    """Later releases let a link's output walk a stream of input objects. Its outer dimension then counts outputs."""
    if (lists := dimension_lists(output)) is None:
        return True
    walk = Pattern(lists[0])
    if max(walk.length, walk.extent) > max(input_elements, output_elements):
        return True
    # What fits one larger output merely gathers inputs, unless it counts a single window.
    return walk.extent > input_elements and walk.dims[0].size == 1
