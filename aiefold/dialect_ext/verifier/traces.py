"""The rules for traces that aiecc has yet to lower."""

import re
from collections import Counter

from mlir import ir

from aiefold.access import TileKind
from aiefold.dialect_ext.syntax.releases import since
from aiefold.dialect_ext.verifier.rule import Refusal, Refusals, Rule
from aiefold.dialect_ext.views.device import DeviceView, children, enum_case
from aiefold.dialect_ext.views.values import integer, symbol_name
from aiefold.model.switch_ports import MASTERS, SLAVES

_SLOTS, _BROADCASTS, _PACKET_IDS = 8, 16, range(1, 32)
_EVENT_NAME = re.compile(r'"(\w+)"')
_HOST_CONFIG = "aie.trace.host_config"


def _packet(trace: ir.Operation, key: str) -> int | None:
    return next((integer(op.attributes.get(key)) for op in children(trace) if op.name == "aie.trace.packet"), None)


def _trace(op: ir.Operation, device: DeviceView) -> Refusals:
    counts, traces = Counter(each.name for each in children(op)), device.traces
    earlier = traces[: traces.index(op)] if op in traces else []
    if not earlier and not any(each.name == _HOST_CONFIG for first in device.sequences[:1] for each in children(first)):
        yield Refusal(f"a trace needs an {_HOST_CONFIG} in the device's first runtime sequence")
    if counts["aie.trace.packet"] > 1:
        yield Refusal("it has more than one aie.trace.packet")
    yield from (Refusal(f"it needs one {each}") for each in ("aie.trace.start", "aie.trace.stop") if counts[each] != 1)
    if counts["aie.trace.event"] > _SLOTS:
        yield Refusal(f"it has {counts['aie.trace.event']} events, and a trace unit takes {_SLOTS}")
    if len(earlier) == len(_PACKET_IDS):
        yield Refusal(f"there are packet ids for {len(_PACKET_IDS)} traces")
    number, unit = _packet(op, "id"), _packet(op, "type") or 0
    if number is not None and (number not in _PACKET_IDS or any(_packet(each, "id") == number for each in earlier)):
        yield Refusal(f"its packet id is {number}, and each trace needs its own, from 1 to {_PACKET_IDS[-1]}")
    if any(each.operands[0] == op.operands[0] and (_packet(each, "type") or 0) == unit for each in earlier):
        yield Refusal("another trace has the same unit of this tile", since("1.4"))


def _port(op: ir.Operation, device: DeviceView) -> Refusals:
    attributes, tile = op.attributes, device.tile_of(op.parent)
    slots = [integer(each.attributes.get("slot")) for each in children(op.parent) if each.name == op.name]
    if (slot := integer(attributes.get("slot"))) not in range(_SLOTS) or slots.count(slot) > 1:
        yield Refusal(f"each port needs a slot of its own, from 0 to {_SLOTS - 1}")
    bundle, number = enum_case("bundle", attributes.get("port")), integer(attributes.get("channel"))
    ports = SLAVES if integer(attributes.get("direction")) else MASTERS
    # A shim's DMA channels go by the ports that its mux joins them to.
    if (
        tile
        and device.model.has_registers
        and tile.kind is not TileKind.SHIM
        and (bundle, number) not in ports[tile.kind]
    ):
        yield Refusal(f"the switch of a {tile.kind.value} tile has no port {bundle} {number} in this direction")


def _event(op: ir.Operation, device: DeviceView) -> Refusals:
    name, tile = "".join(_EVENT_NAME.findall(str(op.attributes.get("event")))), device.tile_of(op.parent)
    is_of_a_core = tile is not None and tile.kind is TileKind.CORE and not _packet(op.parent, "type")
    if name.startswith("DMA_" if is_of_a_core else "INSTR_"):
        yield Refusal(f"{name} is no event of this trace unit: a core's has the INSTR events, and the others the DMA's")


def _trigger(op: ir.Operation, _: DeviceView) -> Refusals:
    number = integer(op.attributes.get("broadcast"))
    if (number is None) != ("event" in op.attributes) or (number or 0) not in range(_BROADCASTS):
        yield Refusal(f"it needs either an event, or a broadcast from 0 to {_BROADCASTS - 1}")


def _host_config(op: ir.Operation, device: DeviceView) -> Refusals:
    size, column = (integer(op.attributes.get(key)) or 0 for key in ("buffer_size", "egress_shim_col"))
    if size < 1:
        yield Refusal("its buffer_size must be positive")
    if column not in range(device.model.columns):
        yield Refusal(f"its egress_shim_col is {column}, and {device.model.name} has no such column")
    if str(op.attributes.get("reuse_output_buffer")) == "true" and not len(op.block.arguments):
        yield Refusal("the sequence has no buffer to reuse")


def _start_config(op: ir.Operation, device: DeviceView) -> Refusals:
    if (name := symbol_name(op.attributes.get("trace_config"))) not in device.all_symbols:
        yield Refusal(f"the device has no trace @{name}")


RULES: dict[str, Rule] = {
    "aie.trace": _trace,
    "aie.trace.event": _event,
    "aie.trace.port": _port,
    "aie.trace.start": _trigger,
    "aie.trace.stop": _trigger,
    _HOST_CONFIG: _host_config,
    "aie.trace.start_config": _start_config,
}
