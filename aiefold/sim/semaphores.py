"""Semaphores, and processes that run only when another waits for what they release.

A process is a generator. Where it needs a lock, or room or data in a stream, it pulls that semaphore, which resumes the
semaphore's producers. A process yields True once it has released a semaphore that is being pulled, and False while it
is blocked. So the state at any moment holds only what must have happened under every timing.
"""

from collections.abc import Generator
from enum import IntEnum
from typing import Any, NamedTuple

from aiefold.model.bd import Origin

Steps = Generator[bool, None, Any]


class LockRangeError(Exception):
    pass


class Counts(IntEnum):
    """What a semaphore counts. Each kind passes less of the releaser's vector clock on than the one before."""

    LOCK = 0
    DATA = 1
    ROOM = 2


class Waiting(NamedTuple):
    semaphore: "Semaphore"
    origin: Origin


class Loop:
    __slots__ = ("end", "last", "left", "step")

    def __init__(self, start: int, end: int, step: int) -> None:
        #: The turns that have not begun.
        self.left = -((start - end) // step)
        self.last, self.end, self.step = start + (self.left - 1) * step, end, step

    @property
    def counter(self) -> int:
        """In the last turn that has begun."""
        return self.last - self.left * self.step


class Process:
    def __init__(self, name: str | None, origin: Origin) -> None:
        self.name = name
        self.origin = origin
        #: Where it last blocked; None while it is idle.
        self.waiting: Waiting | None = None
        self.steps: Any = None
        #: What `steps` was, if something has wrapped it.
        self.wrapped_steps: Any = None
        #: Those that it is in, outermost first, in a run that skips periods.
        self.loops: list[Loop] = []

    @property
    def own_steps(self) -> Any:
        return self.wrapped_steps or self.steps

    def block(self, semaphore: "Semaphore", origin: Origin) -> bool:
        self.waiting = Waiting(semaphore, origin)
        return False


class Semaphore:
    """A lock, the room or data in a stream, or a channel's count of tokens or completed tasks."""

    __slots__ = ("consumers", "is_external", "kernel", "level", "most", "producers", "releases", "wanted", "what")

    def __init__(self, what: str, level: int = 0, most: int | None = None) -> None:
        self.what = what
        self.level = level
        self.most = most
        self.releases = 0
        self.wanted = False
        self.producers: tuple[Process, ...] = ()
        self.consumers: set[Process] = set()
        #: Whether something that the engine does not model may release it.
        self.is_external = False
        #: A kernel that may release it, unseen.
        self.kernel: str | None = None

    def add_producer(self, process: Process) -> None:
        if process not in self.producers:
            self.producers += (process,)

    def pull(self, needed: int) -> bool:
        """Runs the producers until the level is reached, and says whether it was."""
        was_wanted, self.wanted = self.wanted, True
        while self.level < needed:
            for producer in self.producers:
                if not producer.steps.gi_running and next(producer.steps, False):
                    if len(self.producers) > 1:
                        # Round robin, as if they ran in parallel.
                        self.producers = (*(each for each in self.producers if each is not producer), producer)
                    break
            else:
                break
        self.wanted = was_wanted
        return self.level >= needed

    def acquire(self, amount: int) -> bool:
        if self.level < amount and not self.pull(amount):
            return False
        self.level -= amount
        return True

    def acquire_equal(self, value: int) -> bool:
        return self.pull(value) and self.level == value

    def set(self, value: int) -> None:
        self.level = value

    def release(self, amount: int) -> bool:
        """Says whether the releaser should now yield."""
        self.level += amount
        self.releases += 1
        if self.most is not None and not 0 <= self.level <= self.most:
            raise LockRangeError(f"this takes {self.what} to {self.level}, but a lock holds 0 to {self.most}")
        return self.wanted
