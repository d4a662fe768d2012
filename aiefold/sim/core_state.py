"""Where a blocked core stands, with the loop counters apart that only count towards their loop's end."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from aiefold.model.bd import Origin
from aiefold.model.core_code import Op
from aiefold.model.op_kinds import Kind, MemoryOp
from aiefold.sim.core import CoreProcess
from aiefold.sim.core_compiler import op_at
from aiefold.sim.core_slice import EFFECTS
from aiefold.sim.dma_channel import FOREVER
from aiefold.sim.loop_counters import counter_uses, induction_of
from aiefold.sim.semaphores import Loop, Semaphore

#: From launch to launch, a value that wraps only after so many turns is taken not to.
_FAR_TURNS = 2**30
_IN_TILES = (Kind.BUFFER, Kind.FIFO_ACQUIRE)


class Countdown(NamedTuple):
    """The turns that a loop, or a DMA's task, has left."""

    left: int
    name: str | None
    origin: Origin
    #: Whether its core or DMA does no more after them.
    is_last: bool
    is_core: bool
    #: All those of a loop.
    turns: int = 0


class CoreState(NamedTuple):
    #: None once it has ended.
    line: int | None
    #: A value that one state lacks is dead in any other at that line.
    values: Mapping[str, Hashable]
    countdowns: Sequence[Countdown]


class CoreInspector:
    """For a run without data, in which a core computes only what decides its acquires and releases."""

    def __init__(self, core: CoreProcess) -> None:
        self._core, self._around = core, core.slicer.around
        frame = core.own_steps.gi_frame
        lines = {line for _, _, line in frame.f_code.co_lines() if line} if frame else ()
        running = {id(op_at(frame, line)) for line in lines}
        self._ops = [op for op in core.slicer.ops if id(op) in running]
        self._constants = {op.results[0]: op.facts["value"] for op in self._ops if op.kind is Kind.CONSTANT}
        self._users: dict[int, list[Op]] = defaultdict(list)
        #: For each op with regions, the effects and memory accesses in them.
        self._inside: dict[int, int] = defaultdict(int)
        selected = core.selected
        assert selected is not None
        for op in self._ops:
            watches = selected.watches.get(id(op), {}).values()
            for operand in (each for watch in watches for each in watch.values):
                self._users[operand] += (watch.op for watch in watches)
            for operand in op.operands if not watches or id(op) in selected.ops else ():
                self._users[operand].append(op)
            for outer in self._around(op) if op.kind in EFFECTS or isinstance(op.kind, MemoryOp) else ():
                self._inside[id(outer)] += 1
        self._last_effect = next((op for op in reversed(self._ops) if op.kind in EFFECTS), None)
        loops = [op for op in self._ops if op.kind is Kind.FOR]
        found = ((loop, counter_uses(loop, core, self._users, self._constants)) for loop in loops)
        self._counters = {induction_of(loop): uses for loop, uses in found if uses}
        #: Those that decide something.
        self._told = {induction: uses for induction, uses in self._counters.items() if self._users[induction]}
        fixed = {*self._constants, *self._counters}.difference(self._told)
        arguments = (each for op in self._ops for region in op.regions for block in region for each in block.arguments)
        results = (each for op in self._ops if op.kind is not Kind.LOCK for each in op.results)
        varying = {*arguments, *results}.intersection(selected.values) - fixed
        slicer, types = core.slicer, core.description.code.types
        used = (memref for op, memref, _ in slicer.accesses() if id(op) in selected.ops)
        in_use = {id(op) for memref in used for op in slicer.memories(memref)}
        #: Memrefs that are only watched, so that their bytes decide nothing.
        watched = {
            each
            for each in varying
            if types[each].kind == "memref" or slicer.definer(each).kind is Kind.FIFO_ACQUIRE
            if all(op.kind in _IN_TILES and id(op) not in in_use for op in slicer.memories(each))
        }
        self._varying = [f"v{each}" for each in varying - watched]
        self._addressed = [
            f"v{each}"
            for each in varying
            if slicer.definer(each).kind is not Kind.BUFFER
            and (each in watched or any(op.kind is Kind.BUFFER for op in slicer.sources(each)))
        ]
        self._varying += [name for name in (frame.f_code.co_varnames if frame else ()) if name.startswith("block")]

    def deciding_values(self, least_left: dict[Loop, int]) -> dict[str, Hashable]:
        """Those that are no constants. Each loop's counter is reduced, down to the `least_left` turns that it notes."""
        if not (self._varying or self._addressed) or not (frame := self._core.own_steps.gi_frame):
            return {}
        known = frame.f_locals
        values = {name: _comparable(known[name]) for name in self._varying if name in known}
        values |= {f"&{name}": _address(known[name]) for name in self._addressed if name in known}
        loops = self._loops(frame) if self._told else {}
        for induction, uses in self._told.items():
            reduced = None
            if loop := loops.get(induction):
                turn, limits = loop.counter, uses.turning_points(self._constants, known)
                is_apart = turn in limits or abs(turn) >= uses.reach
                reduced = turn % uses.period, sum(each < turn for each in limits), is_apart and (turn,)
                if ahead := [each for each in (*limits, uses.reach) if turn < each <= loop.last]:
                    least_left[loop] = (loop.last - min(ahead)) // loop.step + 1
            values |= uses.reduced_to(reduced)
        return values

    def state(self) -> CoreState:
        frame = self._core.own_steps.gi_frame
        if frame is None or self._core.waiting is None:
            return CoreState(None, {}, ())
        values = {name: _comparable(value) for name, value in frame.f_locals.items() if name != "_"}
        here, countdowns = op_at(frame, frame.f_lineno), []
        assert here is not None
        loops = [op for op in reversed(list(self._around(here))) if op.kind is Kind.FOR]
        running = self._loops(frame)
        # Loops with nothing between them count as one.
        for _, together in groupby(loops, lambda loop: self._inside[id(loop)]):
            nest, left, turns = list(together), 0, 1
            for loop in nest:
                start, end, step, turn = (
                    frame.f_locals[f"v{each}"] for each in (*loop.operands[:3], induction_of(loop))
                )
                turn = running[induction_of(loop)].counter if induction_of(loop) in running else turn
                end = end % 2**64 if loop.facts.get("unsigned") else end
                trips = -((start - end) // step)
                left, turns = left * trips + (end - 1 - turn) // step, turns * trips
                if (uses := self._counters.get(induction_of(loop))) and uses.reach >= min(end, _FAR_TURNS):
                    beyond = max(uses.turning_points(self._constants, frame.f_locals)) + 1
                    values |= uses.reduced_to((turn % uses.period, min(turn, beyond)))
            is_last = self._is_last(nest[0])
            countdowns.append(Countdown(left + 1, self._core.name, nest[-1].origin, is_last, True, turns))
        return CoreState(frame.f_lineno, values, countdowns)

    def _is_last(self, loop: Op) -> bool:
        is_once = all(op.kind in (Kind.REGION, Kind.IF) and len(op.regions[0]) == 1 for op in self._around(loop))
        return is_once and self._last_effect is not None and any(op is loop for op in self._around(self._last_effect))

    def _loops(self, frame: FrameType) -> dict[int, Loop]:
        """By their inductions, those that it is in, if periods are skipped. The frame's counters lag a skip."""
        here = op_at(frame, frame.f_lineno)
        ops = [op for op in (here, *self._around(here)) if op.kind is Kind.FOR] if here else []
        loops = (each for each in self._core.loops if each.end != FOREVER)
        return dict(zip(map(induction_of, reversed(ops)), loops, strict=False))


def _address(view: Any) -> Hashable:
    return tuple(map(_address, view)) if isinstance(view, tuple) else (view.ctypes.data, view.shape, view.strides)


def _comparable(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_comparable, value))
    return value.tobytes() if isinstance(value, np.ndarray) else value.what if isinstance(value, Semaphore) else value
