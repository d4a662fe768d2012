"""The engine's core: processes that run only when something needs what they give.

A process is a generator. Where it needs a lock, room or data, it pulls that gate, which resumes the gate's suppliers.
It yields True once it has raised a gate that is being pulled, and False while it is stuck. So at any moment just that
has happened which must have happened under every timing.
"""

from collections.abc import Generator
from enum import IntEnum
from typing import Any, NamedTuple

from aiefold.model.bd import Origin
from aiefold.model.machine import FifoPort

Steps = Generator[bool, None, Any]


class LockRangeError(Exception):
    pass


class Carries(IntEnum):
    """What a gate counts. Each tells its taker less than the one before of what the giver has done."""

    LOCK = 0
    DATA = 1
    ROOM = 2


class Waiting(NamedTuple):
    gate: "Semaphore"
    origin: Origin


class Process:
    def __init__(self, name: str | None, origin: Origin) -> None:
        self.name = name
        self.origin = origin
        #: Where it was last stuck; None while it has nothing to do.
        self.waiting: Waiting | None = None
        self.steps: Any = None

    def stuck(self, gate: "Semaphore", origin: Origin) -> bool:
        self.waiting = Waiting(gate, origin)
        return False


class Semaphore:
    """A count that some processes raise and others wait on."""

    __slots__ = ("given", "is_open", "level", "most", "suppliers", "takers", "wanted", "what")

    def __init__(self, what: str, level: int = 0, most: int | None = None) -> None:
        self.what = what
        self.level = level
        self.most = most
        self.given = 0
        self.wanted = False
        self.suppliers: tuple[Process, ...] = ()
        self.takers: set[Process] = set()
        #: Whether something that the engine does not model may raise it.
        self.is_open = False

    def add_supplier(self, process: Process) -> None:
        if process not in self.suppliers:
            self.suppliers += (process,)

    def pull(self, needed: int) -> bool:
        """Runs what it takes to reach this level, and says whether that can be done."""
        was_wanted, self.wanted = self.wanted, True
        while self.level < needed:
            for supplier in self.suppliers:
                if not supplier.steps.gi_running and next(supplier.steps, False):
                    if len(self.suppliers) > 1:
                        # They take turns, as they would if they ran side by side.
                        self.suppliers = (*(each for each in self.suppliers if each is not supplier), supplier)
                    break
            else:
                break
        self.wanted = was_wanted
        return self.level >= needed

    def take(self, amount: int) -> bool:
        if self.level < amount and not self.pull(amount):
            return False
        self.level -= amount
        return True

    def equals(self, value: int) -> bool:
        return self.pull(value) and self.level == value

    def set(self, value: int) -> None:
        self.level = value

    def give(self, amount: int) -> bool:
        """Says whether the giver should now yield."""
        self.level += amount
        self.given += 1
        if self.most is not None and not 0 <= self.level <= self.most:
            raise LockRangeError(f"this takes {self.what} to {self.level}, but a lock holds 0 to {self.most}")
        return self.wanted


class CoreFifoWindow:
    """A core's window on an ObjectFifo. To acquire n objects is to hold n, those held before included."""

    def __init__(self, port: FifoPort, takes: Semaphore | None, gives: Semaphore | None, objects: list[Any]) -> None:
        self.takes = takes
        self.gives = gives
        self._objects = objects
        self._scale = port.scale
        self._first = 0
        self._held = 0

    def acquire(self, count: int) -> bool:
        if count > self._held:
            if self.takes is not None and not self.takes.take((count - self._held) * self._scale):
                return False
            self._held = count
        return True

    def release(self, count: int) -> bool:
        if count > self._held:
            raise LockRangeError(f"this releases {count} objects, but the core holds {self._held}")
        self._held -= count
        self._first += count
        return self.gives is not None and self.gives.give(count * self._scale)

    def object(self, index: int) -> Any:
        return self._objects[(self._first + index) % len(self._objects)]
