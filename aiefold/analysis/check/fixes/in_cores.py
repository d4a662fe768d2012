"""The counts in the programs of the cores that a hang holds up: trip counts, releases, and run-time parameters."""

from collections import Counter, deque
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from aiefold.analysis.check.fixes.setting import (
    Setting,
    fitting_trips,
    other_values,
    others,
    rate_guesses,
    usual_values,
)
from aiefold.model.bd import Origin
from aiefold.model.core_code import ENDLESS_TURNS, CoreProgram, Op, ValueType, every_op, with_blocks
from aiefold.model.op_kinds import Kind
from aiefold.model.program import Program
from aiefold.model.sequence import Opaque, Unplaced
from aiefold.model.stall import Stall
from aiefold.sim.core_slice import EFFECTS
from aiefold.wording import counted

#: Gives what replaces an op and those that follow it in its block. It may add the types of new values.
_Edit = Callable[[Op, Sequence[Op], list[ValueType]], list[Op]]


class _Count(NamedTuple):
    """The part of a `Setting` that depends on the kind of op."""

    edit: Callable[[int], _Edit]
    cause: Callable[[int], str]
    fix: Callable[[int], str]
    likely: list[int]
    possible: list[int]


class CoreSettings:
    def __init__(self, program: Program, stall: Stall) -> None:
        self._program, self._stall = program, stall
        self._cores = program.read_cores()
        self._ops = [list(every_op(core.code.ops)) for core in self._cores]
        late = [pair for ops in self._ops for pair in _late_releases(ops)]
        self._unreleased = {id(acquire) for acquire, _ in late}
        #: A smaller one ends a sliding window, and is where it belongs.
        self._late = {id(acquire): each for acquire, each in late if each.facts["size"] >= acquire.facts["size"]}
        self._constants = [
            {op.results[0]: op.facts["value"] for op in ops if op.kind is Kind.CONSTANT} for ops in self._ops
        ]

    def __iter__(self) -> Iterator[Setting]:
        numbers = {core.origin: number for number, core in enumerate(self._cores)}
        for core in (numbers[each] for each in self._stall.parts if each in numbers):
            for at in range(len(self._ops[core])):
                if (count := self._count(core, at)) is not None:
                    yield (setting := self._setting(core, at, count))
                    if self._ops[core][at].kind is Kind.FOR and setting.origin == self._stall.cause:
                        yield setting._replace(
                            likely=(), possible=[count + 1], needed=setting.origin, most=ENDLESS_TURNS
                        )
            yield from self._parameters(core)

    def _count(self, core: int, at: int) -> int | None:
        """For an acquire that no release follows within its loop, 0."""
        op, constants = self._ops[core][at], self._constants[core]
        if op.kind is Kind.FOR and all(each in constants for each in op.operands[:3]):
            start, end, step = (constants[each] for each in op.operands[:3])
            is_seen = step > 0 and any(each.kind in EFFECTS for each in every_op([op]))
            return max(0, -((start - end) // step)) if is_seen and end - start < ENDLESS_TURNS else None
        if op.kind is Kind.USE_LOCK and op.facts["action"] == "Release":
            return constants.get(op.operands[1]) if len(op.operands) > 1 else int(op.facts["value"])
        if op.kind is Kind.FIFO_ACQUIRE:
            # A larger acquire only widens the window.
            following = next(self._on_end(core, op, at + 1), None)
            is_same = following and following.kind is op.kind and following.facts["size"] <= op.facts["size"]
            return 0 if following is None or is_same or id(op) in self._unreleased else None
        return int(op.facts["size"]) if op.kind is Kind.FIFO_RELEASE else None

    def _on_end(self, core: int, op: Op, start: int = 0) -> Iterator[Op]:
        """The acquires and releases of the same end of an ObjectFifo."""
        end, ops = (op.facts["fifo"], op.facts["port"]), self._ops[core]
        return (
            ops[at] for at in range(start, len(ops)) if (ops[at].facts.get("fifo"), ops[at].facts.get("port")) == end
        )

    def _setting(self, core: int, at: int, count: int) -> Setting:
        op = self._ops[core][at]
        twins = (n for n, ops in enumerate(self._ops) if len(ops) == len(self._ops[core]) and ops[at].kind is op.kind)
        counts = {twin: each for twin in twins if (each := self._count(twin, at)) is not None}
        alike = {self._ops[twin][at].origin for twin, each in counts.items() if each == count}
        describe: dict[object, Callable[[int, Op, int], _Count]] = {
            Kind.FOR: self._loop,
            Kind.FIFO_ACQUIRE: self._missing_release,
        }
        edit, cause, fix, likely, possible = describe.get(op.kind, self._release)(core, op, count)
        return Setting(
            op.kind.name,
            op.origin,
            lambda value, everywhere: self._edited(op.kind, alike if everywhere else {op.origin}, edit(value)),
            cause,
            fix,
            other_values(count, [*usual_values(count, Counter(counts.values())), *likely]),
            other_values(count, possible),
            alike=others("in {} with this program", alike, "core"),
        )

    def _loop(self, core: int, op: Op, count: int) -> _Count:
        start, end, step = (self._constants[core][each] for each in op.operands[:3])
        return _Count(
            lambda value: partial(_with_operand, start + value * step),
            lambda value: f"this loop runs {counted(count, 'time')}, and must run {counted(value, 'time')}",
            lambda value: f"give this loop the upper bound {start + value * step}, not {end}",
            fitting_trips(count, self._stall),
            rate_guesses(count, self._stall.demand),
        )

    def _missing_release(self, _core: int, op: Op, _count: int) -> _Count:
        fifo, is_late = op.facts["fifo"], id(op) in self._late
        where = "after the last use of what this acquires" + ", and not behind the loop" * is_late
        return _Count(
            lambda value: partial(_with_release, value),
            lambda _: (
                f"this acquires from {fifo}, and no release follows" + " within its loop" * (id(op) in self._unreleased)
            ),
            lambda value: f"release {counted(value, 'object')} of {fifo} {where}",
            [op.facts["size"], 1],
            [],
        )

    def _release(self, core: int, op: Op, count: int) -> _Count:
        what, likely, possible = "", list[int](), rate_guesses(count, self._stall.demand)
        if op.kind is Kind.FIFO_RELEASE:
            what, acquires = (
                f" of {op.facts['fifo']}",
                (each for each in self._on_end(core, op) if each.kind is not op.kind),
            )
            held = max((each.facts["size"] for each in acquires), default=count)
            # A consumer may keep objects for its next turn.
            (likely if held < count or not op.facts["port"] else possible).insert(0, held)
        return _Count(
            lambda value: partial(_with_operand if op.operands[1:] else _with_count, value),
            lambda value: f"this releases {count}{what}, and must release {value}",
            lambda value: f"release {value}{what} here, not {count}",
            likely,
            possible,
        )

    def _edited(self, kind: object, origins: Container[Origin], edit: _Edit) -> Program:
        acquires = (op for ops in self._ops for op in ops if op.kind is kind and op.origin in origins)
        moved = {id(self._late.get(id(each))) for each in acquires}

        def block(ops: Sequence[Op], types: list[ValueType]) -> tuple[Op, ...]:
            done = deque[Op]()
            for op in (each for each in reversed(ops) if id(each) not in moved):
                op = with_blocks(op, lambda inner: block(inner, types))
                if op.kind is kind and op.origin in origins:
                    done = deque(edit(op, list(done), types))
                else:
                    done.appendleft(op)
            return tuple(done)

        def changed(core: CoreProgram) -> CoreProgram:
            ops = block(core.code.ops, types := list(core.code.types))
            return core._replace(code=core.code._replace(ops=ops, types=tuple(types)))

        return self._program._replace(read_cores=partial(list, list(map(changed, self._cores))))

    def _parameters(self, core: int) -> Iterator[Setting]:
        """The words that the sequence writes to the core's buffers, if a loop of the core has no constant bound."""
        sequence, ops = self._program.sequence, self._ops[core]
        if not sequence or all(op.operands[1] in self._constants[core] for op in ops if op.kind is Kind.FOR):
            return
        buffers = {op.facts.get("buffer") for op in ops}
        writes = {
            event.origin: (event.target, event.value[0])
            for event in sequence.events
            if isinstance(event, Opaque) and isinstance(event.target, Unplaced) and isinstance(event.value, tuple)
            if event.target.offset_bytes is not None
        }

        def setting(origin: Origin, target: Unplaced, old: int) -> Setting:
            peers = {at: value for at, (other, value) in writes.items() if other.offset_bytes == target.offset_bytes}
            alike = {at for at, value in peers.items() if value == old}

            def changed(value: int, everywhere: bool) -> Program:
                events = [
                    each._replace(value=(value, each.value[1]))
                    if isinstance(each, Opaque)
                    and isinstance(each.value, tuple)
                    and each.origin in (alike if everywhere else {origin})
                    else each
                    for each in sequence.events
                ]
                return self._program.with_events(events)

            return Setting(
                "parameter",
                origin,
                changed,
                lambda value: f"this parameter is {old}, and must be {value}",
                lambda value: f"write {value} here, not {old}",
                usual_values(old, Counter(peers.values())),
                rate_guesses(old, self._stall.demand),
                others("in {} of it", alike, "write"),
            )

        yield from (setting(origin, *write) for origin, write in writes.items() if write[0].name in buffers)


def _late_releases(ops: Sequence[Op]) -> Iterator[tuple[Op, Op]]:
    """Each acquire that gets the same objects at every turn of a loop, with the release behind that loop."""
    loops = {id(inner): op for op in ops if op.kind is Kind.FOR for inner in every_op([op])}
    last: dict[object, Op] = {}
    for op in (each for each in ops if each.kind in (Kind.FIFO_ACQUIRE, Kind.FIFO_RELEASE)):
        before = last.get(end := (op.facts["fifo"], op.facts["port"]))
        is_pair = before and before.kind is Kind.FIFO_ACQUIRE and op.kind is Kind.FIFO_RELEASE
        if before and is_pair and id(before) in loops and all(each is not op for each in every_op([loops[id(before)]])):
            yield before, op
        last[end] = op


def _with_operand(value: int, op: Op, following: Sequence[Op], types: list[ValueType]) -> list[Op]:
    """The second, which is a loop's upper bound and a lock's value. Others may use the old constant."""
    types.append(types[op.operands[1]])
    constant = Op(Kind.CONSTANT, op.name, op.origin, (), (len(types) - 1,), {"value": value})
    return [constant, op._replace(operands=(op.operands[0], len(types) - 1, *op.operands[2:])), *following]


def _with_count(value: int, op: Op, following: Sequence[Op], _: list[ValueType]) -> list[Op]:
    return [op._replace(facts=op.facts | {"size" if op.kind is Kind.FIFO_RELEASE else "value": value}), *following]


def _with_release(value: int, acquire: Op, following: Sequence[Op], types: list[ValueType]) -> list[Op]:
    objects, end = set(acquire.results), 0
    for count, op in enumerate(following[:-1], 1):
        if any(not objects.isdisjoint(each.operands) for each in every_op([op])):
            objects.update(each for each in op.results if types[each].kind == "memref")
            end = count
    release = acquire._replace(kind=Kind.FIFO_RELEASE, results=(), facts=acquire.facts | {"size": value})
    return [acquire, *following[:end], release, *following[end:]]
