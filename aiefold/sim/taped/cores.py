"""The data of a core. Its whole program runs beside it without waiting, and an action takes that to its next pause."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, count
from typing import TYPE_CHECKING, Any

from aiefold.model.core_code import Op
from aiefold.model.machine import Core
from aiefold.model.op_kinds import Kind
from aiefold.sim.core import CoreProcess
from aiefold.sim.core_slice import EFFECTS, Slicer
from aiefold.sim.fifo_window import CoreFifoWindow
from aiefold.sim.semaphores import Semaphore, Steps
from aiefold.sim.streams import Sender
from aiefold.sim.tile_array import ITERATIONS_PER_CHECK, MAX_IDLE_ITERATIONS, IdleError

if TYPE_CHECKING:
    from aiefold.sim.taped.array import TapedArray

#: These touch no data and cannot fail, so they may be done before their time.
_HARMLESS = (Kind.CONSTANT, Kind.BUFFER, Kind.LOCK, Kind.YIELD)


class TapedCore(CoreProcess):
    """Runs what decides its waits, and notes an action at each pause."""

    array: "TapedArray"

    def __init__(self, core: Core, array: "TapedArray") -> None:
        super().__init__(core, array)
        self.pauses = _pauses(self.slicer, core.code.ops)

    def from_the_start(self) -> Steps:
        if self.pauses:
            actions = self.compiled(_CoreData(self, self.array), None)
            next(actions)  # To its first pause.
            self.pause = partial(self.array.tape.note, actions)
        return super().from_the_start()


class _CoreData:
    def __init__(self, core: TapedCore, array: "TapedArray") -> None:
        self._core, self._array = core, array
        self.process = Sender(core.name, core.origin)
        self._pauses_so_far = count(1)
        self.pauses = core.pauses
        self.pause: Callable[[], object] = self._pauses_so_far.__next__
        self.loop_range: Callable[[int, int, int], Any] = self._loop_range
        self.kernel, self.transfer = core.kernel, core.transfer
        self._windows: dict[Hashable, CoreFifoWindow] = {}
        #: The count of pauses at the last check, which is one itself, and the turns since the last true pause.
        self._idle = (0, 0)

    def value(self, op: Op) -> Any:
        if op.kind is Kind.BUFFER:
            type_ = self._core.description.code.types[op.results[0]]
            return self._array.storage.view(op.facts["memory"], op.facts["offset"], type_)
        return _OpenLock("a lock") if op.kind is Kind.LOCK else self._core.value(op)

    def fifo(self, op: Op) -> CoreFifoWindow:
        if (key := op.facts["key"]) not in self._windows:
            port, view = self._array.machine.fifo_ports[key], self._array.storage.view
            objects = [view(*at, op.facts["type"]) for at in zip(port.objects, port.offsets_bytes, strict=True)]
            acquires = (each for each in self._core.slicer.ops if each.kind is Kind.FIFO_ACQUIRE)
            self._windows[key] = _OpenWindow(objects, max((each.facts["size"] for each in acquires), default=0))
        return self._windows[key]

    def _loop_range(self, start: int, end: int, step: int) -> Iterable[int]:
        if step < 1:
            raise ValueError(f"its step is {step}")
        return self._array.checked_range(start, end, step, self._check_idle)

    def _check_idle(self) -> None:
        """The engine ends the loops that pause. It does not see one that only computes."""
        (before, turns), now = self._idle, next(self._pauses_so_far)
        self._idle = now, turns + ITERATIONS_PER_CHECK if now == before + 1 else 0
        if self._idle[1] > MAX_IDLE_ITERATIONS:
            raise IdleError


class _OpenLock(Semaphore):
    def acquire(self, amount: int) -> bool:
        return True

    def acquire_equal(self, value: int) -> bool:
        return True

    def release(self, amount: int) -> bool:
        return False


class _OpenWindow(CoreFifoWindow):
    """Its methods are built-in ones where they can be, as they are called several times for each kernel."""

    def __init__(self, objects: list[Any], most_held: int) -> None:
        ring = deque(objects * (1 + most_held // (len(objects) or 1)))
        self._rotate = ring.rotate
        vars(self).update(acquire=(0).__le__, object=ring.__getitem__)

    def release(self, count: int) -> bool:
        self._rotate(-count)
        return False


def _pauses(slicer: Slicer, ops: Sequence[Op]) -> frozenset[int]:
    """The `id` of each op that is the first to do anything after an acquire or a release."""
    waiting = {id(outer) for op in slicer.ops if op.kind in EFFECTS for outer in slicer.around(op)}

    def is_harmless(op: Op) -> bool:
        if op.kind is Kind.FIFO_OBJECT:
            acquire = slicer.definer(op.operands[0])
            return acquire.kind is Kind.FIFO_ACQUIRE and 0 <= op.facts["index"] < acquire.facts["size"]
        return op.kind in _HARMLESS

    def in_block(ops: Sequence[Op]) -> Iterator[Op]:
        has_waited, has_paused = True, False
        for op in ops:
            if op.kind in EFFECTS and op.kind is not Kind.UNKNOWN_EFFECT:
                has_waited = True
            elif not is_harmless(op):
                if has_waited:
                    yield op
                has_waited, has_paused = id(op) in waiting, True
                for block in chain(*op.regions) if has_waited else ():
                    yield from in_block(block.ops)
        # Or a loop that only waits would run on for ever.
        yield from () if has_paused else ops[:1]

    return frozenset(map(id, in_block(ops)))
