"""Which uses of an ObjectFifo's objects a core's program shows to come while the core holds the object."""

from collections.abc import Sequence

from aiefold.model.core_code import Block, Op
from aiefold.model.op_kinds import Kind
from aiefold.sim.core_slice import Slicer

#: By the `id` of each acquire whose objects are not all released: the most that may be.
_Released = dict[int, int]


class HeldObjects:
    def __init__(self, slicer: Slicer, program: Sequence[Op]) -> None:
        self._slicer = slicer
        self._acquires: dict[int, Op] = {}
        #: By the `id` of each op, as it may be when that op runs.
        self._before: dict[int, _Released] = {}
        #: By the `id` of an acquire and an index, a release that gives up that object.
        self._releases: dict[tuple[int, int], Op] = {}
        self._walk(program, {})

    def is_held(self, op: Op, memref: int) -> bool:
        found = self._object(memref)
        return found is not None and self._before[id(op)].get(found[0], found[1] + 1) <= found[1]

    def release_of(self, memref: int) -> Op | None:
        return self._releases.get(found) if (found := self._object(memref)) else None

    def _object(self, memref: int) -> tuple[int, int] | None:
        """None for one that a loop carries or a choice picks."""
        op = self._slicer.definer(root := self._slicer.root(memref))
        if op.kind is Kind.FIFO_OBJECT:
            return id(self._slicer.definer(op.operands[0])), op.facts["index"]
        return (id(op), op.results.index(root)) if op.kind is Kind.FIFO_ACQUIRE else None

    def _walk(self, ops: Sequence[Op], state: _Released) -> _Released:
        for op in ops:
            self._before[id(op)] = state
            if op.kind is Kind.FIFO_ACQUIRE:
                self._acquires[id(op)] = op
                state = state | {id(op): 0}
            elif op.kind is Kind.FIFO_RELEASE:
                state = self._after_release(op, state)
            elif blocks := [block for region in op.regions for block in region]:
                state = self._after_regions(op, blocks, state)
        return state

    def _after_release(self, release: Op, state: _Released) -> _Released:
        after = {}
        for key, count in state.items():
            facts = self._acquires[key].facts
            total = count + release.facts["size"] * (facts["key"] == release.facts["key"])
            self._releases |= {(key, index): release for index in range(count, min(total, facts["size"]))}
            if total < facts["size"]:
                after[key] = total
        return after

    def _after_regions(self, op: Op, blocks: Sequence[Block], state: _Released) -> _Released:
        """Each block of a loop is taken to run any number of times, in any order."""
        repeats = op.kind in (Kind.FOR, Kind.WHILE) or any(
            "successors" in each.ops[-1].facts for each in blocks if each.ops
        )
        while True:
            before = state
            for after in [self._walk(block.ops, before) for block in blocks]:
                state = {key: max(count, after[key]) for key, count in state.items() if key in after}
            if not repeats or state == before:
                return state
