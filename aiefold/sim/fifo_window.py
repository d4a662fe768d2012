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
        self.first = 0
        self.held = 0

    def acquire(self, count: int) -> bool:
        if count > self.held:
            if self.takes is not None and not self.takes.acquire((count - self.held) * self._scale):
                return False
            self.held = count
        return True

    def release(self, count: int) -> bool:
        if count > self.held:
            raise LockRangeError(f"this releases {count} objects, but the core holds {self.held}")
        self.held -= count
        self.first += count
        return self.gives is not None and self.gives.release(count * self._scale)

    def object(self, index: int) -> Any:
        return self._objects[(self.first + index) % len(self._objects)]
