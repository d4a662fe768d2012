"""Where a blocked core stands, with the loop counters apart that only count towards their loop's end."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby
from math import lcm
from typing import Any, NamedTuple

import numpy as np

from aiefold.model.bd import Origin
from aiefold.model.core_code import Op
from aiefold.model.op_kinds import IntegerOp, Kind, MemoryOp
from aiefold.sim.core import CoreProcess
from aiefold.sim.core_compiler import op_at
from aiefold.sim.core_slice import EFFECTS
from aiefold.sim.semaphores import Semaphore

_CASTS = (IntegerOp.INDEX_CAST, IntegerOp.INDEX_CASTUI, IntegerOp.EXTSI, IntegerOp.EXTUI, IntegerOp.TRUNCI)
_IN_TILES = (Kind.BUFFER, Kind.FIFO_ACQUIRE)
_KEEP_A_PERIOD = (IntegerOp.ADDI, IntegerOp.SUBI, IntegerOp.MULI)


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
        self._inductions = [each for each in map(_induction, loops) if self._users[each]]
        fixed = {*self._constants, *map(_induction, loops)}.difference(self._inductions)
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

    def deciding_values(self) -> dict[str, Hashable]:
        """Those that are no constants, with each loop's counter reduced. Most cores have none."""
        if not (self._varying or self._addressed) or not (frame := self._core.own_steps.gi_frame):
            return {}
        known = frame.f_locals
        values = {name: _comparable(known[name]) for name in self._varying if name in known}
        values |= {f"&{name}": _address(known[name]) for name in self._addressed if name in known}
        for induction in (each for each in self._inductions if f"v{each}" in known):
            self._reduce(values, induction, known[f"v{induction}"])
        return values

    def state(self) -> CoreState:
        frame = self._core.own_steps.gi_frame
        if frame is None or self._core.waiting is None:
            return CoreState(None, {}, ())
        values = {name: _comparable(value) for name, value in frame.f_locals.items() if name != "_"}
        here, countdowns = op_at(frame, frame.f_lineno), []
        assert here is not None
        loops = [op for op in reversed(list(self._around(here))) if op.kind is Kind.FOR]
        # Loops with nothing between them count as one.
        for _, together in groupby(loops, lambda loop: self._inside[id(loop)]):
            nest, left, turns = list(together), 0, 1
            for loop in nest:
                start, end, step, turn = (frame.f_locals[f"v{each}"] for each in (*loop.operands[:3], _induction(loop)))
                end = end % 2**64 if loop.facts.get("unsigned") else end
                trips = -((start - end) // step)
                left, turns = left * trips + (end - 1 - turn) // step, turns * trips
                self._reduce(values, _induction(loop), turn)
            is_last = self._is_last(nest[0])
            countdowns.append(Countdown(left + 1, self._core.name, nest[-1].origin, is_last, True, turns))
        return CoreState(frame.f_lineno, values, countdowns)

    def _is_last(self, loop: Op) -> bool:
        is_once = all(op.kind in (Kind.REGION, Kind.IF) and len(op.regions[0]) == 1 for op in self._around(loop))
        return is_once and self._last_effect is not None and any(op is loop for op in self._around(self._last_effect))

    def _reduce(self, values: dict[str, Hashable], induction: int, turn: int) -> None:
        """Keeps of a counter what its uses can tell: its remainder, and whether it has passed what it is held to."""
        period, highest, derived = 1, -1, [(induction, True)]
        for value, is_plain in derived:
            for op in self._users[value]:
                other = self._constants.get(op.operands[-1]) if op.operands[0] == value else None
                if op.kind in _CASTS or (op.kind in _KEEP_A_PERIOD and isinstance(other, int)):
                    derived.append((op.results[0], is_plain and op.kind in _CASTS))
                elif not isinstance(other, int) or other < 0:
                    return
                elif op.kind in (IntegerOp.REMSI, IntegerOp.REMUI, IntegerOp.ANDI):
                    period = lcm(period, 1 << other.bit_length() if op.kind is IntegerOp.ANDI else other or 1)
                elif op.kind is IntegerOp.CMPI and is_plain:
                    highest = max(highest, other)
                else:
                    return
        for value, _ in derived:
            values[f"v{value}"] = turn % period, min(turn, highest + 1)


def _induction(loop: Op) -> int:
    return loop.regions[0][0].arguments[0]


def _address(view: Any) -> Hashable:
    return tuple(map(_address, view)) if isinstance(view, tuple) else (view.ctypes.data, view.shape, view.strides)


def _comparable(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_comparable, value))
    return value.tobytes() if isinstance(value, np.ndarray) else value.what if isinstance(value, Semaphore) else value
