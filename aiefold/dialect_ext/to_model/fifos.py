"""Reads `aie.objectfifo` and `aie.objectfifo.link`."""

from collections.abc import Container

from mlir import ir

from aiefold.dialect_ext.to_model.bds import padding_of
from aiefold.dialect_ext.to_model.value_types import type_of
from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.values import integer, symbol_name
from aiefold.model.core_code import ValueType
from aiefold.model.device import Fifo, FifoEnd, Link

_NEED_A_DMA = ("repeat_count", "aie_stream", "consumerElemType")
_AS_WRITTEN = ("elemType", "consumerElemType", "dimensionsToStream", "dimensionsFromStreamPerConsumer")
#: The values of `aie_stream` that make a stream port of the producer, and of the consumer.
_STREAM_ENDS = ((0, 2), (1, 2))


def read_fifo(op: ir.Operation, device: DeviceView, tiles: list[int]) -> Fifo:
    attributes, lists = op.attributes, fifo_view.dimension_lists(op)

    def number(name: str) -> int | None:
        return integer(attributes.get(name))

    def flag(name: str) -> bool:
        return str(attributes.get(name)) == "true"

    stated = attributes.get("elemNumber")
    has_own_depths = isinstance(stated, ir.ArrayAttr)
    depths = [integer(each) or 0 for each in (stated if has_own_depths else [stated] * len(tiles))]
    views = fifo_view.ends_of(op, lists, device) if lists else None
    objects = [_object(fifo_view.object_type(op, consumer=consumer)) for consumer in (False, True)]
    ends = tuple(
        FifoEnd(
            tile, *objects[at > 0], [*depths[at:], 0][0], lists[at] if lists else (), views[at].lengths if views else ()
        )
        for at, tile in enumerate(tiles)
    )
    flaw = None
    if len(depths) != len(tiles):
        flaw = f"this has {len(depths)} depths for a producer and {len(tiles) - 1} consumers"
    elif lists is None or len(tiles) < 2 or not all(end.type.kind == "memref" and end.elements for end in ends):
        flaw = "this needs a consumer, sizes from 1 up, and objects of a fixed size"
    producer, consumer = (
        number("aie_stream_port") or 0 if number("aie_stream") in each else None for each in _STREAM_ENDS
    )
    return Fifo(
        origin=op.location,
        name=f"@{symbol_name(attributes.get('sym_name'))}",
        ends=ends,
        has_own_depths=has_own_depths,
        repeat_count=number("repeat_count"),
        iter_count=number("iter_count"),
        initial=tuple(map(str, attributes.get("initValues") or ())),
        padding=padding_of(attributes["padDimensions"]) if "padDimensions" in attributes else (),
        pad_value=number("padValue") or 0,
        needs_dma=flag("via_DMA") or any(name in attributes for name in _NEED_A_DMA),
        has_locks=not flag("disable_synchronization"),
        is_plio=flag("plio"),
        stream_ports=(producer, consumer),
        unknown=_unknown(op, fifo_view.UNDERSTOOD),
        flaw=(flaw and (flaw, tuple(str(attributes.get(name)) for name in _AS_WRITTEN))) or None,
    )


def _object(memref: ir.Type | None) -> tuple[ValueType, tuple[int, ...]]:
    if not isinstance(memref, ir.MemRefType) or not memref.has_static_shape:
        return ValueType("other"), ()
    return type_of(memref), tuple(memref.shape)


def read_link(op: ir.Operation) -> Link:
    def listed(name: str) -> list[ir.Attribute] | None:
        return list(op.attributes[name]) if isinstance(op.attributes.get(name), ir.ArrayAttr) else None

    inputs, outputs = (
        tuple(f"@{symbol_name(each)}" for each in listed(side) or ()) for side in ("fifoIns", "fifoOuts")
    )
    sources, targets = (
        None if (own := listed(side)) is None else tuple(integer(each) or 0 for each in own)
        for side in ("src_offsets", "dst_offsets")
    )
    return Link(op.location, inputs, outputs, sources, targets, _unknown(op, fifo_view.LINK_ATTRIBUTES))


def _unknown(op: ir.Operation, known: Container[str]) -> dict[str, str]:
    return {name: str(value) for name, value in op.attributes.items() if name not in known}
