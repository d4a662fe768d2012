"""Reads `aie.objectfifo` and `aie.objectfifo.link`."""

from collections.abc import Container

from mlir import ir

from aiefold.dialect_ext.syntax import structs
from aiefold.dialect_ext.to_model.bds import padding_of
from aiefold.dialect_ext.to_model.value_types import type_of
from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.transport import OLD_PATH, OLD_PINS, PORTS, EndPort, Transport
from aiefold.dialect_ext.views.values import integer, symbol_name
from aiefold.model.core_code import ValueType
from aiefold.model.device import Fifo, FifoEnd, Link

_NEED_A_DMA = ("repeat_count", "consumerElemType")
_TIME_MODE = "#aie.link_mode<time>"
_AS_WRITTEN = ("elemType", "consumerElemType", "dimensionsToStream", "dimensionsFromStreamPerConsumer")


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
    objects = [object_of(fifo_view.object_type(op, consumer=consumer)) for consumer in (False, True)]
    unknown, transport = _unknown(op, fifo_view.UNDERSTOOD), Transport.of(op)
    if isinstance(transport, str):
        unknown[transport] = str(attributes[transport])
        transport = Transport("auto", None, True, (EndPort(),) * len(tiles))
    ports = [*transport.ports, *(EndPort(),) * (len(tiles) + 2)]
    ends = tuple(
        FifoEnd(
            tile,
            *objects[at > 0],
            [*depths[at:], 0][0],
            lists[at] if lists else (),
            views[at].lengths if views else (),
            ports[at].number if ports[at].bundle == "DMA" else None,
        )
        for at, tile in enumerate(tiles)
    )
    flaw = _flaw_in_transport(op, transport, device)
    if len(depths) != len(tiles):
        flaw = f"this has {len(depths)} depths for a producer and {len(tiles) - 1} consumers"
    elif lists is None or len(tiles) < 2 or not all(end.type.kind == "memref" and end.elements for end in ends):
        flaw = "this needs a consumer, sizes from 1 up, and objects of a fixed size"
    sent = next((port for port in ports[1:] if port.bundle == "Core"), ports[1])
    producer, consumer = (port.number if port.bundle == "Core" else None for port in (ports[0], sent))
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
        needs_dma=transport.mode == "dma"
        or (producer, consumer) != (None, None)
        or any(name in attributes for name in _NEED_A_DMA),
        needs_shared_memory=transport.mode == "shared_mem",
        is_packet=transport.packet is not None,
        has_locks=not flag("disable_synchronization"),
        is_plio=flag("plio"),
        stream_ports=(producer, consumer),
        unknown=unknown,
        flaw=(flaw and (flaw, tuple(str(attributes.get(name)) for name in _AS_WRITTEN))) or None,
    )


def _flaw_in_transport(op: ir.Operation, transport: Transport, device: DeviceView) -> str | None:
    stated = {name for name, value in op.attributes.items() if str(value) != "false"}
    newer = device.fifo_attributes.intersection(("transport", *PORTS))
    if newer and (replaced := stated.intersection(OLD_PATH if newer == {"transport"} else (*OLD_PATH, *OLD_PINS))):
        return f"no release has both '{min(replaced)}' and '{min(newer)}'; --syntax converts the design"
    if len(transport.ports) != len(op.operands):
        return f"this has {len(transport.ports) - 1} cons_ports for {len(op.operands) - 1} consumers"
    if any(port.bundle != "DMA" and (port.bundle != "Core" or port.number not in (0, 1)) for port in transport.ports):
        return "each end must be a DMA channel, or stream port 0 or 1 of a core"
    if transport.packet and transport.mode == "shared_mem":
        return "shared memory has no packets"
    if transport.packet and not 0 <= (transport.packet[1] or 0) < 32:
        return f"its packet id is {transport.packet[1]}, and must be 0 to 31"
    return None


def object_of(memref: ir.Type | None) -> tuple[ValueType, tuple[int, ...]]:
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
    takes_turns = structs.tidy(str(op.attributes.get("mode"))) == _TIME_MODE
    known = fifo_view.LINK_ATTRIBUTES | ({"mode"} if takes_turns else set())
    return Link(op.location, inputs, outputs, sources, targets, takes_turns, _unknown(op, known))


def _unknown(op: ir.Operation, known: Container[str]) -> dict[str, str]:
    return {name: str(value) for name, value in op.attributes.items() if name not in known}
