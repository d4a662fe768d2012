"""How an ObjectFifo's objects travel, and what drives each end. From 1.4.5 on this is spelled otherwise."""

import re
from typing import NamedTuple

from mlir import ir

from aiefold.dialect_ext.syntax import structs
from aiefold.dialect_ext.views.values import integer

#: The attributes that `transport` replaced, and those that the ports replaced.
OLD_PATH = ("via_DMA", "packet", "packet_id", "aie_stream", "aie_stream_port")
OLD_PINS = ("prod_dma_channel", "cons_dma_channels")
PORTS = ("prod_port", "cons_ports")

_TRANSPORT = re.compile(
    r"#aie\.transport<(?P<mode>auto|dma|shared_mem|stream)(?:, (?:out_of_order = (?P<any_order>true|false)"
    r"|packet = #aie\.packet_info(?P<packet><(?:pkt_type = (?P<type>\d+))?(?:, )?(?:pkt_id = (?P<id>\d+))?>)"
    r"|ends = (?P<ends>producer|consumer|both)|port = (?P<port>\d+)))*>"
)
_PORT = re.compile(r"#aie\.end_port<(\w+)(?: : (\d+))?>")
#: By the value of `aie_stream`.
STREAM_ENDS = ("producer", "consumer", "both")


class EndPort(NamedTuple):
    bundle: str = "DMA"
    #: None for a channel that aiecc picks.
    number: int | None = None


class Transport(NamedTuple):
    #: "auto", "dma" or "shared_mem".
    mode: str
    #: If it is packet-switched, the header's type and its id, which may be left open.
    packet: tuple[int, int | None] | None
    is_in_order: bool
    #: The producer's, then the consumers'.
    ports: tuple[EndPort, ...]

    @classmethod
    def of(cls, fifo: ir.Operation) -> "Transport | str":
        """A string names the attribute that cannot be read."""
        attributes, consumers = fifo.attributes, len(fifo.operands) - 1
        mode, is_in_order = "dma" if str(attributes.get("via_DMA")) == "true" else "auto", True
        packet = (0, integer(attributes.get("packet_id"))) if "packet" in attributes else None
        ends = dict(enumerate(STREAM_ENDS)).get(integer(attributes.get("aie_stream")))  # type: ignore[arg-type]
        stream = EndPort("Core", integer(attributes.get("aie_stream_port")))
        if "transport" in attributes:
            if not (stated := _TRANSPORT.fullmatch(structs.tidy(str(attributes["transport"])))):
                return "transport"
            mode, is_in_order = stated["mode"], stated["any_order"] != "true"
            packet = (int(stated["type"] or 0), _number(stated["id"])) if stated["packet"] else None
            if mode == "stream":
                mode, ends, stream = "auto", stated["ends"] or "both", EndPort("Core", int(stated["port"] or 0))
        listed = attributes.get("cons_dma_channels")
        pins = [
            integer(attributes.get("prod_dma_channel")),
            *(listed if isinstance(listed, ir.DenseI32ArrayAttr) else ()),
        ]
        pins += [None] * (consumers + 1 - len(pins))
        ports = [
            stream if ends in ("both", STREAM_ENDS[at > 0]) else EndPort("DMA", None if pin is None or pin < 0 else pin)
            for at, pin in enumerate(pins[: consumers + 1])
        ]
        for name, which in zip(PORTS, (slice(1), slice(1, None)), strict=True):
            if (value := attributes.get(name)) is not None:
                entries = value if isinstance(value, ir.ArrayAttr) and name == "cons_ports" else [value]
                found = [_PORT.fullmatch(structs.tidy(str(each))) for each in entries]
                if not all(found):
                    return name
                ports[which] = [EndPort(each[1], _number(each[2])) for each in found if each]
        return cls(mode, packet, is_in_order, tuple(ports))

    @property
    def attribute(self) -> ir.Attribute:
        """As `transport`, which leaves the ports out."""
        fields = [self.mode]
        if self.packet:
            stated = {"pkt_type": self.packet[0] or None, "pkt_id": self.packet[1]}
            header = ", ".join(f"{name} = {value}" for name, value in stated.items() if value is not None)
            fields.append(f"packet = #aie.packet_info<{header}>")
        if not self.is_in_order:
            fields.append("out_of_order = true")
        return ir.Attribute.parse(f"#aie.transport<{', '.join(fields)}>")


def _number(digits: str | None) -> int | None:
    return None if digits is None else int(digits)
