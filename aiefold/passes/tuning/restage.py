"""Writes restagings into a design: its ObjectFifos and links, and its sequence with new ids, tokens and waits."""

from collections.abc import Sequence
from contextlib import suppress

from mlir import ir

from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.dma_bd import i32
from aiefold.lower.schedule.items import PushItem
from aiefold.lower.schedule.scheduler import schedule
from aiefold.lower.schedule.split_transfers import PlanError, legalized
from aiefold.lower.tuning.restaged_sequence import restaged
from aiefold.lower.tuning.restaging import Restaging
from aiefold.passes.rescheduling.budgets import budgets
from aiefold.passes.rescheduling.proof import SequenceProof
from aiefold.passes.rescheduling.version import SequenceVersion

_PASS_NAME = "aiefold-tune"
#: A logical tile's `tile_type`.
_MEM_TILE = 1


def restage(version: SequenceVersion, chosen: Sequence[Restaging]) -> SequenceVersion:
    """The sequence that has taken its place. Whether the design fits, and is the same, is for the caller to prove.

    Raises PlanError if no schedule is sure to end. The design is then half changed, so this is for a copy.
    """
    design, version = version.design, with_detours(version, chosen)
    items, program = restaged(version.read.items, version.program, chosen)
    for each in chosen:
        for fifo in each.fifos:
            fifo_view.restate_fifo(version.device.symbols[fifo.name.removeprefix("@")], fifo)
        fifo_view.restate_link(version.device.links[each.fifo.removeprefix("@")][0], each.link)
    proof = SequenceProof(design, program, _PASS_NAME)
    for budget in budgets(design, [item for item in items if isinstance(item, PushItem)]) if proof.trace else ():
        with suppress(PlanError):
            new = version.rewritten(schedule(legalized(items, budget), budget, proof.trace).actions)
            if proof.objection_to(new.program) is None:
                version.op.erase()
                new.trace = proof.trace
                return new
            new.op.erase()
    raise PlanError("no schedule for the restaged transfers is sure to end", version.op.location)


def with_detours(version: SequenceVersion, chosen: Sequence[Restaging]) -> SequenceVersion:
    """Adds the ObjectFifos and links that these need, to its own device."""
    for each in (each for each in chosen if each.is_detour):
        _add_detour(version, each)
        version = SequenceVersion(version.design, version.device, version.op)
    return version


def _add_detour(version: SequenceVersion, restaging: Restaging) -> None:
    """As `with_detour` does in the model."""
    device, at = version.device, int(not restaging.sends)
    name, host_name = (each.removeprefix("@") for each in (restaging.fifo, restaging.fifos[0].name))
    fifo = device.symbols[name]
    if host_name in device.all_symbols:
        raise PlanError(f"the name @{host_name} is taken", fifo.location)
    shim = fifo.operands[at]
    mem_tile = fifo.operands[at] = _mem_tile_above(shim, device, fifo)
    attributes = {key: fifo.attributes[key] for key in ("elemType", "dimensionsFromStreamPerConsumer")}
    attributes |= {"sym_name": ir.StringAttr.get(host_name), "elemNumber": i32(restaging.depth)}
    ends = [mem_tile, shim] if at else [shim, mem_tile]
    host = ir.Operation.create(
        fifo_view.NAME, [], ends, attributes, loc=fifo.location, ip=ir.InsertionPoint.after(fifo)
    )
    fifo_view.set_dimensions(host, [(), ()])
    names = [ir.ArrayAttr.get([ir.FlatSymbolRefAttr.get(each)]) for each in (host_name, name)]
    attributes = {"fifoIns": names[at], "fifoOuts": names[not at]}
    attributes |= dict.fromkeys(("src_offsets", "dst_offsets"), ir.ArrayAttr.get([]))
    ir.Operation.create("aie.objectfifo.link", [], [], attributes, loc=fifo.location, ip=ir.InsertionPoint.after(host))
    ir.SymbolTable.replace_all_symbol_uses(name, host_name, version.op)


def _mem_tile_above(shim: ir.Value, device: DeviceView, user: ir.Operation) -> ir.Value:
    below, place = shim.owner.operation, device.tile(shim)
    assert place is not None
    is_logical = below.name != "aie.tile"
    if not is_logical and (known := device.placed_tiles.get((place.column, 1))) and known.name == below.name:
        if user.is_before_in_block(known):
            known.move_after(below)
        return known.result
    attributes = {"tile_type": i32(_MEM_TILE)} if is_logical else {"row": i32(1)}
    attributes |= {} if place.column is None else {"col": i32(place.column)}
    location, where = ir.Location.name("mem_tile", user.location), ir.InsertionPoint.after(below)
    return ir.Operation.create(below.name, [shim.type], [], attributes, loc=location, ip=where).result
