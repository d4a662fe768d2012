"""Runs a loop's body once for many turns, and takes that back unless a scalar run must give the same.

The scalar loop then goes on from there, so it alone reports a bad index or a division by zero.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from aiefold.model.core_code import DTYPES, ENDLESS_TURNS, Block, Op, ValueType, every_op, inner_ops
from aiefold.model.op_kinds import FloatOp, IntegerOp, Kind, MathOp, MemoryOp
from aiefold.sim.array_loops.lanes import Journal, Lanes, NotParallelError, elements
from aiefold.sim.array_loops.reductions import Scan, Update, scans, updates
from aiefold.sim.core_ops import Function, as_core_value, function_of, lane_function_of, wrapped
from aiefold.sim.memory import Array

#: numpy's overhead for an op is that of about so many turns of a scalar loop on integers. Floats cost more there.
FEWEST_TURNS, _FEWEST_FLOAT_TURNS = 96, 16
#: Arrays of so many lanes stay in the cache.
_TURNS_AT_ONCE, _MOST_LANES = 2**13, 2**16
#: With so many lanes, an inner loop may as well take its turns one by one.
_ENOUGH_LANES = 256
_SPARE_TRIES = 3
_VIEWS = (MemoryOp.CAST, MemoryOp.RESHAPE, MemoryOp.BYTE_VIEW, MemoryOp.SUBVIEW, MemoryOp.REINTERPRET, MemoryOp.DIM)
_KINDS = {
    *(Kind.CONSTANT, Kind.BUFFER, Kind.FOR, Kind.IF, Kind.REGION, Kind.YIELD, Kind.SELECT),
    *(MemoryOp.LOAD, MemoryOp.STORE, *_VIEWS, *IntegerOp, *FloatOp, *MathOp),
}
_ONE_LANE = np.zeros(1, np.intp)

#: Without a journal, the lanes only probe: they store nothing.
_Step = Callable[[Lanes, Journal | None], None]
_Body = Callable[[Lanes, Journal | None, Sequence[Any]], list[Any]]


def array_loop(loop: Op, types: Sequence[ValueType], value_of: Callable[[Op], Any]) -> "ArrayLoop | None":
    """None unless the loop only computes on scalars, loads and stores."""
    for op in every_op([loop]):
        if op.kind not in _KINDS or op.facts.get("unsigned") or any(region[1:] for region in op.regions):
            return None
        if not all(_is_plain(types[each]) for each in (*op.operands, *op.results)):
            return None
        if op.kind in (Kind.FOR, Kind.IF) and any(types[each].kind != "scalar" for each in op.results):
            return None
    return ArrayLoop(loop, types, value_of)


def _is_plain(type_: ValueType) -> bool:
    if type_.dtype == "bool":
        return type_.kind == "scalar"
    is_number = type_.kind in ("scalar", "memref") and type_.dtype in DTYPES.values()
    return is_number and type_.element.itemsize * 8 == type_.element_bits


class ArrayLoop:
    def __init__(self, loop: Op, types: Sequence[ValueType], value_of: Callable[[Op], Any]) -> None:
        self._loop, self._types, self._value_of = loop, types, value_of
        ops = list(every_op(inner_ops(loop)))
        self._uses = Counter(value for op in ops for value in op.operands)
        arguments = (block.arguments for op in (loop, *ops) for region in op.regions for block in region)
        #: The values from outside that its body uses.
        self.inputs = sorted(set(self._uses).difference(*arguments, *(op.results for op in ops)))
        has_floats = any(isinstance(op.kind, FloatOp | MathOp) for op in ops)
        self._fewest_lanes = min(FEWEST_TURNS, _FEWEST_FLOAT_TURNS) if has_floats else FEWEST_TURNS
        self._fewest_turns = 2 if any(op.kind is Kind.FOR for op in ops) else self._fewest_lanes
        self._tries, self._widest = _SPARE_TRIES, 0

    def run(self, start: int, end: int, step: int, *values: Any) -> tuple[Any, ...]:
        """Given the carried values and the inputs, returns the first turn that is left and the carried values."""
        results = self._loop.results
        carried = values[: len(results)]
        if not self._tries or step < 1 or not self._fewest_turns <= (end - start) // step < ENDLESS_TURNS:
            return start, *carried
        outside = Lanes(self._types, None, _ONE_LANE)
        outside.update(zip(self.inputs, values[len(results) :], strict=True))
        self._widest = 0
        while start < end:
            turns, journal = range(start, end, step)[:_TURNS_AT_ONCE], Journal()
            try:
                last = self._side_by_side(outside, journal, turns, carried)
                journal.check()
            except (NotParallelError, ArithmeticError, IndexError, ValueError, TypeError):
                journal.undo()
                self._widest = 0
                break
            carried = tuple(as_core_value(new[0], self._types[each]) for new, each in zip(last, results, strict=True))
            start = turns.stop
        self._tries += 1 if self._widest >= self._fewest_lanes else -1
        return start, *carried

    @cached_property
    def _side_by_side(self) -> Callable[[Lanes, Journal | None, range, Sequence[Any]], list[Array]]:
        return partial(self._widened, self._loop, self._body(self._loop.regions[0][0]), list(scans(self._loop)))

    def _body(self, block: Block) -> _Body:
        by_store = updates(block.ops, self._uses)
        unnoted = {id(each.load) for each in by_store.values()}
        ops = [op for op in block.ops if op.kind is not Kind.YIELD]
        steps = [self._step(op, by_store.get(id(op)), is_noted=id(op) not in unnoted) for op in ops]
        yielded = [value for op in block.ops if op.kind is Kind.YIELD for value in op.operands]

        def body(lanes: Lanes, journal: Journal | None, arguments: Sequence[Any]) -> list[Any]:
            lanes.update(zip(block.arguments, arguments, strict=True))
            for step in steps:
                step(lanes, journal)
            return [lanes[each] for each in yielded]

        return body

    def _step(self, op: Op, update: Update | None, *, is_noted: bool) -> _Step:
        bodies = [self._body(region[0] if region else Block((), ())) for region in op.regions]
        match op.kind:
            case Kind.CONSTANT | Kind.BUFFER:
                known = {op.results[0]: self._value_of(op)}
                return lambda lanes, _: lanes.update(known)
            case MemoryOp.LOAD:
                return partial(_load, op, is_noted)
            case MemoryOp.STORE:
                return partial(_store, op, update)
            case Kind.FOR:
                return partial(self._inner_loop, op, bodies[0], list(scans(op)))
            case Kind.IF:
                return partial(self._branch, op, bodies)
            case Kind.REGION:
                return partial(_call, op, bodies[0])
        scalars = [each for each in op.operands if self._types[each].kind == "scalar"]
        return partial(_compute, op, scalars, function_of(op, self._types), lane_function_of(op, self._types))

    def _spread(self, value: Any, like: int, count: int) -> Array:
        type_ = self._types[like]
        return (
            value if type(value) is np.ndarray else np.full(count, value, "i8" if type_.is_integer else type_.element)
        )

    def _branch(self, op: Op, arms: Sequence[_Body], lanes: Lanes, journal: Journal | None) -> None:
        is_true = self._spread(lanes[op.operands[0]], op.operands[0], lanes.count) != 0
        results = [self._spread(0, each, lanes.count) for each in op.results]
        for arm, picks in zip(arms, (is_true.nonzero()[0], (~is_true).nonzero()[0]), strict=True):
            if len(picks):
                taken = Lanes(self._types, lanes, picks)
                for result, part in zip(results, arm(taken, journal, ()), strict=True):
                    result[picks] = part
                lanes.clock += taken.clock
        lanes.update(zip(op.results, results, strict=True))

    def _inner_loop(self, op: Op, body: _Body, scanned: Sequence[Scan], lanes: Lanes, journal: Journal | None) -> None:
        start, end, step, *carried = (lanes[each] for each in op.operands)
        if np.ndarray in map(type, (start, end, step)) or step < 1 or (end - start) // step > _MOST_LANES:
            raise NotParallelError
        turns = range(start, end, step)
        fits = 0 < lanes.count * len(turns) <= _MOST_LANES
        if not turns or (lanes.count >= _ENOUGH_LANES and (carried or not fits)):
            for turn in turns:
                carried = body(lanes, journal, (turn, *carried))
        elif fits:
            carried = self._widened(op, body, scanned, lanes, journal, turns, carried)
        else:
            raise NotParallelError
        lanes.update(zip(op.results, carried, strict=True))

    def _widened(
        self,
        op: Op,
        body: _Body,
        scanned: Sequence[Scan],
        outer: Lanes,
        journal: Journal | None,
        turns: range,
        initial: Sequence[Any],
    ) -> list[Array]:
        """Gives each turn in each outer lane a lane. What is carried is guessed, and each turn must yield the guess."""
        counter, picks = _grid(turns, outer.count)
        self._widest = max(self._widest, len(picks))
        guesses: list[Array] = []
        if initial:
            initial = [self._spread(value, each, outer.count) for value, each in zip(initial, op.results, strict=True)]
            probes = (scan.probe(value)[picks] for scan, value in zip(scanned, initial, strict=True))
            probed = body(Lanes(self._types, outer, picks, len(turns)), None, (counter, *probes))
            for scan, first, yielded, each in zip(scanned, initial, probed, op.results, strict=True):
                guess, type_ = scan.guess(first, self._spread(yielded, each, len(picks))), self._types[each]
                guesses.append(wrapped(guess, type_.element_bits) if type_.is_integer else guess)
                guesses[-1][:, 0] = first
        lanes = Lanes(self._types, outer, picks, len(turns))
        yields = body(lanes, journal, (counter, *[guess[:, :-1].ravel() for guess in guesses]))
        outer.clock += lanes.clock * len(turns)
        for guess, yielded, each in zip(guesses, yields, op.results, strict=True):
            if guess[:, 1:].tobytes() != self._spread(yielded, each, len(picks)).tobytes():
                raise NotParallelError
        return [guess[:, -1].copy() for guess in guesses]


@lru_cache(maxsize=32)
def _grid(turns: range, outer_count: int) -> tuple[Array, Array]:
    """Each lane's turn, and its outer lane."""
    return np.tile(np.arange(len(turns)) * turns.step + turns.start, outer_count), np.arange(outer_count).repeat(
        len(turns)
    )


def _compute(
    op: Op, scalars: Sequence[int], on_one: Function | None, on_lanes: Function | None, lanes: Lanes, _: Journal | None
) -> None:
    function = on_lanes if np.ndarray in [type(lanes[each]) for each in scalars] else on_one
    if function is None or (on_lanes is None and op.kind is Kind.SELECT):
        raise NotParallelError
    lanes[op.results[0]] = function(*[lanes[each] for each in op.operands])


def _call(op: Op, body: _Body, lanes: Lanes, journal: Journal | None) -> None:
    lanes.update(zip(op.results, body(lanes, journal, [lanes[each] for each in op.operands]), strict=True))


def _places(memref: Array, indices: Sequence[Any]) -> Any:
    """Raises ValueError for an index that is out of bounds."""
    return np.ravel_multi_index(indices, memref.shape) if indices else np.intp(0)


def _load(op: Op, is_noted: bool, lanes: Lanes, journal: Journal | None) -> None:
    memref, *indices = [lanes[each] for each in op.operands]
    places = _places(memref, indices)
    if journal and is_noted:
        journal.note(memref, places, lanes)
    found = elements(memref)[places]
    if memref.dtype.kind in "iu":
        found = found.astype(np.int64, copy=False) if places.ndim else int(found.astype(np.int64))
    lanes[op.results[0]] = found


def _store(op: Op, update: Update | None, lanes: Lanes, journal: Journal | None) -> None:
    if journal is None:
        return
    value, memref, *indices = [lanes[each] for each in op.operands]
    places, flat = _places(memref, indices), elements(memref)
    if update is not None:
        loaded = _places(memref, [lanes[each] for each in update.load.operands[1:]])
        if not memref.flags.c_contiguous or (loaded != places).any():
            journal.note(memref, loaded, lanes)
            update = None
    places = places if places.ndim else np.full(lanes.count, places)
    journal.note(memref, places, lanes, flat[places])
    if update is None or (places[1:] > places[:-1]).all():
        flat[places] = np.asarray(value).astype(memref.dtype, copy=False)
        return
    update.apply(flat, places, np.asarray(lanes[update.term]).astype(memref.dtype))
    # numpy may pass on another of two NaNs than the op does.
    if memref.dtype.kind != "i" and np.isnan(flat[places]).any():
        raise NotParallelError
