"""Reads what a routed design sets in its stream switches."""

from mlir import ir

from aiefold.dialect_ext.views.device import children, enum_case
from aiefold.dialect_ext.views.values import defining_op, integer
from aiefold.model.switches import SHIM_DMAS, PacketRule, Switch, SwitchPort

SWITCH_HOLDERS = ("aie.switchbox", "aie.shim_mux")


def keeps_header(op: ir.Operation, bundle: str, row: int | None) -> bool:
    """Unless the op says otherwise, a packet loses its header only on its way into a DMA."""
    if (stated := op.attributes.get("keep_pkt_header")) is not None:
        return str(stated) == "true"
    return bundle != "DMA" and (bundle, row) != ("South", 0)


def add_settings(switch: Switch, holder: ir.Operation, row: int) -> None:
    ops = children(holder)
    masters: dict[tuple[int, ...], list[SwitchPort]] = {}
    for op in (each for each in ops if each.name == "aie.masterset"):
        master = _port(op, "dest")
        for amsel in dict.fromkeys(map(_amsel, op.operands)):
            masters.setdefault(amsel, []).append(master)
        if not keeps_header(op, master[0], row):
            switch.dropping_header.add(master)
    for op in ops:
        if op.name == "aie.packet_rules":
            switch.rules[_port(op, "source")] = [
                PacketRule(*_integers(rule, "value", "mask"), masters.get(_amsel(rule.operands[0]), []))
                for rule in children(op)
                if rule.name == "aie.rule"
            ]
        elif op.name == "aie.connect":
            source, target = _port(op, "source"), _port(op, "dest")
            if holder.name == "aie.switchbox":
                switch.circuits.setdefault(source, []).append(target)
            elif "DMA" in (source[0], target[0]):
                # The north port alone decides which channel this is.
                sends = source[0] == "DMA"
                switch.muxed |= {(sends, (target if sends else source)[1])} & SHIM_DMAS.keys()


def _port(op: ir.Operation, side: str) -> SwitchPort:
    bundle = enum_case("bundle", op.attributes.get(f"{side}_bundle"))
    return bundle or "", integer(op.attributes.get(f"{side}_channel")) or 0


def _integers(op: ir.Operation, first: str, second: str) -> tuple[int, int]:
    return integer(op.attributes.get(first)) or 0, integer(op.attributes.get(second)) or 0


def _amsel(value: ir.Value) -> tuple[int, ...]:
    op = defining_op(value)
    return () if op is None else _integers(op, "arbiterID", "msel")
