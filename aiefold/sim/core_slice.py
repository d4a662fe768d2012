"""Which ops of a core decide when it acquires and releases. A run without data runs only those."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from aiefold.model.core_code import Code, Op
from aiefold.model.op_kinds import STRUCTURED, Kind, MemoryOp, OpKind

#: The ops that the rest of the design sees, and the operands that decide what it sees.
EFFECTS: dict[OpKind, slice] = {
    Kind.USE_LOCK: slice(None),
    Kind.FIFO_ACQUIRE: slice(0),
    Kind.FIFO_RELEASE: slice(0),
    Kind.PUT_STREAM: slice(1),
    Kind.GET_STREAM: slice(1),
    Kind.PUT_CASCADE: slice(0),
    Kind.GET_CASCADE: slice(0),
    Kind.UNKNOWN_EFFECT: slice(0),
}
_CONDITIONAL = (Kind.CONDITION, Kind.CONDITIONAL_BRANCH)
_READS = (MemoryOp.LOAD, MemoryOp.DIM, MemoryOp.VECTOR_LOAD)
_STORAGE = (Kind.BUFFER, Kind.ALLOC)


class Watch(NamedTuple):
    """A function that a run without data calls before an op, with some values."""

    op: Op
    function: Callable[..., object]
    values: tuple[int, ...]
    #: Without this, the run gets to the op itself. With it, loops that the run does not need count as one turn, and
    #: of the watches in them that have the same values and the same mark, one is called.
    mark: Hashable = None


class Selection(NamedTuple):
    """What a run without data needs. An op stands here as its `id`."""

    ops: set[int]
    values: set[int]
    #: The ops whose results depend on data, where such a run must stop.
    from_data: set[int]
    watches: dict[int, dict[Hashable, Watch]]


class Slicer:
    def __init__(self, code: Code) -> None:
        self._types = code.types
        self.ops: list[Op] = []
        #: By the `id` of an op.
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
        for targets, sources in _value_flows(op):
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
            if op.kind in STRUCTURED:
                pending += self._incoming[value]
            elif op.kind is Kind.SELECT:
                pending += op.operands[1:]
            elif self._is_view(value):
                pending.append(op.operands[0])
            else:
                found.append(op)
        return found

    def _is_view(self, value: int) -> bool:
        op = self._definer[value]
        is_memref = self._types[value].kind == "memref"
        return is_memref and bool(op.operands) and isinstance(op.kind, MemoryOp)

    def memories(self, memref: int) -> list[Op]:
        """Its sources, with the acquire in the place of an op that picks one of the acquired objects."""
        picks = ((op, op.kind is Kind.FIFO_OBJECT) for op in self.sources(memref))
        return [each for op, is_pick in picks for each in (self.sources(op.operands[0]) if is_pick else [op])]

    def definer(self, value: int) -> Op:
        return self._definer[value]

    def around(self, op: Op) -> Iterator[Op]:
        """The ops that hold it, innermost first."""
        while id(op) in self._parent:
            yield (op := self._parent[id(op)])

    def root(self, memref: int) -> int:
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
        return op.kind is Kind.REGION and value in op.regions[0][0].arguments and len(self._incoming[value]) == 1

    def accesses(self) -> Iterator[tuple[Op, int, bool]]:
        """Each op that may use a memref's elements, with that memref and whether it may write them."""
        for op in self.ops:
            is_view = any(self._types[result].kind == "memref" for result in op.results) and op.kind is not Kind.CALL
            if not (is_view or op.regions or op.kind in (Kind.YIELD, *_CONDITIONAL, Kind.BRANCH)):
                for index, operand in enumerate(op.operands):
                    if self._types[operand].kind == "memref":
                        yield op, operand, op.kind not in _READS and (op.kind, index) != (MemoryOp.COPY, 0)

    def writes(self) -> Iterator[tuple[Op, Op]]:
        """Each op that may write to a memory, with the op that makes that memory."""
        return ((op, source) for op, memref, writes in self.accesses() if writes for source in self.sources(memref))

    def polls(self) -> Iterator[Op]:
        """The loads of a buffer that decide when a loop ends which waits for nothing else."""
        loops = [op for op in self.ops if op.kind is Kind.WHILE]
        waiting = self.control(lambda _: False).ops if loops else set()
        for loop in (each for each in loops if id(each) not in waiting):
            end = loop.regions[0][0].ops[-1]
            needed = self.control(lambda _: False, [Watch(end, bool, end.operands[:1])]).ops
            loads = (op for op in loop.regions[0][0].ops if op.kind is MemoryOp.LOAD and id(op) in needed)
            yield from (op for op in loads if any(each.kind is Kind.BUFFER for each in self.sources(op.operands[0])))

    def control(self, holds_data: Callable[[Op], bool], watches: Iterable[Watch] = ()) -> Selection:
        writers: dict[Hashable, list[Op]] = defaultdict(list)
        for writer, memory in self.writes():
            writers[_place(memory)].append(writer)

        def is_known(memory: Op) -> bool:
            only_stores = all(writer.kind is MemoryOp.STORE for writer in writers[_place(memory)])
            return memory.kind in _STORAGE and only_stores and not holds_data(memory)

        ops: set[int] = set()
        values: set[int] = set()
        from_data: set[int] = set()
        pending: list[Op | int] = [op for op in self.ops if op.kind in EFFECTS]
        for watch in (watches := list(watches)):
            pending += [*watch.values, *(self.around(watch.op) if watch.mark is None else ())]
        while pending:
            if isinstance(item := pending.pop(), int):
                if item not in values:
                    values.add(item)
                    definer = self._definer[item]
                    if definer.kind in EFFECTS and definer.kind is not Kind.FIFO_ACQUIRE:
                        from_data.add(id(definer))
                    pending += [definer, *self._incoming[item]]
                continue
            if id(item) in ops:
                continue
            ops.add(id(item))
            pending += [self._parent[id(item)]] if id(item) in self._parent else []
            memories = self.sources(item.operands[0]) if item.kind in _READS else []
            if item.kind is Kind.CALL or not all(map(is_known, memories)):
                from_data.add(id(item))
            elif item.kind in STRUCTURED:
                ends = (block.ops[-1] for region in item.regions for block in region if block.ops)
                pending += [
                    *item.operands[: STRUCTURED[item.kind]],
                    *(e.operands[0] for e in ends if e.kind in _CONDITIONAL),
                ]
            else:
                pending += item.operands[EFFECTS.get(item.kind, slice(None))]
                pending += [writer for memory in memories for writer in writers[_place(memory)]]
        placed: dict[int, dict[Hashable, Watch]] = defaultdict(dict)
        for watch in watches:
            op = [watch.op, *takewhile(lambda each: id(each) not in ops, self.around(watch.op))][-1]
            placed[id(op)].setdefault(id(watch) if watch.mark is None else (watch.values, watch.mark), watch)
        return Selection(ops, values, from_data, placed)


def _place(memory: Op) -> Hashable:
    """A core may name one buffer many times, as with a `memref.get_global` for each use."""
    return (memory.facts["memory"], memory.facts["offset"]) if memory.kind is Kind.BUFFER else id(memory)


def _value_flows(op: Op) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The block arguments and results of a structured op, each with the values that are passed to them."""
    if op.kind not in STRUCTURED:
        return
    if op.kind in (Kind.FOR, Kind.WHILE, Kind.REGION) and op.regions[0]:
        carried = op.regions[0][0].arguments[op.kind is Kind.FOR :]
        yield carried, op.operands[STRUCTURED[op.kind] :]
    for region in op.regions:
        for end in (block.ops[-1] for block in region if block.ops):
            if op.kind is Kind.FOR:
                yield from ((carried, end.operands), (op.results, carried))
            elif end.kind is Kind.CONDITION:
                yield from ((op.regions[1][0].arguments, end.operands[1:]), (op.results, end.operands[1:]))
            elif end.kind is Kind.YIELD:
                yield carried if op.kind is Kind.WHILE else op.results, end.operands
            for block, passed in end.facts.get("successors", ()):
                yield region[block].arguments, passed
