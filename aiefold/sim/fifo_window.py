"""The objects of an ObjectFifo that a core holds."""

from typing import Any

from aiefold.model.machine import FifoPort
from aiefold.sim.semaphores import LockRangeError, Semaphore


class CoreFifoWindow:
    """To acquire n objects is to hold n, those held before included."""

    def __init__(self, port: FifoPort, takes: Semaphore | None, gives: Semaphore | None, objects: list[Any]) -> None:
        self.takes = takes
        self.gives = gives
        self._objects = objects
        self._scale = port.scale
        self._first = 0
        self._held = 0

    def acquire(self, count: int) -> bool:
        if count > self._held:
            if self.takes is not None and not self.takes.acquire((count - self._held) * self._scale):
                return False
            self._held = count
        return True

    def release(self, count: int) -> bool:
        if count > self._held:
            raise LockRangeError(f"this releases {count} objects, but the core holds {self._held}")
        self._held -= count
        self._first += count
        return self.gives is not None and self.gives.release(count * self._scale)

    def object(self, index: int) -> Any:
        return self._objects[(self._first + index) % len(self._objects)]
