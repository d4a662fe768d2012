"""Looks up the buffers, locks and ObjectFifos that a core's program names."""

from typing import Any

from aiefold.access import TileKind
from aiefold.model.bd import Memory
from aiefold.model.core_code import CoreProgram, Op, with_blocks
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
            case {"queue": (sends, channel, bd_id, runs)}:
                has, most_runs = machine.device.resources[kind], machine.device.dmas[kind].runs_per_push
                if (
                    channel not in range(has.channels[sends])
                    or bd_id not in range(has.descriptors)
                    or not 0 < runs <= most_runs
                ):
                    limits = f"{has.channels[sends]} such channels, {has.descriptors} BDs and {most_runs} runs a push"
                    builder.fault(Fault.FIELD_RANGE, op.origin, f"this does not fit a core's DMA, which has {limits}")
                return "aiefold does not follow a core that works its tile's DMA queues itself"
            case {"fifo": name, "port": port, "size": size}:
                end = fifos.core_end(op.origin, name, port, tile, size * (op.kind is Kind.FIFO_ACQUIRE))
                return end if isinstance(end, str) else {"key": end, "size": size, "type": fifos.object_type(end)}
        return op.facts

    def lowered(op: Op) -> Op:
        if op.regions:
            return with_blocks(op, all_lowered)
        if not op.facts or (facts := looked_up(op)) is op.facts:
            return op
        return (
            op._replace(kind=Kind.UNKNOWN_EFFECT, operands=(), facts={"why": facts})
            if isinstance(facts, str)
            else op._replace(facts=facts)
        )

    def all_lowered(ops: tuple[Op, ...]) -> tuple[Op, ...]:
        found: list[Op] = []
        for op in map(lowered, ops):
            if op.kind in (Kind.FIFO_ACQUIRE, Kind.FIFO_RELEASE):
                further = fifos.further_segments(op.facts["key"])
                found += (op._replace(results=(), facts=op.facts | {"key": key}) for key in further)
            found.append(op)
        return tuple(found)

    code = core.code._replace(ops=all_lowered(core.code.ops))
    return Core(core.origin, f"the core of {placement.name(core.tile)}", tile, code)
