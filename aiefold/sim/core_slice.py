"""Which ops of a core decide when it acquires and releases. A run without data runs only those."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from aiefold.model.core_code import Code, Op

#: The ops that the rest of the design sees, and the operands that decide what it sees.
EFFECTS = {
    "aie.use_lock": slice(None),
    "aie.objectfifo.acquire": slice(0),
    "aie.objectfifo.release": slice(0),
    "aie.put_stream": slice(1),
    "aie.get_stream": slice(1),
    "aie.put_cascade": slice(0),
    "aie.get_cascade": slice(0),
    "unknown effect": slice(0),
}
_CONTROL = {"scf.for": 3, "scf.if": 1, "scf.index_switch": 1, "scf.while": 0, "region": 0}
_BRANCHES = ("scf.condition", "cf.cond_br", "cf.switch")
_YIELDS = ("scf.yield", "func.return")
_READS = ("memref.load", "memref.dim", "vector.load", "vector.transfer_read")
_STORAGE = ("aie.buffer", "memref.alloc")


class Selection(NamedTuple):
    """What a run without data needs. An op stands here as its `id`."""

    ops: set[int]
    values: set[int]
    #: The ops that would give data.
    from_data: set[int]
    #: The memrefs that an op or its regions may use, and whether they may be written.
    accesses: dict[int, dict[int, bool]]


class Slicer:
    def __init__(self, code: Code) -> None:
        self._types = code.types
        self.ops: list[Op] = []
        self._parent: dict[int, Op] = {}
        self._definer: dict[int, Op] = {}
        #: The values that become each argument of a block, and each result of an op with regions.
        self._incoming: dict[int, list[int]] = defaultdict(list)
        for op in code.ops:
            self._index(op)

    def _index(self, op: Op) -> None:
        self.ops.append(op)
        self._definer.update(dict.fromkeys(op.results, op))
        for region in op.regions:
            for block in region:
                self._definer.update(dict.fromkeys(block.arguments, op))
                for inner in block.ops:
                    self._parent[id(inner)] = op
                    self._index(inner)
        for targets, sources in _hand_overs(op):
            for target, source in zip(targets, sources, strict=True):
                self._incoming[target].append(source)

    def sources(self, value: int) -> list[Op]:
        """The ops that make the lock or the memory that a value may be."""
        found, seen, pending = [], set(), [value]
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            op = self._definer[value]
            if op.name in _CONTROL:
                pending += self._incoming[value]
            elif op.name == "arith.select":
                pending += op.operands[1:]
            elif self._is_view(value):
                pending.append(op.operands[0])
            else:
                found.append(op)
        return found

    def _is_view(self, value: int) -> bool:
        op = self._definer[value]
        is_memref = self._types[value].kind == "memref"
        return is_memref and bool(op.operands) and op.name.startswith("memref.") and op.name not in _STORAGE

    def _whole(self, memref: int) -> int:
        """The memref that this is a view of, or that a call has passed."""
        while True:
            if self._is_view(memref):
                memref = self._definer[memref].operands[0]
            elif self._is_parameter(memref):
                memref = self._incoming[memref][0]
            else:
                return memref

    def _is_parameter(self, value: int) -> bool:
        op = self._definer[value]
        return op.name == "region" and value in op.regions[0][0].arguments and len(self._incoming[value]) == 1

    def accesses(self) -> Iterator[tuple[Op, int, bool]]:
        """Each op that may use a memref's elements, with that memref and whether it may write them."""
        for op in self.ops:
            is_view = any(self._types[result].kind == "memref" for result in op.results) and op.name != "func.call"
            if not (is_view or op.regions or op.name in (*_YIELDS, *_BRANCHES, "cf.br")):
                for index, operand in enumerate(op.operands):
                    if self._types[operand].kind == "memref":
                        yield op, operand, op.name not in _READS and (op.name, index) != ("memref.copy", 0)

    def writes(self) -> Iterator[tuple[Op, Op]]:
        """Each op that may write to a memory, with the op that makes that memory."""
        return ((op, source) for op, memref, writes in self.accesses() if writes for source in self.sources(memref))

    def control(self, holds_data: Callable[[Op], bool], *, with_accesses: bool) -> Selection:
        """With accesses, it also keeps the ops that choose the buffer or object of each access."""
        wholes = ((op, self._whole(memref), writes) for op, memref, writes in self.accesses() if with_accesses)
        shared = [each for each in wholes if self._definer[each[1]].name != "memref.alloc"]
        writers: dict[int, list[Op]] = defaultdict(list)
        for writer, memory in self.writes():
            writers[id(memory)].append(writer)

        def is_known(memory: Op) -> bool:
            only_stores = all(writer.name == "memref.store" for writer in writers[id(memory)])
            return memory.name in _STORAGE and only_stores and not holds_data(memory)

        ops: set[int] = set()
        values: set[int] = set()
        from_data: set[int] = set()
        pending: list[Op | int] = [*(op for op in self.ops if op.name in EFFECTS), *(each[1] for each in shared)]
        while pending:
            if isinstance(item := pending.pop(), int):
                if item not in values:
                    values.add(item)
                    definer = self._definer[item]
                    if definer.name in EFFECTS and definer.name != "aie.objectfifo.acquire":
                        from_data.add(id(definer))
                    pending += [definer, *self._incoming[item]]
                continue
            if id(item) in ops:
                continue
            ops.add(id(item))
            pending += [self._parent[id(item)]] if id(item) in self._parent else []
            memories = self.sources(item.operands[0]) if item.name in _READS else []
            if item.name == "func.call" or not all(map(is_known, memories)):
                from_data.add(id(item))
            elif item.name in _CONTROL:
                ends = (block.ops[-1] for region in item.regions for block in region if block.ops)
                pending += [
                    *item.operands[: _CONTROL[item.name]],
                    *(e.operands[0] for e in ends if e.name in _BRANCHES),
                ]
            else:
                pending += item.operands[EFFECTS.get(item.name, slice(None))]
                pending += [writer for memory in memories for writer in writers[id(memory)]]
        accesses: dict[int, dict[int, bool]] = defaultdict(dict)
        for op, memref, writes in shared:
            # A loop that does not run counts as one access.
            while id(op) in self._parent and id(self._parent[id(op)]) not in ops:
                op = self._parent[id(op)]
            accesses[id(op)][memref] = writes or accesses[id(op)].get(memref, False)
        return Selection(ops, values, from_data, accesses)


def _hand_overs(op: Op) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    if op.name not in _CONTROL:
        return
    if op.name in ("scf.for", "scf.while", "region") and op.regions[0]:
        carried = op.regions[0][0].arguments[op.name == "scf.for" :]
        yield carried, op.operands[_CONTROL[op.name] :]
    for region in op.regions:
        for end in (block.ops[-1] for block in region if block.ops):
            if op.name == "scf.for":
                yield from ((carried, end.operands), (op.results, carried))
            elif end.name == "scf.condition":
                yield from ((op.regions[1][0].arguments, end.operands[1:]), (op.results, end.operands[1:]))
            elif end.name in _YIELDS:
                yield carried if op.name == "scf.while" else op.results, end.operands
            for block, passed in end.facts.get("successors", ()):
                yield region[block].arguments, passed
