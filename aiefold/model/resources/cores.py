"""What a core's program asks of its tile: buffers and locks within reach, and room for its frame and its globals."""

from collections.abc import Hashable, Iterator

from aiefold.access.devices import DEFAULT_STACK_BYTES
from aiefold.model.core_code import CoreProgram, Op, inner_ops
from aiefold.model.device import Buffer, Lock
from aiefold.model.findings import Fault, Finding
from aiefold.model.op_kinds import Kind
from aiefold.model.reach import neighbours, reaches
from aiefold.model.resources.budgets import STACK, Budgets, Resource
from aiefold.model.resources.memory_layout import misfit

#: Stands for return addresses and spilled registers, which only the compiler knows.
_FRAME_MARGIN_BYTES = 512


class CoreNeeds:
    def __init__(self, budgets: Budgets) -> None:
        self._budgets, self._builder = budgets, budgets.allocation.builder
        self._device, self._locate = self._builder.device, self._builder.machine.locate
        self._declared: dict[Hashable, Buffer | Lock] = {each.name: each for each in self._device.buffers}
        self._declared |= {each.name: each for each in self._device.locks}
        self._stacks = {each.tile: each.stack_bytes for each in self._device.cores}

    def findings(self, core: CoreProgram, ops: list[Op]) -> Iterator[Finding]:
        """`ops` are all of its ops."""
        yield from self._out_of_reach(core, ops)
        if any(op.kind is Kind.ALLOC for op in ops):
            yield from self._frame(core)
        yield from self._globals(core, ops)

    def _out_of_reach(self, core: CoreProgram, ops: list[Op]) -> Iterator[Finding]:
        placement, target, name = self._builder.placement, self._device.target, self._builder.machine.tile_name
        tile = placement.tiles[core.tile]
        for op in (each for each in ops if each.kind in (Kind.BUFFER, Kind.LOCK)):
            declared = self._declared.get(op.facts.get("buffer") or op.facts.get("lock"))
            if (
                declared is None
                or declared.tile is None
                or reaches(target, tile, home := placement.tiles[declared.tile])
            ):
                continue
            if placement.is_known or {core.tile, declared.tile}.isdisjoint(placement.loose):
                user = next((each for each in ops if op.results[0] in each.operands), op)
                near = "its own and those to its south, north and west" if neighbours(target, tile) else "only its own"
                message = (
                    f"the core of {name(tile)} cannot reach {declared.label or 'this'} on {name(home)}: "
                    f"of the cores' tiles, it addresses {near}"
                )
                finding = Finding(Fault.OUT_OF_REACH, message, self._locate(user.origin))
                yield finding.with_note("declare it on one of those, or send it by DMA", self._locate(declared.origin))

    def _frame(self, core: CoreProgram) -> Iterator[Finding]:
        def size(op: Op) -> int:
            return max(core.code.types[op.results[0]].size_bytes, 0)

        def live(ops: list[Op]) -> list[Op]:
            """Allocations that exist at once. Those of two calls do not."""
            own, calls = [], [list[Op]()]
            while ops:
                if (op := ops.pop()).kind is Kind.ALLOC:
                    own.append(op)
                elif op.kind is Kind.REGION:
                    calls.append(live(inner_ops(op)))
                else:
                    ops += inner_ops(op)
            return own + max(calls, key=lambda each: sum(map(size, each)))

        ops, stack = live(list(core.code.ops)), self._stacks.get(core.tile) or DEFAULT_STACK_BYTES
        if (frame := sum(map(size, ops))) <= stack:
            return
        tile = self._builder.placement.tiles[core.tile]
        message = (
            f"this core puts {frame:,} bytes on a stack of {stack:,}. Unless the compiler removes them, they overwrite "
            "the buffers above it; from mlir-aie 1.4.3 on, aiecc refuses that"
        )
        wanted = frame + _FRAME_MARGIN_BYTES + -frame % _FRAME_MARGIN_BYTES
        blocks = [
            each._replace(size_bytes=wanted) if each.name == STACK else each for each in self._budgets.blocks[tile]
        ]
        remedy = f"the tile has no room for a stack of {wanted:,} bytes"
        if not misfit(blocks, self._budgets.limits(tile), self._budgets.scheme(tile)):
            remedy = f"it fits with stack_size = {wanted}, or as an aie.buffer"
        finding = Finding(Fault.STACK_OVERFLOW, message, self._locate(max(ops, key=size).origin), "warning")
        yield finding.with_note(remedy, self._locate(core.origin))

    def _globals(self, core: CoreProgram, ops: list[Op]) -> Iterator[Finding]:
        """The linker puts them into what the buffers leave."""
        used = {op.facts["global"]: op for op in ops if op.kind is Kind.BUFFER and "global" in op.facts}
        need = sum(core.code.types[op.results[0]].size_bytes for op in used.values())
        account = self._builder.placement.tiles[core.tile], Resource.MEMORY
        reserved = sum(each.data_bytes or 0 for each in self._device.cores if used and each.tile == core.tile)
        left = self._budgets.limits(account[0]).memory_bytes - self._budgets.used(account) + reserved
        if need > left >= 0:
            message = f"this core's globals take {need:,} bytes, and its buffers leave {left:,}, so it may not link"
            yield Finding(Fault.OUT_OF_MEMORY, message, self._locate(next(iter(used.values())).origin), "warning")
