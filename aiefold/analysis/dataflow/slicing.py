"""Which ops of a core decide when it acquires and releases. A run without data runs only those."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from aiefold.analysis.dataflow.code import Code, Op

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
            op, kind = self._definer[value], self._types[value].kind
            if op.name in _CONTROL:
                pending += self._incoming[value]
            elif op.name == "arith.select":
                pending += op.operands[1:]
            elif kind == "memref" and op.operands and op.name.startswith("memref.") and op.name not in _STORAGE:
                pending.append(op.operands[0])
            else:
                found.append(op)
        return found

    def writes(self) -> Iterator[tuple[Op, Op]]:
        """Each op that may write to a memory, with the op that makes that memory."""
        for op in self.ops:
            is_view = any(self._types[result].kind == "memref" for result in op.results) and op.name != "func.call"
            if not (is_view or op.regions or op.name in (*_READS, *_YIELDS, *_BRANCHES, "cf.br")):
                for operand in op.operands[op.name == "memref.copy" :]:
                    if self._types[operand].kind == "memref":
                        yield from ((op, source) for source in self.sources(operand))

    def control(self, holds_data: Callable[[Op], bool]) -> tuple[set[int], set[int], set[int]]:
        """The ids of the ops that must run, the values that they need, and the ids of the ops that would give data."""
        writers: dict[int, list[Op]] = defaultdict(list)
        for writer, memory in self.writes():
            writers[id(memory)].append(writer)

        def is_known(memory: Op) -> bool:
            only_stores = all(writer.name == "memref.store" for writer in writers[id(memory)])
            return memory.name in _STORAGE and only_stores and not holds_data(memory)

        ops: set[int] = set()
        values: set[int] = set()
        from_data: set[int] = set()
        pending: list[Op | int] = [op for op in self.ops if op.name in EFFECTS]
        while pending:
            if isinstance(item := pending.pop(), int):
                if item not in values:
                    values.add(item)
                    definer = self._definer[item]
                    if definer.name in EFFECTS:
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
        return ops, values, from_data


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
