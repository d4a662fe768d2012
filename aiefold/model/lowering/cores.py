"""Looks up the buffers, locks and ObjectFifos that a core's program names."""

from typing import Any

from aiefold.access import TileKind
from aiefold.model.bd import Memory
from aiefold.model.core_code import Block, CoreProgram, Op
from aiefold.model.findings import Fault
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.lowering.fifos import FifoLowering
from aiefold.model.machine import Core
from aiefold.model.op_kinds import Kind


def lower_core(builder: MachineBuilder, fifos: FifoLowering, core: CoreProgram) -> Core:
    machine, placement = builder.machine, builder.placement
    tile = placement.tiles[core.tile]
    if (kind := builder.kind_of(tile)) is not TileKind.CORE:
        builder.fault(Fault.MALFORMED, core.origin, f"this is on a {kind.value} tile, which has no core")
    if core.is_external:
        builder.fault(Fault.UNDECIDED, core.origin, "this core's program is an ELF file, which aiefold cannot follow")
    machine.kernels = machine.kernels | core.kernels | machine.kernels

    def looked_up(op: Op) -> dict[str, Any] | str:
        """A string says why the op cannot be followed."""
        match op.facts:
            case {"lock": name} if name in placement.locks:
                return {"key": placement.locks[name]}
            case {"buffer": name} if name in placement.buffers:
                memory, start_bits = placement.buffers[name]
                return {"memory": memory, "offset": start_bits // 8}
            case {"lock": _} | {"buffer": _}:
                return "this is declared on no tile"
            case {"global": name, "initial": initial}:
                memory, type_ = Memory("buffer", (tile, name)), core.code.types[op.results[0]]
                if memory not in machine.memories and initial:
                    builder.add_contents(op.origin, initial, type_, memory, 0)
                machine.memories.setdefault(memory, type_.size_bytes)
                return {"memory": memory, "offset": 0}
            case {"fifo": name, "port": port, "size": size}:
                end = fifos.core_end(op.origin, name, port, tile, size * (op.kind is Kind.FIFO_ACQUIRE))
                return end if isinstance(end, str) else {"key": end, "size": size, "type": fifos.object_type(end)}
        return op.facts

    def lowered(op: Op) -> Op:
        if op.regions:
            return op._replace(
                regions=tuple(
                    tuple(Block(each.arguments, tuple(map(lowered, each.ops))) for each in region)
                    for region in op.regions
                )
            )
        if not op.facts or (facts := looked_up(op)) is op.facts:
            return op
        return (
            op._replace(kind=Kind.UNKNOWN_EFFECT, operands=(), facts={"why": facts})
            if isinstance(facts, str)
            else op._replace(facts=facts)
        )

    code = core.code._replace(ops=tuple(map(lowered, core.code.ops)))
    return Core(core.origin, f"the core of {placement.name(core.tile)}", tile, code)
