"""Finds the loops and choices in a core's blocks again, once aiecc has lowered them to branches.

A run without data can then skip a loop that only computes. Blocks that form neither stay as they are.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from aiefold.model.core_code import Block, Code, Op, ValueType, every_op, inner_ops, with_blocks
from aiefold.model.op_kinds import IntegerOp, Kind

_SIGNED_LESS = 2

#: A block's index, and the values that its arguments get.
_Edge = tuple[int, tuple[int, ...]]


def structured(code: Code) -> Code:
    """What a loop's head defines keeps its number after the loop."""
    if not any(op.kind in (Kind.CONDITIONAL_BRANCH, Kind.BRANCH, Kind.WHILE) for op in every_op(code.ops)):
        return code
    types, same = list(code.types), dict[int, int]()

    def reduced(op: Op) -> Op:
        regions = with_blocks(op, lambda ops: (new for each in ops for new in _plain(reduced(each), same))).regions
        return op._replace(
            regions=tuple(_BlockGraph(each, types, same).reduced() if each[1:] else each for each in regions)
        )

    def original(values: Iterable[int]) -> tuple[int, ...]:
        return tuple(original([same[each]])[0] if each in same else each for each in values)

    def renamed(op: Op) -> Op:
        if edges := _edges(op):
            op = op._replace(facts=op.facts | {"successors": [(to, original(passed)) for to, passed in edges]})
        return _mapped(op, renamed)._replace(operands=original(op.operands))

    ops = tuple(map(renamed, list(map(reduced, code.ops))))
    return Code(tuple(map(_CountedLoops(ops).rewritten, ops)), tuple(types))


def _mapped(op: Op, change: Callable[[Op], Op]) -> Op:
    return with_blocks(op, lambda ops: map(change, ops)) if op.regions else op


def _plain(op: Op, same: dict[int, int]) -> list[Op]:
    """A loop as if it was found in branches: its condition passes nothing on, and its constants come first."""
    if op.kind is not Kind.WHILE:
        return [op]
    constants = [each for each in inner_ops(op) if each.kind is Kind.CONSTANT]
    [before], [body] = with_blocks(op, lambda ops: (each for each in ops if each.kind is not Kind.CONSTANT)).regions
    *ops, end = before.ops
    for values in (body.arguments, op.results):
        same.update(zip(values, end.operands[1:], strict=True))
    before = before._replace(ops=(*ops, end._replace(operands=end.operands[:1], facts={"until": False})))
    return [*constants, op._replace(results=(), regions=((before,), (body._replace(arguments=()),)))]


def _edges(op: Op) -> Sequence[_Edge]:
    edges: Sequence[_Edge] = op.facts.get("successors", ())
    return edges


def _like(op: Op, kind: Kind, operands: tuple[int, ...], **facts: object) -> Op:
    return Op(kind, op.name, op.origin, operands, (), facts)


def _jump(op: Op, edge: _Edge) -> Op:
    return _like(op, Kind.BRANCH, edge[1], successors=[edge])


class _BlockGraph:
    """The blocks of one region. `same` gets the value that each argument of a merged block stands for."""

    def __init__(self, blocks: Sequence[Block], types: list[ValueType], same: dict[int, int]) -> None:
        self._types, self._same = types, same
        self._arguments = [block.arguments for block in blocks]
        self._ops: dict[int, list[Op]] = {}
        pending = [0]
        while pending:
            if (index := pending.pop()) not in self._ops:
                self._ops[index] = list(blocks[index].ops)
                pending += [to for op in blocks[index].ops[-1:] for to, _ in _edges(op)]
        # Each way out of a choice gets a block that nothing else enters.
        for ops in [each for each in self._ops.values() if each and each[-1].kind is Kind.CONDITIONAL_BRANCH]:
            arms = [(self._add([_jump(ops[-1], edge)]), ()) for edge in _edges(ops[-1])]
            ops[-1] = ops[-1]._replace(operands=ops[-1].operands[:1], facts=ops[-1].facts | {"successors": arms})
        self._entries = Counter(to for index in self._ops for to in self._successors(index))

    def _add(self, ops: list[Op]) -> int:
        self._ops[len(self._arguments)] = ops
        self._arguments.append(())
        return len(self._arguments) - 1

    def _successors(self, index: int) -> list[int]:
        return [to for op in self._ops[index][-1:] for to, _ in _edges(op)]

    def _next(self, index: int) -> int | None:
        """Where a block goes on without a choice."""
        ops = self._ops[index]
        return _edges(ops[-1])[0][0] if ops and ops[-1].kind is Kind.BRANCH else None

    def reduced(self) -> tuple[Block, ...]:
        count = None
        while count != (count := len(self._ops)):
            for index in list(self._ops):
                while index in self._ops and (self._merge(index) or self._loop(index) or self._choice(index)):
                    pass
        numbers = {index: number for number, index in enumerate(self._ops)}
        for ops in (each for each in self._ops.values() if each and _edges(each[-1])):
            edges = [(numbers[to], passed) for to, passed in _edges(ops[-1])]
            ops[-1] = ops[-1]._replace(facts=ops[-1].facts | {"successors": edges})
        return tuple(Block(self._arguments[index], tuple(ops)) for index, ops in self._ops.items())

    def _take(self, index: int) -> tuple[Block]:
        """As a region, which yields what the block passed on."""
        *ops, end = self._ops.pop(index)
        return (Block((), (*ops, _like(end, Kind.YIELD, end.operands))),)

    def _merge(self, index: int) -> bool:
        if (after := self._next(index)) is None or self._entries[after] > 1:
            return False
        self._same.update(zip(self._arguments[after], self._ops[index].pop().operands, strict=True))
        self._ops[index] += self._ops.pop(after)
        return True

    def _loop(self, index: int) -> bool:
        """A head that only this block and the loop's body enter, and that leaves the loop or goes to that body."""
        if (head := self._next(index)) is None or self._entries[head] != 2:
            return False
        arms = self._successors(head)
        if len(arms) != 2 or "cases" in self._ops[head][-1].facts or index in arms:
            return False
        if (body := next((arm for arm in arms if self._next(arm) == head), None)) is None:
            return False
        (*ops, test), entry, leaves = self._ops.pop(head), self._ops[index].pop(), body == arms[1]
        before = Block(self._arguments[head], (*ops, _like(test, Kind.CONDITION, test.operands, until=leaves)))
        loop = _like(test, Kind.WHILE, entry.operands)._replace(regions=((before,), self._take(body)))
        self._ops[index] += [loop, _jump(test, (arms[not leaves], ()))]
        return True

    def _choice(self, index: int) -> bool:
        """Arms that all go on at one block."""
        joins = {self._next(arm) for arm in self._successors(index)}
        if len(joins) != 1 or (join := joins.pop()) is None or self._next(index) is not None:
            return False
        *arms, otherwise = map(self._take, self._successors(index))
        test, first = self._ops[index].pop(), len(self._types)
        self._types += [self._types[each] for each in self._arguments[join]]
        results = tuple(range(first, len(self._types)))
        if "cases" in test.facts:
            choice = _like(test, Kind.SWITCH, test.operands, cases=test.facts["cases"])._replace(
                regions=(otherwise, *arms)
            )
        else:
            choice = _like(test, Kind.IF, test.operands)._replace(regions=(*arms, otherwise))
        self._ops[index] += [choice._replace(results=results), _jump(test, (join, results))]
        self._entries[join] -= len(arms)
        return True


def _uses(ops: Iterable[Op]) -> Counter[int]:
    return Counter(value for op in every_op(ops) for value in op.operands)


class _CountedLoops:
    """Makes a FOR of each WHILE that counts up to a fixed end."""

    def __init__(self, ops: Sequence[Op]) -> None:
        self._uses = _uses(ops)
        self._definers = {result: op for op in every_op(ops) for result in op.results}

    def rewritten(self, op: Op) -> Op:
        return _mapped((op.kind is Kind.WHILE and self._counted(op)) or op, self.rewritten)

    def _counted(self, loop: Op) -> Op | None:
        [before], [body] = loop.regions
        test, end = before.ops[0], before.ops[-1]
        if len(before.ops) != 2 or end.facts != {"until": False} or test.results != end.operands:
            return None
        if test.kind is not IntegerOp.CMPI or test.facts["predicate"] != _SIGNED_LESS:
            return None
        (counter, limit), (*ops, last) = test.operands, body.ops
        if counter not in before.arguments or limit in before.arguments:
            return None
        at = before.arguments.index(counter)
        increment = self._definers.get(last.operands[at])
        if not increment or increment.kind is not IntegerOp.ADDI or increment.operands[0] != counter:
            return None
        step = self._definers.get(increment.operands[1])
        if not step or step.kind is not Kind.CONSTANT or step.facts["value"] < 1 or any(step is each for each in ops):
            return None
        if self._uses[counter] != _uses(body.ops)[counter] + 1 or self._uses[end.operands[0]] != 1:
            return None
        carried, initial, passed = (
            each[:at] + each[at + 1 :] for each in (before.arguments, loop.operands, last.operands)
        )
        ops = [each for each in ops if each is not increment or self._uses[increment.results[0]] > 1]
        region = (Block((counter, *carried), (*ops, last._replace(operands=passed))),)
        operands = (loop.operands[at], limit, increment.operands[1], *initial)
        return Op(Kind.FOR, loop.name, loop.origin, operands, carried, {}, (region,))
