"""ObjectFifos in another release: how their transport is spelled there, and whether they still mean the same."""

from mlir import ir

from aiefold.dialect_ext.conversion.migrations import CannotSayError
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.releases import since
from aiefold.dialect_ext.to_model.device import DeviceReader
from aiefold.dialect_ext.views.device import children, devices_at
from aiefold.dialect_ext.views.dma_bd import i32
from aiefold.dialect_ext.views.transport import OLD_PATH, OLD_PINS, PORTS, Transport
from aiefold.dialect_ext.views.values import integer, symbol_name
from aiefold.errors import Diagnostic
from aiefold.model.bd import Origin
from aiefold.model.fifo_rules import FifoRules
from aiefold.model.links import LinkBuffers, build_links
from aiefold.model.placement import Placement
from aiefold.model.pools import EndKey

_ACQUIRE, _RELEASE = "aie.objectfifo.acquire", "aie.objectfifo.release"


def respell_transport(op: ir.Operation, target: str) -> None:
    attributes, is_newest = op.attributes, target in since("1.4.5")
    foreign = [name for name in (OLD_PATH if is_newest else ("transport", *PORTS)) if name in attributes]
    if not foreign:
        return
    if isinstance(transport := Transport.of(op), str):
        raise CannotSayError(f"aiefold cannot read its '{transport}'")
    if not is_newest:
        respelled = _before_transport(transport, len(op.operands))
    elif "aie_stream" in attributes:
        raise CannotSayError("it refuses 'aie_stream', and how it spells a stream port is not confirmed")
    else:
        respelled = {} if transport[:2] == ("auto", None) else {"transport": transport.attribute}
    for name in {*foreign, *(() if is_newest else OLD_PINS)}.intersection(attributes.keys()):
        del attributes[name]
    for name, value in respelled.items():
        attributes[name] = value


def _before_transport(transport: Transport, ends: int) -> dict[str, ir.Attribute]:
    producer, (kind, packet_id) = transport.ports[0], transport.packet or (0, None)
    streams = [port for port in transport.ports if port.bundle == "Core"]
    pins = [port.number if port.bundle == "DMA" else None for port in transport.ports]
    if transport.mode == "shared_mem" or kind or not transport.is_in_order:
        raise CannotSayError("it has no way to ask for shared memory, a packet type or reception out of order")
    if len(transport.ports) != ends or any(port.bundle not in ("DMA", "Core") for port in transport.ports):
        raise CannotSayError("each end must be one DMA channel or stream port")
    if streams and (len({*streams}) > 1 or streams[0].number is None or pins != [None, None]):
        raise CannotSayError("it has one stream port number for both ends, and no pinned channel beside that")
    stated: dict[str, ir.Attribute | None] = {
        "via_DMA": ir.BoolAttr.get(True) if transport.mode == "dma" else None,
        "packet": ir.UnitAttr.get() if transport.packet else None,
        "packet_id": None if packet_id is None else ir.IntegerAttr.get(ir.IntegerType.get_signless(8), packet_id),
        "prod_dma_channel": None if pins[0] is None else i32(pins[0]),
    }
    if any(pin is not None for pin in pins[1:]):
        stated["cons_dma_channels"] = ir.DenseI32ArrayAttr.get([-1 if pin is None else pin for pin in pins[1:]])
    if streams:
        stated["aie_stream"] = i32(2 if len(streams) == 2 else int(producer not in streams))
        stated["aie_stream_port"] = i32(streams[0].number or 0)
    return {name: value for name, value in stated.items() if value is not None}


def check_fifos(design: Design, target: str) -> None:
    """Refuses what the target refuses though the input's release does not, and what would move other data there."""
    with_pools = target in since("1.4.3")
    for view, _ in devices_at(design.module, design.spelling.releases, to_run=True):
        if not view.fifo_attributes:
            continue
        reader = DeviceReader(design, view)
        device = reader.model
        is_runnable = all(each.is_runnable for each in device.fifos.values())
        built = build_links(device, Placement(device).tiles) if is_runnable else ()
        links = [link for link in built if isinstance(link, LinkBuffers)]
        rules = FifoRules(device, links, _uses(reader))
        reasons = [(link.origin, "it cuts no windows in a link") for link in links if link.windows]
        if device.has_pools_lowering is not with_pools:
            reasons += (
                [*rules.refused_with_pools(), *rules.overreaching()] if with_pools else rules.refused_before_pools()
            )
            # A design without a sequence may be a fragment.
            reasons += rules.unserved() if with_pools and view.sequences else ()
        if device.has_pools_lowering is (not with_pools):
            reasons += rules.changed_by_pools()
            design.remarks += (
                Diagnostic(message, design.locate(origin), "warning") for origin, message in rules.resized_by_pools()
            )
        for origin, message in reasons[:1]:
            raise design.error(origin, f"mlir-aie {target} cannot say this: {message}")


def _uses(reader: DeviceReader) -> dict[EndKey, tuple[int, Origin]]:
    uses: dict[EndKey, tuple[int, Origin]] = {}
    for core in reader.ops["aie.core"]:
        pending, tile = children(core), reader.tile_of(core)
        while pending:
            op = pending.pop()
            pending += children(op) if len(op.regions) else ()
            name = f"@{symbol_name(op.attributes.get('objFifo_name'))}"
            if op.name in (_ACQUIRE, _RELEASE) and (fifo := reader.model.fifos.get(name)):
                count = (integer(op.attributes.get("size")) or len(op.results)) * (op.name == _ACQUIRE)
                for at, end in enumerate(fifo.ends):
                    is_end = end.tile == tile and min(at, 1) == integer(op.attributes.get("port"))
                    if is_end and count >= uses.get((name, at), (0,))[0]:
                        uses[name, at] = count, op.location
    return uses
