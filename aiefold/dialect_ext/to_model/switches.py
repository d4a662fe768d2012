"""Reads what a routed design sets in its stream switches."""

from collections.abc import Iterator

from mlir import ir

from aiefold.access import Device
from aiefold.dialect_ext.views.device import children, enum_case
from aiefold.dialect_ext.views.values import defining_op, integer
from aiefold.model.machine import Place
from aiefold.model.switch_ports import RULES_PER_SLAVE, connection_fault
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
                switch.muxed |= {_mux_key(source, target)} & SHIM_DMAS.keys()


def faults_of(switch: Switch, holder: ir.Operation, device: Device, tile: Place) -> Iterator[tuple[ir.Operation, str]]:
    """What mlir-aie or its driver refuses among the settings that have been added to the switch."""
    driven = set[SwitchPort]()
    for op in children(holder):
        if op.name in ("aie.connect", "aie.masterset"):
            if (master := _port(op, "dest")) in driven:
                yield op, f"something else drives {master[0]} {master[1]} too; only packets can merge"
            driven.add(master)
        if op.name == "aie.masterset" and len({_amsel(each)[:1] for each in op.operands}) > 1:
            yield op, "an output listens to one arbiter, and this names several"
        if op.name not in ("aie.connect", "aie.packet_rules"):
            continue
        slave = _port(op, "source")
        if op.name == "aie.packet_rules":
            masters = [master for rule in switch.rules[slave] for master in rule.masters]
            if slave in switch.circuits or len(switch.rules[slave]) > RULES_PER_SLAVE:
                yield op, f"an input takes either circuits or up to {RULES_PER_SLAVE} rules"
        else:
            masters = [master]
        if holder.name == "aie.switchbox":
            yield from ((op, fault) for each in masters if (fault := connection_fault(device, tile, slave, each)))
        elif "DMA" in (slave[0], master[0]) and _mux_key(slave, master) not in SHIM_DMAS:
            yield op, "a shim's mux joins MM2S 0 and 1 to North 3 and 7, and North 2 and 3 to S2MM 0 and 1"


def _mux_key(source: SwitchPort, target: SwitchPort) -> tuple[bool, int]:
    """The north port alone decides which channel it is."""
    sends = source[0] == "DMA"
    return sends, (target if sends else source)[1]


def _port(op: ir.Operation, side: str) -> SwitchPort:
    bundle = enum_case("bundle", op.attributes.get(f"{side}_bundle"))
    return bundle or "", integer(op.attributes.get(f"{side}_channel")) or 0


def _integers(op: ir.Operation, first: str, second: str) -> tuple[int, int]:
    return integer(op.attributes.get(first)) or 0, integer(op.attributes.get(second)) or 0


def _amsel(value: ir.Value) -> tuple[int, ...]:
    op = defining_op(value)
    return () if op is None else _integers(op, "arbiterID", "msel")
